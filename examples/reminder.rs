//! A handler asks for a reminder later. The tenant's header and an attachment go along with it.

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqs_rpc::broker::Clock;
use sqs_rpc::{Blob, Broker, Client, Context, Method, Server, Service};
use tokio::time::{Instant, sleep};

const DAY: Duration = Duration::from_hours(24);

#[derive(Serialize, Deserialize)]
struct Book {
    ticket: Blob,
}

impl Method for Book {
    const NAME: &'static str = "book";
    type Response = ();
    type Error = String;
}

#[derive(Serialize, Deserialize)]
struct Remind {
    attachment: Blob,
}

impl Method for Remind {
    const NAME: &'static str = "remind";
    type Response = ();
    type Error = ();
}

async fn book(mail: Service, Book { ticket }: Book, context: Context) -> Result<(), String> {
    let reminder = mail.send(Remind { attachment: ticket }).within(&context);
    reminder.delay(DAY).await.map(drop).map_err(|failure| failure.to_string())
}

/// Time is paused, and the broker follows it, so the day passes in a moment.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    let (sqs, began) =
        (Broker::builder().clock(Clock::tokio()).build().transport(), Instant::now());
    let remind = move |Remind { attachment }, context: Context| async move {
        let (hours, tenant) = (began.elapsed().as_secs() / 3600, &context.metadata()["tenant"]);
        println!("after {hours} hours: a reminder for {tenant}, with {} bytes", attachment.len());
        Ok(())
    };
    let server = Server::builder(sqs.clone(), "mail").create_queue().route(remind);
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let client = Client::builder(sqs.clone()).propagate("tenant").connect().await?;
    let mail = client.service("mail").await?;
    let server = Server::builder(sqs, "bookings").create_queue();
    let server = server.route(move |request, context| book(mail.clone(), request, context));
    tokio::spawn(server.build().await?.run(pending::<()>()));

    let booking = client.service("bookings").await?.call(Book { ticket: vec![0; 700_000].into() });
    booking.metadata("tenant", "acme").await?;
    client.close().await?;
    sleep(DAY + Duration::from_secs(5)).await;
    Ok(())
}

//! Testing a service with no AWS account and no waiting: `cargo test --example own_test`.

use std::error::Error;
use std::future::pending;

use serde::{Deserialize, Serialize};
use sqs_rpc::{Client, Method, Monitor, Server, SetupError, Transport};

#[derive(Serialize, Deserialize)]
struct Remind {
    user: String,
}

impl Method for Remind {
    const NAME: &'static str = "remind";
    type Response = String;
    type Error = ();
}

/// The service under test. It takes any transport, so production can give it `SqsTransport`.
async fn start_reminders(sqs: impl Transport) -> Result<Monitor, SetupError> {
    let remind = |Remind { user }, _| async move { Ok(format!("reminded {user}")) };
    let server = Server::builder(sqs, "reminders").create_queue().route(remind).build().await?;
    let monitor = server.monitor();
    tokio::spawn(server.run(pending::<()>()));
    Ok(monitor)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sqs = sqs_rpc::broker::Broker::new().transport();
    start_reminders(sqs.clone()).await?;
    let client = Client::connect(sqs).await?;
    println!("{}", client.service("reminders").await?.call(Remind { user: "ada".into() }).await?);
    Ok(client.close().await?)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;
    use sqs_rpc::Outcome;
    use sqs_rpc::broker::{Broker, Clock, Faults};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn a_reminder_that_waited_too_long_is_dropped() -> Result<(), Box<dyn Error>> {
        let clock = Clock::manual();
        let broker = Broker::builder().clock(clock.clone()).build();
        broker.request("CreateQueue", json!({"QueueName": "reminders"})).await?;
        let reminders = Client::connect(broker.transport()).await?.service("reminders").await?;
        reminders.send(Remind { user: "ada".into() }).expires_in(HOUR).await?;

        clock.advance(2 * HOUR); // The service is down for two hours.
        let monitor = start_reminders(broker.transport()).await?;

        assert_eq!(reminders.call(Remind { user: "bo".into() }).await?, "reminded bo");
        assert_eq!(monitor.count(Outcome::Expired), 1);
        Ok(())
    }

    /// With `Clock::tokio`, the broker leaps ahead with tokio's paused time, so back-off is free.
    #[tokio::test(start_paused = true)]
    async fn calls_get_through_when_sqs_misbehaves() -> Result<(), Box<dyn Error>> {
        let broker = Broker::builder().clock(Clock::tokio()).seed(1).build();
        start_reminders(broker.transport()).await?;
        let reminders = Client::connect(broker.transport()).await?.service("reminders").await?;

        broker.set_faults(Faults::new().duplicates(0.3).throttling(0.2));
        for user in (0..50).map(|number| format!("user {number}")) {
            let expected = format!("reminded {user}");
            assert_eq!(reminders.call(Remind { user }).timeout(HOUR).await?, expected);
        }
        Ok(())
    }
}

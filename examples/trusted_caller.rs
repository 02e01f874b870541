//! Any service may ask for a balance, but only checkout may charge. No token is sent: SQS says who
//! has sent each request.

use std::error::Error;
use std::future::pending;

use sqs_rpc::broker::Identity;
use sqs_rpc::{Broker, Client, Context, Next, Rejection, Request, Server, from_fn};

/// What each caller's role may do. `docs/aws.md` has the least that it needs.
const CALLER: &str = r#"{"Version": "2012-10-17", "Statement": [
    {"Effect": "Allow", "Action": ["sqs:GetQueueUrl", "sqs:SendMessage"], "Resource": "arn:aws:sqs:*:*:payments"},
    {"Effect": "Allow", "Action": "sqs:*", "Resource": "arn:aws:sqs:*:*:rpc-reply-${aws:PrincipalTag/service}-*"}
]}"#;

async fn done(_: String, _: Context) -> Result<String, String> {
    Ok("done".to_owned())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::new();
    let as_role = |name| {
        Identity::role(name)?.tag("service", name).policy(CALLER).map(|it| broker.transport_as(&it))
    };

    // On AWS, these two are the `RoleId`s that `aws iam get-role` shows.
    let checkout = as_role("checkout")?.sender().principal().to_owned();
    let own = broker.transport().sender();

    let only_checkout_charges = from_fn(move |mut request: Request, next: Next| {
        let sender = request.sender().map(|it| it.principal().to_owned());
        let is_allowed = request.method() == Some("balance") || sender.as_ref() == Some(&checkout);
        async move {
            match sender {
                Some(sender) if is_allowed => request.set_caller(&sender),
                _ => return Err(Rejection::permission_denied("only checkout may charge")),
            }
            next.run(request).await
        }
    });
    let server = Server::builder(broker.transport(), "payments")
        .create_queue()
        .own_principal(own.principal())
        .layer(only_checkout_charges)
        .route_raw("balance", done)
        .route_raw("charge", done);
    tokio::spawn(server.build().await?.run(pending::<()>()));

    for name in ["checkout", "search"] {
        let client =
            Client::builder(as_role(name)?).reply_queue_prefix(format!("rpc-reply-{name}-"));
        let client = client.connect().await?;
        let payments = client.service("payments").await?;
        for method in ["balance", "charge"] {
            let answer = payments.call_raw(method, "450").await.unwrap_or_else(|it| it.to_string());
            println!("{name} calls {method}: {answer}");
        }
        client.close().await?;
    }
    Ok(())
}

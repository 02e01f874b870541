//! A call, a stream and a cancel between two accounts, set up as `docs/aws.md` says.

use std::sync::Arc;

use futures_util::TryStreamExt;
use serde_json::json;
use sqs_rpc_client::{Client, Transport};
use sqs_rpc_server::{Context, Server};
use tokio::sync::Notify;
use tokio::time::timeout;
use tracing::Level;

use super::manual::{PREFIX, QUEUE, Rights, changed, json_after, policy, role};
use crate::long_work::fixture::{Counter, count};
use crate::observing::logs::Log;
use crate::world::{World, echo, secs, start, work};

const CALLER: u64 = 111_122_223_333;
const SERVER: u64 = 444_455_556_666;
const GRANTS: [&str; 6] =
    ["pricing", "rpc-reply-*", "rpc-control-*", "request queue", "reply queue", "control queue"];

/// Uses all of the [`GRANTS`] but one.
async fn play(without: &str) -> Result<(), Box<dyn std::error::Error>> {
    let broker = World::in_process().broker;
    // Whatever a role sends to is in the other account.
    let transport = |name, mut rights: Rights, own, other| {
        rights.remove(&("SendMessage".to_owned(), without.to_owned()));
        let owner = |action: &str| if action == "SendMessage" { other } else { own };
        broker.transport_as(&role(name, &rights, owner).account(own))
    };
    let rights = changed(changed(policy("For a caller"), "by URL"), "cancels or streams");
    let of_caller = transport("checkout", rights, CALLER, SERVER);
    let of_server =
        transport("pricing", changed(policy("For its server"), "`cancellable()`"), SERVER, CALLER);
    let letting_in = |queue, account, name| match queue == without {
        true => json!({"Statement": []}).to_string(),
        false => json_after("## Calls across accounts")
            .replace("ROLE", &format!("arn:aws:iam::{account}:role/{name}")),
    };

    let attributes =
        [("Policy".to_owned(), letting_in("request queue", CALLER, "checkout"))].into();
    let url = broker.transport_in(SERVER).create_queue(QUEUE, &attributes, &<_>::default()).await?;
    let cancelled = Arc::new(Notify::new());
    let wait = {
        let cancelled = cancelled.clone();
        move |_: String, context: Context| {
            let cancelled = cancelled.clone();
            async move {
                context.cancelled().await;
                cancelled.notify_one();
                Ok::<String, String>(String::new())
            }
        }
    };
    let server = Server::builder(of_server, QUEUE)
        .accept_replies_to(|to| {
            to.account() == CALLER.to_string() && to.queue_name().starts_with("rpc-reply-")
        })
        .control_queue_attribute("Policy", letting_in("control queue", CALLER, "checkout"))
        .cancellable();
    let serving =
        start(Arc::<Counter>::default().route(server.route(work).route_raw("wait", wait))).await;
    let client = Client::builder(of_caller)
        .reply_queue_prefix(PREFIX)
        .reply_queue_attribute("Policy", letting_in("reply queue", SERVER, "pricing"))
        .connect()
        .await?;
    let service = client.service(&url).await?;

    assert_eq!(service.call(echo("across")).await?, "across");
    let items: Vec<_> = service.stream(count(500, secs(0))).await?.try_collect().await?;
    assert_eq!(items.len(), 500 + 1);
    timeout(secs(3), service.call_raw("wait", "1").timeout(secs(600))).await.unwrap_err();
    timeout(secs(5), cancelled.notified()).await?;
    client.close().await?;
    serving.stop().await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_documented_grants_are_enough_and_each_is_needed() {
    let log = Log::capture(Level::WARN);
    play("").await.unwrap();
    assert!(!log.take().contains("not authorized"));
    for grant in GRANTS {
        let told = play(grant).await.expect_err(grant).to_string() + &log.take();
        let side = if grant.ends_with("queue") { "resource" } else { "identity" };
        assert!(
            told.contains(&format!("no {side}-based policy allows the sqs:sendmessage")),
            "{grant}: {told}"
        );
    }
}

//! The policies of `docs/aws.md` allow all that each role does. Each of their rights is needed, and
//! a role that lacks one is told which.

use std::sync::Arc;

use sqs_broker::BrokerTransport;
use sqs_rpc_client::{Client, ClientBuilder, Sweeper, Transport, to_json};
use sqs_rpc_server::{Limits, Server, ServerBuilder, review_queue};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::Level;

use super::manual::{PREFIX, QUEUE, Rights, changed, policy, role};
use crate::long_work::fixture::{Counter, count};
use crate::observing::logs::Log;
use crate::world::{Job, Trouble, World, echo, secs, start, work};

type Played = Result<(), Box<dyn std::error::Error>>;

/// Plays a role in a new world with all of `rights`, and then without each in turn.
async fn check(rights: Rights, play: impl AsyncFn(&World, BrokerTransport) -> Played) {
    let log = Log::capture(Level::DEBUG);
    let run = async |rights: &Rights| {
        let world = World::in_process();
        log.take();
        let played = play(&world, world.broker.transport_as(&role("it", rights, |_| 0))).await;
        (played, log.take())
    };
    let (played, logged) = run(&rights).await;
    played.unwrap();
    // A server only tries to read the settings of its queues.
    let is_denial =
        |it: &&str| it.contains("not authorized") && !it.contains("sqs:getqueueattributes");
    assert_eq!(logged.lines().find(is_denial), None);

    for right in &rights {
        let (played, logged) = run(&(&rights - &Rights::from([right.clone()]))).await;
        let shown = logged.lines().filter(|line| !line.contains(" DEBUG "));
        let told =
            String::from_iter(shown) + &played.err().map(|it| it.to_string()).unwrap_or_default();
        assert!(
            told.to_lowercase().contains(&format!("sqs:{}", right.0.to_lowercase())),
            "{right:?}: {told}"
        );
    }
}

/// The life of a client, long enough for heartbeats.
async fn call(
    builder: ClientBuilder,
    queue: &str,
    also: impl AsyncFnOnce(&Client) -> Played,
) -> Played {
    let client = builder.connect().await?;
    let service = client.service(queue).await?;
    let mut mailbox = client.virtual_queue("results")?;
    for n in 0..30 {
        service.send(echo(n)).reply_to(mailbox.address()).await?;
    }
    service.call(Job::Sleep(secs(100))).timeout(secs(200)).await?;
    service.call(Job::Fail(Trouble::Passing)).await.unwrap_err();
    mailbox.receive().await?;
    also(&client).await?;
    Ok(client.close().await?)
}

async fn no_more(_: &Client) -> Played {
    Ok(())
}

/// Runs a server for as long as `calls` take.
async fn serve_while(server: ServerBuilder, calls: impl Future<Output = Played>) -> Played {
    let (stop, stopped) = oneshot::channel::<()>();
    let calls = async move { (calls.await, drop(stop)).0 };
    let (served, called) = tokio::join!(server.build().await?.run(stopped), calls);
    served.map_err(Into::into).and(called)
}

async fn check_caller(rights: Rights, play: impl AsyncFn(ClientBuilder, &World) -> Played) {
    check(rights, async |world, sqs| {
        world.create_queue("rpc-reply-checkout-mine").await;
        let server = Arc::<Counter>::default().route(world.server_on(world.sqs(), QUEUE));
        serve_while(server, play(Client::builder(sqs), world)).await
    })
    .await;
}

fn checkout(builder: ClientBuilder) -> ClientBuilder {
    builder.reply_queue_prefix(PREFIX)
}

fn caller(case: &str) -> Rights {
    changed(policy("For a caller"), case)
}

#[tokio::test(start_paused = true)]
async fn a_caller() {
    check_caller(policy("For a caller"), async |it, _| call(checkout(it), QUEUE, no_more).await)
        .await;
    check_caller(caller("by URL"), async |it, world| {
        call(checkout(it), &world.sqs().queue_url(QUEUE).await?, no_more).await
    })
    .await;
    check_caller(caller("`existing_reply_queue`"), async |it, _| {
        call(it.existing_reply_queue("rpc-reply-checkout-mine"), QUEUE, no_more).await
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_streams_or_sends_to_others() {
    let stream = async |client: &Client| {
        let _dropped_early = client.service(QUEUE).await?.stream(count(9, secs(1))).await?;
        Ok(())
    };
    check_caller(caller("cancels or streams"), async |it, _| {
        call(checkout(it), QUEUE, stream).await
    })
    .await;
    check_caller(caller("`send_to`"), async |it, world| {
        let theirs = world.create_queue("rpc-reply-theirs").await;
        call(checkout(it), QUEUE, async |client| {
            Ok(client.send_to(&format!("{theirs}#a"), "m").await.map(drop)?)
        })
        .await
    })
    .await;
}

async fn check_server(rights: Rights, play: impl AsyncFn(ServerBuilder, &World) -> Played) {
    check(rights, async |world, sqs| {
        drop(world.server_on(world.sqs(), QUEUE).build().await?);
        play(Server::builder(sqs, QUEUE), world).await
    })
    .await;
}

fn server(case: &str) -> Rights {
    changed(policy("For its server"), case)
}

async fn serve(server: ServerBuilder, world: &World) -> Played {
    serve_while(server.route(work), call(Client::builder(world.sqs()), QUEUE, no_more)).await
}

#[tokio::test(start_paused = true)]
async fn a_server_and_its_queue() {
    check_server(policy("For its server"), serve).await;
    check_server(server("checks its dead-letter queue"), serve).await;
    check_server(server("no start-up warnings"), serve).await;
    check(server("`create_queue()`"), async |world, sqs| {
        serve(Server::builder(sqs.clone(), QUEUE).create_queue(), world).await?;
        serve(Server::builder(sqs, QUEUE).create_queue(), world).await
    })
    .await;
    check(server("by URL"), async |world, sqs| {
        drop(world.server_on(world.sqs(), QUEUE).build().await?);
        serve(Server::builder(sqs, world.sqs().queue_url(QUEUE).await?), world).await
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_sends_more_than_replies() {
    check_server(server("`dead_letter_failures()`"), async |it, world| {
        world.post(QUEUE, "not a job", &[("Method", "job")]).await;
        serve(it.dead_letter_failures(), world).await
    })
    .await;
    check_server(server("Temporary Queue Client"), async |it, world| {
        let theirs = world.create_queue("__RequesterClientQueues__1").await;
        world.post(QUEUE, "1", &[("ResponseQueueUrl", &theirs)]).await;
        serve(it, world).await
    })
    .await;
    check_server(server("delayed for over"), async |it, world| {
        let service = Client::connect(world.sqs()).await?.service(QUEUE).await?;
        service.send(echo(1)).delay(secs(901)).await?;
        serve(it, world).await
    })
    .await;
    check(server("`Limits`"), async |world, sqs| {
        drop(world.server_on(world.sqs(), QUEUE).build().await?);
        for _ in 0..12 {
            world.post(QUEUE, &to_json(&Job::Sleep(secs(2)))?, &[("Method", "job")]).await;
        }
        for _ in 0..8 {
            let server =
                Server::builder(sqs.clone(), QUEUE).route_with(work, Limits::concurrency(1));
            server.build().await?.run(sleep(secs(1))).await?;
        }
        serve(Server::builder(sqs, QUEUE), world).await
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_server_with_a_control_queue() {
    let drop_a_call = async |client: &Client| {
        let call = client.service(QUEUE).await?.call(Job::Sleep(secs(9)));
        let _dropped = timeout(secs(2), call).await;
        sleep(secs(1)).await;
        Ok(())
    };
    check_server(server("`cancellable()`"), async |it, world| {
        world.create_queue("rpc-control-another").await;
        serve_while(
            it.cancellable().route(work),
            call(Client::builder(world.sqs()), QUEUE, drop_a_call),
        )
        .await
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_tools() {
    check(changed(Rights::new(), "`sweep`"), async |world, sqs| {
        start(world.server_on(world.sqs(), QUEUE).cancellable()).await.crash().await;
        drop(Client::connect(world.sqs()).await?);
        sleep(secs(400)).await;
        let report = Sweeper::new(sqs).sweep().await?;
        if report.swept.len() == 2 { Ok(()) } else { Err(format!("{report:?}").into()) }
    })
    .await;
    check(changed(Rights::new(), "`doctor`"), async |world, sqs| {
        drop(world.server_on(world.sqs(), QUEUE).build().await?);
        review_queue(sqs, QUEUE).await?.first().map_or(Ok(()), |it| Err(it.to_string().into()))
    })
    .await;
}

#[tokio::test]
async fn a_callers_policy_lets_it_read_no_other_callers_replies() {
    let world = World::in_process();
    let theirs = world.create_queue("rpc-reply-billing-1").await;
    let sqs = world.broker.transport_as(&role("checkout", &policy("For a caller"), |_| 0));
    let refused = sqs.receive(&theirs, sqs_rpc_client::ReceiveOptions::new(1, secs(0))).await;
    assert!(refused.unwrap_err().to_string().contains("sqs:receivemessage"));
}

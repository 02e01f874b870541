//! No tenant gets another's result, or loses a request to another's key.

use sqs_rpc_client::RejectionCode::{Conflict, Unauthenticated};
use sqs_rpc_client::{Client, FailureKind, JobState, Service};
use sqs_rpc_server::{Next, Outcome, Rejection, Request, from_fn};
use sqs_rpc_tests::FaultyStore;

use crate::world::{
    Job, QUEUE, Serving, World, connect_as, echo, failure_text, rejection, start, until,
};

/// Lets in any token but "bad".
async fn serve(world: &World, store: &FaultyStore, names_callers: bool) -> Serving {
    let check = from_fn(move |mut request: Request, next: Next| async move {
        let token = request.metadata().get("token").filter(|token| *token != "bad").cloned();
        let token = token.ok_or(Rejection::unauthenticated("the token is wrong"))?;
        if names_callers {
            request.set_caller(&token);
        }
        next.run(request).await
    });
    start(world.server(world.sqs()).store(store.clone()).layer(check)).await
}

async fn tenant(world: &World, store: &FaultyStore, token: &str) -> Service {
    connect_as(Client::builder(world.sqs()).store(store.clone()).metadata("token", token)).await.1
}

#[tokio::test(start_paused = true)]
async fn with_no_caller_named_a_key_with_other_headers_neither_runs_nor_gets_the_result() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let server = serve(&world, &store, false).await;
    let (a, b) = (tenant(&world, &store, "a").await, tenant(&world, &store, "b").await);
    for _ in 0..2 {
        assert_eq!(a.call(echo(1)).idempotency_key("k").await.unwrap(), "1");
    }
    let result = b.call(echo(1)).idempotency_key("k").await;
    assert_eq!(rejection(&result), Some(Conflict));
    assert!(failure_text(result).contains("set_caller"));

    b.send(echo(1)).idempotency_key("k").await.unwrap();
    server.until(Outcome::Unanswerable, 2).await;
    assert_eq!((world.run_count(), world.depth(QUEUE).await), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn naming_callers_repeats_no_earlier_key_and_keeps_later_ones_apart() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let before = serve(&world, &store, false).await;
    let (a, b) = (tenant(&world, &store, "a").await, tenant(&world, &store, "b").await);
    a.call(echo(1)).idempotency_key("k").await.unwrap();
    before.stop().await;

    let _after = serve(&world, &store, true).await;
    for service in [&a, &b, &a, &b] {
        service.call(echo(1)).idempotency_key("k").await.unwrap();
    }
    assert!(world.runs.lock().iter().map(|run| &run.metadata()["token"]).eq(["a", "b"]));
}

#[tokio::test(start_paused = true)]
async fn only_the_same_start_learns_a_jobs_id_and_no_part_of_an_id_opens_it() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _server = serve(&world, &store, true).await;
    let (a, b) = (tenant(&world, &store, "a").await, tenant(&world, &store, "bad").await);
    let id = a.start(echo("secret")).idempotency_key("k").await.unwrap();
    assert_eq!(a.attach::<Job>(&id).await.unwrap(), "secret");
    assert_eq!(a.start(echo("secret")).idempotency_key("k").await.unwrap(), id);

    let refused = b.start(echo("secret")).idempotency_key("k").await.unwrap_err();
    assert_eq!(refused.rejection().unwrap().code(), Conflict);
    assert!(refused.to_string().contains("owner"), "{refused}");
    for end in 0..id.len() {
        assert_eq!(b.cancel_job(&id[..end]).await.unwrap_err().kind(), FailureKind::UnknownJob);
    }
}

#[tokio::test(start_paused = true)]
async fn a_strangers_rejected_job_frees_its_key() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let server = serve(&world, &store, true).await;
    let (a, b) = (tenant(&world, &store, "a").await, tenant(&world, &store, "bad").await);
    let theirs = b.start(echo(1)).idempotency_key("k").await.unwrap();
    assert_eq!(rejection(&b.attach::<Job>(&theirs).await), Some(Unauthenticated));
    server.stop().await;

    let ours = a.start(echo(1)).idempotency_key("k").await.unwrap();
    assert_eq!(b.job_status(&theirs).await.unwrap_err().kind(), FailureKind::UnknownJob);
    // A late copy of the stranger's message.
    world.post(QUEUE, r#"{"Echo":"1"}"#, &[("Method", "job"), ("JobId", &theirs)]).await;
    assert_eq!(a.job_status(&ours).await.unwrap().state(), JobState::Queued);
    let server = serve(&world, &store, true).await;
    until(async || server.monitor.count(Outcome::Unanswerable) > 0).await;
    assert_eq!((a.attach::<Job>(&ours).await.unwrap().as_str(), world.run_count()), ("1", 1));
}

#[tokio::test(start_paused = true)]
async fn each_owners_keys_are_its_own_whatever_its_headers_are() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let _server = serve(&world, &store, true).await;
    let (_client, gateway) = world.connect_with(&store).await;
    let start = |owner: &str, token: &str| {
        gateway.start(echo(1)).idempotency_key("k").owner(owner).metadata("token", token)
    };
    let id = start("a", "first").await.unwrap();
    assert_eq!(start("a", "fresh").await.unwrap(), id);
    assert_ne!(start("b", "first").await.unwrap(), id);
    assert_eq!(start("", "first").await.unwrap_err().kind(), FailureKind::InvalidRequest);
    world.until_empty(QUEUE).await;
    assert_eq!(world.run_count(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_owners_job_is_rejected_only_if_each_of_its_starts_is() {
    for tokens in [["bad", "fresh"], ["fresh", "bad"], ["bad", "bad"]] {
        let (world, store) = (World::in_process(), FaultyStore::default());
        world.serve().await.stop().await;
        let (_client, gateway) = world.connect_with(&store).await;
        let start =
            |token| gateway.start(echo(1)).idempotency_key("k").owner("a").metadata("token", token);
        let id = start(tokens[0]).await.unwrap();
        start(tokens[1]).await.unwrap();
        let _server = serve(&world, &store, true).await;
        assert_eq!(gateway.attach::<Job>(&id).await.is_ok(), tokens.contains(&"fresh"));
        world.until_empty(QUEUE).await;
        assert_eq!(world.depth("work-dlq").await, 0);
    }
}

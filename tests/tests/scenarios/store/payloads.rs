//! Bodies over 1 MiB travel through the store, and leave it empty.

use sqs_rpc_client::store::{Condition, Store};
use sqs_rpc_client::{
    Client, Execution, FailureKind, Sweeper, Transport, TransportErrorKind, VirtualQueueError,
};
use sqs_rpc_core::ReceiveOptions;
use sqs_rpc_server::{Next, Outcome, Rejection, Request, from_fn};
use sqs_rpc_tests::{Fault, FaultyStore, Operation};
use tokio::time::sleep;

use crate::world::{
    Job, QUEUE, World, assert_fails, connect_as, echo, secs, start, together, until,
};

on_both_transports!(calls_sends_and_virtual_queues_carry_large_bodies_and_leave_the_store_empty);

fn large() -> String {
    "é".repeat(600_000)
}

fn pointer(bucket: &str, key: &str) -> String {
    format!(
        r#"["software.amazon.payloadoffloading.PayloadS3Pointer",{{"s3BucketName":"{bucket}","s3Key":"{key}"}}]"#
    )
}

async fn calls_sends_and_virtual_queues_carry_large_bodies_and_leave_the_store_empty(world: World) {
    let store = FaultyStore::default();
    let (_server, (client, service)) =
        (world.serve_with(&store).await, world.connect_with(&store).await);
    assert!(service.call(echo(large())).await.unwrap() == large());

    let mut mailbox = client.virtual_queue("large").unwrap();
    service.send(echo(large())).reply_to(mailbox.address()).await.unwrap();
    assert!(mailbox.receive().await.unwrap().result::<Job>().unwrap() == large());
    client.send_to(mailbox.address(), large()).await.unwrap();
    assert!(mailbox.receive().await.unwrap().body() == large());
    // Nobody reads this one.
    let address = mailbox.address().to_owned();
    drop(mailbox);
    client.send_to(&address, large()).await.unwrap();
    until(async || store.keys().await.is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn each_error_says_what_to_set() {
    use FailureKind::{BadRequest, RequestTooLarge, ResponseTooLarge};
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (bare, produce) = (world.serve().await, || Job::Produce { bytes: 3 << 20 });
    let (without, with) = (world.connect().await, world.connect_with(&store).await);
    assert_fails(
        without.1.call(echo(large())).await,
        RequestTooLarge,
        Execution::DidNotRun,
        "a store",
    );
    assert_fails(
        with.1.call(echo(large())).await,
        BadRequest,
        Execution::MayHaveRun,
        "the same store",
    );
    assert_fails(with.1.call(produce()).await, ResponseTooLarge, Execution::Ran, "a store");
    let mut mailbox = without.0.virtual_queue("large").unwrap();
    with.0.send_to(mailbox.address(), large()).await.unwrap();
    assert!(mailbox.receive().await.unwrap_err().to_string().contains("the same store"));
    bare.stop().await;

    let server = world.serve_with(&store).await;
    let small =
        connect_as(Client::builder(world.sqs()).store(store.clone()).max_payload_bytes(2 << 20))
            .await;
    assert_fails(without.1.call(produce()).await, ResponseTooLarge, Execution::Ran, "a store");
    assert_fails(
        small.1.call(produce()).await,
        ResponseTooLarge,
        Execution::Ran,
        "max_payload_bytes",
    );
    assert_fails(
        small.1.call(echo("x".repeat(3 << 20))).await,
        RequestTooLarge,
        Execution::DidNotRun,
        "max_payload_bytes",
    );
    server.stop().await;

    let _server =
        start(world.server(world.sqs()).store(store.clone()).max_payload_bytes(1 << 20)).await;
    assert_fails(
        with.1.call(echo(large())).await,
        BadRequest,
        Execution::MayHaveRun,
        "max_payload_bytes",
    );
    assert_fails(
        with.1.call(produce()).await,
        ResponseTooLarge,
        Execution::Ran,
        "max_payload_bytes",
    );
    store.go_down();
    assert_fails(
        with.1.call(echo(large())).await,
        FailureKind::Store,
        Execution::DidNotRun,
        "injected",
    );
}

#[tokio::test(start_paused = true)]
async fn a_pointer_out_of_the_store_or_into_its_records_is_refused_and_deletes_nothing() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    for key in ["records/jobs/a", "secret"] {
        store.put(key, b"{\"Echo\":\"\"}"[..].into(), Condition::Always).await.unwrap();
    }
    let (_server, (client, _)) = (world.serve_with(&store).await, world.connect_with(&store).await);
    let mut mailbox = client.virtual_queue("answers").unwrap();
    let address = mailbox.address().to_owned();
    for (bucket, key) in [
        ("other", "secret"),
        ("memory", "../secret"),
        ("memory", "/secret"),
        ("memory", "records/jobs/a"),
    ] {
        let size = ("ExtendedPayloadSize", "11");
        world
            .post(
                QUEUE,
                &pointer(bucket, key),
                &[("Method", "job"), ("ResponseQueueUrl", &address), size],
            )
            .await;
        assert_fails(
            mailbox.receive().await.unwrap().result::<Job>(),
            FailureKind::BadRequest,
            Execution::MayHaveRun,
            "its payload",
        );
        let name = ("__AmazonSQSVirtualQueuesClient.QueueName", "answers");
        world.post(&client.reply_queue_url().unwrap(), &pointer(bucket, key), &[name, size]).await;
        assert_eq!(mailbox.receive().await.unwrap_err(), VirtualQueueError::Unreadable);
    }
    sleep(secs(5)).await;
    assert_eq!((store.keys().await.len(), world.run_count()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_payload_outlasts_a_failed_delete_and_a_dead_letter_but_not_a_refused_send() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (ours, theirs) = (world.sqs(), world.sqs());
    let server = world.server(theirs.clone()).store(store.clone()).dead_letter_failures();
    let server = start(server.route_raw("fail", async |_, _| Err("1".to_owned()))).await;
    let (_client, service) = connect_as(Client::builder(ours.clone()).store(store.clone())).await;
    ours.inject(Operation::Send, 1, Fault::Fail(TransportErrorKind::Refused));
    service.send(echo(large())).await.unwrap_err();
    until(async || store.keys().await.is_empty()).await;

    service.send_raw("fail", large()).await.unwrap();
    server.until(Outcome::DeadLettered, 1).await;
    sleep(secs(1)).await;
    theirs.inject(Operation::Delete, 1, Fault::Fail(TransportErrorKind::Refused));
    service.send(echo(large())).await.unwrap();
    sleep(secs(5)).await;
    let letter =
        world.sqs().receive("work-dlq", ReceiveOptions::new(1, secs(0))).await.unwrap().remove(0);
    let keys = store.keys().await;
    assert!(keys.len() == 2 && keys.iter().any(|key| letter.body.contains(key)));

    store.put("notes.txt", b"mine"[..].into(), Condition::Always).await.unwrap();
    let sweeper = Sweeper::new(world.sqs()).store(store.clone()).payload_age(secs(600));
    assert_eq!(sweeper.sweep().await.unwrap().swept_objects, [""; 0]);
    sleep(secs(601)).await;
    assert_eq!(sweeper.sweep().await.unwrap().swept_objects, keys);
    assert_eq!(store.keys().await, ["notes.txt"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_a_store_that_is_down_and_is_not_answered_if_its_payload_is_missing() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let theirs = store.apart();
    let (server, (client, service)) =
        (world.serve_with(&theirs).await, world.connect_with(&store).await);
    theirs.go_down();
    let mend = async { (sleep(secs(20)).await, theirs.mend()) };
    assert!(tokio::join!(service.call(echo(large())).timeout(secs(60)), mend).0.is_ok());

    let replies = client.reply_queue_url().unwrap();
    let attributes =
        [("Method", "job"), ("ResponseQueueUrl", &replies), ("SQSLargePayloadSize", "1")];
    world
        .post(
            QUEUE,
            &pointer("memory", "payloads/00000000-0000-4000-8000-000000000000"),
            &attributes,
        )
        .await;
    server.until(Outcome::Unanswerable, 2).await;
    assert_eq!(client.stats().orphans, 0);
}

#[tokio::test(start_paused = true)]
async fn a_large_request_keeps_its_place_in_its_fifo_group() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    store.set_faults(1, 0.0, secs(2));
    let _server = start(world.server_on(world.sqs(), "work.fifo").store(store.clone())).await;
    let client = Client::builder(world.sqs()).store(store).connect().await.unwrap();
    let service = client.service("work.fifo").await.unwrap();
    let calls = [large(), "small".to_owned()]
        .map(|text| service.call(echo(&text)).group("g").metadata("size", text.len().to_string()));
    assert!(together(calls).await.iter().all(Result::is_ok));
    assert!(world.runs.lock().iter().map(|it| &it.metadata()["size"]).eq(["1200000", "5"]));
}

#[tokio::test(start_paused = true)]
async fn with_no_store_the_attributes_of_pointers_and_jobs_are_the_senders_own() {
    let world = World::in_process();
    let server = start(world.server(world.sqs()).fallback(async |body, _| Ok(body))).await;
    world
        .post(QUEUE, &pointer("theirs", "key"), &[("ExtendedPayloadSize", "1"), ("JobId", "7")])
        .await;
    server.until(Outcome::Completed, 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_request_cannot_name_a_file_or_another_queues_payload() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (server, (client, _)) = (world.serve_with(&store).await, world.connect_with(&store).await);
    world.create_queue("other").await;
    client.service("other").await.unwrap().send(echo(large())).await.unwrap();
    store
        .put("uploads/contract.txt", b"{\"Echo\":\"\"}"[..].into(), Condition::Always)
        .await
        .unwrap();
    let (keys, replies) = (store.keys().await, client.reply_queue_url().unwrap());
    for key in &keys {
        let size = ("ExtendedPayloadSize", "11");
        let attributes = [("Method", "job"), ("ResponseQueueUrl", &replies), size];
        world.post(QUEUE, &pointer("memory", key), &attributes).await;
        world.post(&replies, &pointer("memory", key), &[("CorrelationId", "1"), size]).await;
    }
    server.until(Outcome::Answered, 2).await;
    sleep(secs(5)).await;
    assert_eq!((store.keys().await, world.run_count()), (keys, 0));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_a_smaller_queue_refuses_goes_through_the_store_in_its_turn() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let settings = [("MaximumMessageSize", "262144"), ("FifoQueue", "true")];
    let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    world.sqs().create_queue("work.fifo", &settings, &Default::default()).await.unwrap();
    store.set_faults(1, 0.0, secs(2));
    let _server = start(world.server_on(world.sqs(), "work.fifo").store(store.clone())).await;
    let (sqs, (sent, sends)) = (world.sqs(), std::sync::mpsc::channel());
    sqs.guard(move |operation, _| {
        let _unless_ended = sent.send(operation);
        Ok(())
    });
    let client = Client::builder(sqs).store(store.clone()).timeout(secs(90));
    let service = client.connect().await.unwrap().service("work.fifo").await.unwrap();
    let sizes = [400_000, 5, 400_000];
    let call = |size: usize| {
        service.call(echo("x".repeat(size))).group("g").metadata("size", size.to_string())
    };
    assert!(together(sizes.map(call)).await.into_iter().map(|it| it.unwrap().len()).eq(sizes));
    assert!(world.runs.lock().iter().map(|it| it.metadata()["size"].parse()).eq(sizes.map(Ok)));
    // The second large one is not tried whole.
    assert_eq!(sends.try_iter().filter(|it| *it == Operation::Send).count(), 4);
    until(async || store.keys().await.is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn a_payload_that_names_no_queue_is_deleted_only_after_a_handler_has_run() {
    let old = "payloads/00000000-0000-4000-8000-000000000000";
    for (key, is_foreign) in [(old, false), ("uploads/theirs", true)] {
        let (world, store) = (World::in_process(), FaultyStore::default());
        store.put(key, br#"{"Echo":"read"}"#[..].into(), Condition::Always).await.unwrap();
        let check = from_fn(async |request: Request, next: Next| match request.metadata().len() {
            0 => Err(Rejection::unauthenticated("no token")),
            _ => next.run(request).await,
        });
        let server = world.server(world.sqs()).store(store.clone()).layer(check);
        let _server =
            start(if is_foreign { server.accept_foreign_payloads() } else { server }).await;
        let (client, _) = world.connect().await;
        let mut results = client.virtual_queue("results").unwrap();
        let to = results.address().to_owned();
        for (headers, is_read) in [("{}", false), (r#"{"token":"1"}"#, true)] {
            let attributes = [
                ("Method", "job"),
                ("ResponseQueueUrl", &to),
                ("ExtendedPayloadSize", "15"),
                ("Metadata", headers),
            ];
            world.post(QUEUE, &pointer("memory", key), &attributes).await;
            let result = results.receive().await.unwrap().result::<Job>();
            sleep(secs(1)).await;
            assert_eq!(
                (result.is_ok(), store.keys().await.is_empty()),
                (is_read, is_read),
                "{key}"
            );
        }
    }
}

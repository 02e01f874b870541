//! What release 0.1.1 has left in a store and a queue still works. Never edit what it wrote.

use std::time::{Duration, UNIX_EPOCH};

use sqs_broker::{Broker, Clock};
use sqs_rpc_client::store::{Condition, Store};
use sqs_rpc_client::{Client, Service};
use sqs_rpc_server::{Next, Outcome, RejectionCode, Request, Server, from_fn};
use sqs_rpc_tests::FaultyStore;

use crate::world::{QUEUE, Serving, World, connect_as, rejection, start, until};

const DONE_JOB: &str = "a95c88474a4ee421bb420a4ff6058360cc6271d986a4fb9852750d7253e8a6bd";
const QUEUED_JOB: &str = "6f41376ed165e34753e74ff65b0f7ae6ffd3596039769d1d61bfdc359beadc28";
const PAYLOAD: &str = "payloads/3114c0de-4108-4567-ac0b-bd109054794f";
const POINTER: &str = r#"["software.amazon.payloadoffloading.PayloadS3Pointer",{"s3BucketName":"memory","s3Key":"payloads/3114c0de-4108-4567-ac0b-bd109054794f"}]"#;
const OBJECTS: [(&str, &str); 4] = [
    (
        "records/jobs/2853eac2d2ef0a892f72b863394a726d6e36c503a459edabb36b3be0c3da1012",
        r#"{"format":1,"state":"done","fingerprint":"1d63887be3f9d02ab74a97321118cd842b4fda85d4e1cea01cc87ec9f43ad385","run":null,"time":1798600941003,"patience":3600000,"retention":604800000,"cancel":false,"progress":null,"status":"ok"}
"done""#,
    ),
    (
        "records/jobs/a0ce2f8caed7dd27a11d271a2e9142b4af304b3f3b951910383808eeeb571b61",
        r#"{"format":1,"state":"open","fingerprint":"948664628b3e2829586067d1775e0ae20415ee54f537a5d30bb2cd1777113443","run":null,"time":1798600943000,"patience":3600000,"retention":604800000,"cancel":false,"progress":null,"status":null}
"#,
    ),
    (
        "records/idempotency/b68f8de3f6d6b5ace1d59092a9b441dd32285b2747abf721b3bfb52041d2de61",
        r#"{"format":1,"state":"done","fingerprint":"89ba0d03cd2da8bdb62d0c668a41bc60e74a462a3f15ec56035457e9c08127ab","run":null,"time":1798600941003,"patience":0,"retention":86400000,"cancel":false,"progress":null,"status":"ok"}
"kept""#,
    ),
    (PAYLOAD, r#""large""#),
];

/// Its handler's answer shows that it has run.
async fn upgraded() -> (World, FaultyStore, Serving, Client, Service) {
    let clock = Clock::manual_at(UNIX_EPOCH + Duration::from_secs(1_798_601_000));
    let (world, store) =
        (World::on(Broker::builder().clock(clock).build()), FaultyStore::default());
    for (key, content) in OBJECTS {
        store.put(key, content.as_bytes().into(), Condition::Always).await.unwrap();
    }
    let server = Server::builder(world.sqs(), QUEUE).create_queue().store(store.clone());
    let server = server.layer(from_fn(async |mut request: Request, next: Next| {
        let user = request.metadata().get("user").cloned();
        request.set_caller(&user.unwrap_or_default());
        next.run(request).await
    }));
    let server = start(server.route_raw("echo", async |body, _| Ok(format!("[{body}]")))).await;
    let (client, service) = connect_as(Client::builder(world.sqs()).store(store.clone())).await;
    (world, store, server, client, service)
}

#[tokio::test(start_paused = true)]
async fn its_keys_are_honoured_and_ours_are_written_in_its_format() {
    let (_world, store, _server, _client, service) = upgraded().await;
    let call = |key: &str| service.call_raw("echo", r#""kept""#).idempotency_key(key);
    assert_eq!(call("k").metadata("token", "a").await.unwrap(), r#""kept""#);
    // Nothing shows whether that was this user's.
    assert_eq!(rejection(&call("k").metadata("user", "b").await), Some(RejectionCode::Conflict));
    assert_eq!(call("new").await.unwrap(), r#"["kept"]"#);
    for key in store.keys().await.iter().filter(|key| key.starts_with("records/")) {
        let record = store.get(key, usize::MAX).await.unwrap().unwrap();
        assert!(record.bytes.starts_with(br#"{"format":1,"#));
    }
}

#[tokio::test(start_paused = true)]
async fn its_jobs_are_run_and_read_and_not_started_twice() {
    let (world, store, _server, _client, service) = upgraded().await;
    let attributes = [("Method", "echo"), ("JobId", QUEUED_JOB), ("Accept", "pointer")];
    world.post(QUEUE, r#""queued""#, &attributes).await;
    assert_eq!(service.attach_raw(QUEUED_JOB).await.unwrap(), r#"["queued"]"#);
    let again = service.start_raw("echo", r#""done""#).idempotency_key("done").await.unwrap();
    assert_eq!((&*again, &*service.attach_raw(&again).await.unwrap()), (DONE_JOB, r#""done""#));
    let record = store.get(OBJECTS[1].0, usize::MAX).await.unwrap().unwrap();
    assert!(record.bytes.starts_with(br#"{"format":1,"state":"done""#));
}

#[tokio::test(start_paused = true)]
async fn its_payloads_are_read_and_then_deleted() {
    let (world, store, server, _client, _) = upgraded().await;
    world.post(QUEUE, POINTER, &[("Method", "echo"), ("ExtendedPayloadSize", "7")]).await;
    server.until(Outcome::Completed, 1).await;
    until(async || !store.keys().await.contains(&PAYLOAD.to_owned())).await;
}

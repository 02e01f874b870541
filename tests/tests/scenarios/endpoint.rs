//! Runs a scenario against the SQS that `SQS_RPC_ENDPOINT` names, and deletes the queues that it made.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use aws_config::BehaviorVersion;
use sqs_rpc_core::protocol::NEW_QUEUE_DELAY;
use sqs_rpc_core::runtime::SqsClient;
use sqs_rpc_core::{SetupError, SqsTransport};
use sqs_rpc_tests::Prefixed;
use tokio::runtime::{Builder, Runtime};

use crate::world::World;

pub(crate) fn run(scenario: impl AsyncFnOnce(World)) {
    let first = runtime();
    let prefix = format!("sqs-rpc-test-{:012x}-", fastrand::u64(..1 << 48));
    let sqs = Prefixed::new(first.block_on(transport()), prefix);
    let world = World::at_endpoint(Arc::new(sqs.clone()));
    let verdict = catch_unwind(AssertUnwindSafe(|| first.block_on(scenario(world))));
    // This ends the scenario's servers and clients, which would make their queues again.
    drop(first);

    let left = runtime().block_on(async {
        let client = SqsClient::new(Box::new(transport().await), None);
        let mut left = Vec::new();
        for name in sqs.created() {
            match delete(&client, &name).await {
                Ok(()) | Err(SetupError::QueueMissing(_)) => {}
                Err(error) => left.push(error.to_string()),
            }
        }
        left
    });
    verdict.unwrap_or_else(|panic| resume_unwind(panic));
    assert!(left.is_empty(), "queues are left: {left:#?}");
}

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}

async fn transport() -> SqsTransport {
    // No default, so that `cargo test -- --ignored` cannot reach somebody's account by accident.
    let endpoint = std::env::var("SQS_RPC_ENDPOINT").expect("run this with tests/endpoint/run");
    let config =
        aws_config::defaults(BehaviorVersion::latest()).endpoint_url(endpoint).load().await;
    SqsTransport::new(aws_sdk_sqs::Client::new(&config))
}

async fn delete(sqs: &SqsClient, name: &str) -> Result<(), SetupError> {
    let url = sqs.resolve(name, NEW_QUEUE_DELAY).await?;
    sqs.set_up("delete", name, || sqs.transport().delete_queue(&url)).await
}

//! A handler returns, and another process answers.

use sqs_rpc_client::CallError;
use sqs_rpc_server::{Outcome, ReplyError, ReplyHandle, Server};
use sqs_rpc_tests::FaultyStore;
use tokio::sync::mpsc;

use crate::world::{Job, QUEUE, Trouble, World, echo, start};

#[tokio::test(start_paused = true)]
async fn a_saved_handle_answers_after_its_server_has_stopped() {
    let (world, store) = (World::in_process(), FaultyStore::default());
    let (save, mut saved) = mpsc::unbounded_channel();
    let builder = || Server::builder(world.sqs(), QUEUE).create_queue().store(store.clone());
    let server = start(builder().route_deferred(move |job: Job, handle, _| {
        std::future::ready(match job {
            Job::Fail(trouble) => Err(trouble),
            _ => save.send(serde_json::to_string(&handle).unwrap()).map_err(|_| Trouble::Lasting),
        })
    }))
    .await;
    let (client, service) = world.connect_with(&store).await;
    assert!(matches!(service.call(Job::Fail(Trouble::Lasting)).await, Err(CallError::Method(_))));
    let call = tokio::spawn(service.call(echo(1)).into_future());
    server.until(Outcome::Deferred, 1).await;
    server.stop().await;
    assert_eq!(world.depth(QUEUE).await, 0);

    let (replier, json) = (builder().build_replier().await.unwrap(), saved.recv().await.unwrap());
    let handle = |json: &str| serde_json::from_str::<ReplyHandle<Job>>(json).unwrap();
    let large = "x".repeat(2 << 20);
    replier.reply(&handle(&json), Ok(large.clone())).await.unwrap();
    assert!(call.await.unwrap().unwrap() == large);

    let forged = handle(r#"{"address":"work","correlation_id":"1","accept":null}"#);
    assert!(matches!(
        replier.reply(&forged, Ok(String::new())).await,
        Err(ReplyError::AddressRefused)
    ));
    client.close().await.unwrap();
    assert!(matches!(replier.reply(&handle(&json), Ok(large)).await, Err(ReplyError::CallerGone)));
    crate::world::until(async || store.keys().await.is_empty()).await;
}

//! Bytes in requests and responses.

use serde::{Deserialize, Serialize};
use sqs_rpc_client::{Blob, Client, Method, SqsTransport};

use crate::world::{World, start};

#[derive(Serialize, Deserialize)]
struct Reverse {
    bytes: Blob,
}

impl Method for Reverse {
    const NAME: &'static str = "reverse";
    type Response = Blob;
    type Error = ();
}

async fn seven_hundred_kilobytes_need_no_store(world: World) {
    let server = world.server(world.sqs()).route(async |Reverse { mut bytes }, _| {
        bytes.reverse();
        Ok(bytes)
    });
    let _serving = start(server).await;
    let (_client, service) = world.connect().await;
    let mut bytes = vec![0; 700 << 10];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    let reversed = service.call(Reverse { bytes: bytes.clone().into() }).await.unwrap();
    assert!(reversed.iter().eq(bytes.iter().rev()));
}

on_any_endpoint!(seven_hundred_kilobytes_need_no_store);

#[tokio::test]
#[ignore = "`tests/clients/run -k bytes` reads it with Python"]
async fn a_request_for_python() {
    let client =
        Client::builder(SqsTransport::from_env().await).send_only().connect().await.unwrap();
    let bytes = Blob::from(Vec::from_iter((0..=255).cycle().take(700 << 10)));
    client.service("python").await.unwrap().send(Reverse { bytes }).await.unwrap();
}

//! One contract for every store.

use std::sync::Arc;
use std::time::SystemTime;

use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
use futures_util::future::join_all;
use sqs_rpc_core::store::{Condition, FolderStore, MemoryStore, S3Store, Store};

use crate::world::secs;

#[tokio::test]
async fn memory() {
    contract(MemoryStore::new()).await;
}

#[tokio::test]
async fn a_folder() {
    let parent = tempfile::tempdir().unwrap();
    let store = FolderStore::new(parent.path().join("new"));
    contract(store.clone()).await;
    for key in ["../out", "/etc/hostname", "a/../../out", "a\\..\\out", ""] {
        assert!(
            !store.put(key, bytes("1"), Condition::Always).await.unwrap_err().is_transient(),
            "{key}"
        );
        assert!(
            store.get(key, 1).await.is_err() && store.delete(key, None).await.is_err(),
            "{key}"
        );
    }
}

#[tokio::test]
#[ignore = "`tests/clients/run -m s3` gives it a server"]
async fn s3_on_a_server() {
    let config = aws_sdk_s3::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("test", "test", None, None, "test"))
        .endpoint_url(std::env::var("SQS_RPC_S3_ENDPOINT").unwrap());
    let client = aws_sdk_s3::Client::from_conf(config.build());
    client.create_bucket().bucket("contract").send().await.unwrap();
    S3Store::new(client.clone(), "contract", "our-neighbour")
        .put("a", bytes("1"), Condition::Always)
        .await
        .unwrap();
    contract(S3Store::new(client.clone(), "contract", "our")).await;
    let error = S3Store::new(client, "no-such-bucket", "").get("a", 1).await.unwrap_err();
    assert!(!error.is_transient() && error.to_string().contains("NoSuchBucket"), "{error}");
}

fn bytes(text: &str) -> Arc<[u8]> {
    text.as_bytes().into()
}

pub(crate) async fn contract(store: impl Store) {
    let get = async |key: &str| store.get(key, 100).await.unwrap();
    let put =
        async |key: &str, text, condition| store.put(key, bytes(text), condition).await.unwrap();
    assert!(get("a/b").await.is_none() && store.list("").await.unwrap().is_empty());
    store.delete("a/b", None).await.unwrap();

    assert!(
        put("a/b", "first", Condition::Absent).await && !put("a/b", "no", Condition::Absent).await
    );
    let first = get("a/b").await.unwrap();
    assert_eq!(
        (first.bytes, store.get("a/b", 2).await.unwrap().unwrap().bytes),
        (bytes("first"), bytes("fi"))
    );
    let stale = || Condition::Unchanged(first.version.clone());
    assert!(put("a/b", "first, and more", stale()).await && !put("a/b", "no", stale()).await);
    store.delete("a/b", Some(&first.version)).await.unwrap();
    let second = get("a/b").await.unwrap();
    assert_eq!(second.bytes, bytes("first, and more"));
    for _ in 0..2 {
        store.delete("a/b", Some(&second.version)).await.unwrap();
    }
    assert!(
        !put("a/b", "no", Condition::Unchanged(second.version)).await && get("a/b").await.is_none()
    );

    for key in ["z", "a/c", "a/b"] {
        assert!(put(key, "0", Condition::Always).await);
    }
    let listed = store.list("a/b").await.unwrap();
    assert!(
        listed.iter().map(|entry| &entry.key).eq(["a/c", "z"])
            && store.list("z").await.unwrap().is_empty()
    );
    assert!(listed.iter().all(|it| it.modified + secs(60) > SystemTime::now()
        && it.modified < SystemTime::now() + secs(60)));

    // If two writers could win one race, an increment would be lost.
    let increment = async |_| loop {
        let read = get("counter").await;
        let count =
            read.as_ref().map_or(0, |it| str::from_utf8(&it.bytes).unwrap().parse().unwrap());
        let condition = read.map_or(Condition::Absent, |it| Condition::Unchanged(it.version));
        if store.put("counter", bytes(&(count + 1_u32).to_string()), condition).await.unwrap() {
            return;
        }
    };
    join_all((0..20).map(increment)).await;
    assert_eq!(get("counter").await.unwrap().bytes, bytes("20"));
}

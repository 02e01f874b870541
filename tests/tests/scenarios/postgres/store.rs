//! The store itself, and its schema.

use futures_util::future::join_all;
use sqs_rpc::Client;
use sqs_rpc::store::{PostgresStore, Store};

use super::{Database, ISOLATIONS};
use crate::store::contract::contract;
use crate::world::{Job, World, connect_as, echo, start};

#[tokio::test]
#[ignore = "it needs a server"]
async fn it_keeps_the_contract_of_a_store_at_any_default_isolation() {
    for isolation in ISOLATIONS {
        let database = Database::new(isolation).await;
        let stores = join_all((0..4).map(|_| database.store())).await;
        contract(stores[0].with_own_connections().unwrap()).await;
    }
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn it_serves_payloads_keys_and_jobs() {
    let (database, (world, _listener)) =
        (Database::new(ISOLATIONS[0]).await, World::over_http().await);
    let _serving = start(world.server(world.sqs()).store(database.store().await)).await;
    let (_client, service) =
        connect_as(Client::builder(world.sqs()).store(database.store().await)).await;
    let large = "é".repeat(1 << 20);
    for _ in 0..2 {
        assert!(service.call(echo(&large)).idempotency_key("k").await.unwrap() == large);
    }
    let id = service.start(echo("job")).await.unwrap();
    assert_eq!((&*service.attach::<Job>(&id).await.unwrap(), world.run_count()), ("job", 2));
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_role_needs_no_right_to_create_once_the_schema_is_there_and_a_newer_one_is_refused() {
    let database = Database::new(ISOLATIONS[0]).await;
    let problem = async || PostgresStore::connect(&database.url).await.unwrap_err().to_string();
    database.sql(&format!("ALTER DATABASE {} OWNER TO postgres", database.name)).await;
    assert!(problem().await.contains("cannot create the schema sqs_rpc: permission denied"));

    database.sql("CREATE SCHEMA sqs_rpc AUTHORIZATION app").await;
    database.store().await;
    database.sql("ALTER SCHEMA sqs_rpc OWNER TO postgres").await;
    for table in ["version", "objects", "results"] {
        database.sql(&format!("ALTER TABLE sqs_rpc.{table} OWNER TO postgres")).await;
    }
    assert!(problem().await.contains("cannot read the schema sqs_rpc: permission denied"));
    let manual = include_str!("../../../../docs/once.md");
    database.sql(manual.split("```sql").nth(1).unwrap().split("```").next().unwrap()).await;
    contract(database.store().await).await;

    database.sql("INSERT INTO sqs_rpc.version VALUES (2)").await;
    assert!(problem().await.contains("version 2, which needs a newer sqs-rpc"));
}

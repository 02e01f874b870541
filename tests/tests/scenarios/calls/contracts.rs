//! Contracts, descriptions, and replies that a caller's types do not fit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqs_rpc_client::{Contract, Execution, FailureKind, Method};
use sqs_rpc_server::Outcome;

use crate::world::{Job, World, assert_fails, echo, start};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Count {
    text: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
enum CountError {
    Empty,
}

impl Method for Count {
    const NAME: &'static str = "count";
    type Response = u8;
    type Error = CountError;
}

struct Work;

impl Contract for Work {
    type Methods = (Job, Count);
}

#[tokio::test(start_paused = true)]
async fn a_server_builds_only_with_all_of_its_contract() {
    let world = World::in_process();
    let server = || world.server(world.sqs()).implements::<Work>().fallback(async |it, _| Ok(it));
    let error = server().build().await.unwrap_err().to_string();
    assert!(error.contains(r#"no route for ["count"]"#), "{error}");
    assert_eq!(world.broker.request_count(), 0);

    let serving = start(server().route(async |_: Count, _| Ok(7))).await;
    let (_client, service) = world.connect().await;
    let work = service.typed::<Work>();
    assert_eq!(work.call(Count { text: "a".into() }).await.unwrap(), 7);
    work.send(echo(1)).await.unwrap();
    serving.until(Outcome::Completed, 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_server_describes_itself_only_if_asked_to() {
    let world = World::in_process();
    let silent = world.serve().await;
    let (_client, service) = world.connect().await;
    let unknown = service.call_raw("rpc.describe", "null").await;
    assert_fails(unknown, FailureKind::UnknownMethod, Execution::MayHaveRun, "there are: job");
    silent.stop().await;

    let server = world.server(world.sqs()).schema::<Count>().route(async |_: Count, _| Ok(7));
    let _serving = start(server).await;
    let description: Value =
        service.call_raw("rpc.describe", "null").await.unwrap().parse().unwrap();
    let [count, job] = &description["methods"].as_array().unwrap()[..] else {
        panic!("{description}")
    };
    assert_eq!((&count["name"], job), (&json!("count"), &json!({"name": "job"})));
    assert_eq!(count["request"]["properties"], json!({"text": {"type": "string"}}));
    assert_eq!(
        (&count["response"]["maximum"], &count["error"]["enum"]),
        (&json!(255), &json!(["Empty"]))
    );
}

#[tokio::test(start_paused = true)]
async fn an_old_caller_keeps_the_body_that_it_cannot_read() {
    let world = World::in_process();
    let newer = async |body: String, _| match body.contains("long") {
        true => Err(r#"{"TooLong":{"secret":3}}"#.to_owned()),
        false => Ok("1000".to_owned()),
    };
    let _serving = start(world.server(world.sqs()).route_raw("count", newer)).await;
    let (_client, service) = world.connect().await;
    for (text, body) in [("long", Err(r#"{"TooLong":{"secret":3}}"#)), ("a", Ok("1000"))] {
        let result = service.call(Count { text: text.into() }).await;
        assert_eq!(result.as_ref().unwrap_err().failure().unwrap().reply(), Some(body));
        assert!(!format!("{result:?}").contains("secret"));
        assert_fails(result, FailureKind::BadReply, Execution::Ran, "is not the method's");
    }
}

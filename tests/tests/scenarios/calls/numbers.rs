//! A value arrives as it was sent, or the call fails.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use sqs_rpc_client::{Execution, FailureKind, Method};
use sqs_rpc_server::Server;

use crate::world::{QUEUE, World, assert_fails, start};

/// Each type of serde's data model.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Any {
    Unit,
    Flag(bool, ()),
    Signed(i8, i16, i32, i64, i128),
    Unsigned(u8, u16, u32, u64, u128),
    Floats { single: f32, double: f64, maybe: Option<f64> },
    Text(char, String),
    Bytes(std::ffi::CString),
    Buffered(Buffered),
    List(Vec<Any>),
    Map(BTreeMap<i64, Any>),
    Wrapped(Option<Box<Wrapper>>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Wrapper(Pair);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pair((Any, Nothing), f32);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Nothing;

/// serde reads these before it knows their types.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Buffered {
    Floats { single: f32, double: Option<f64> },
}

impl Method for Any {
    const NAME: &'static str = "any";
    type Response = Self;
    type Error = ();
}

fn double(rng: &mut Rng) -> f64 {
    match rng.u8(..40) {
        0 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..3)],
        1 => [-0.0, f64::MAX, f64::MIN_POSITIVE, 5e-324, 935.0901549855263][rng.usize(..5)],
        2..20 => rng.f64() * 1000.0,
        _ => f64::from_bits(rng.u64(..)),
    }
}

fn single(rng: &mut Rng) -> f32 {
    match rng.u8(..40) {
        0 => [f32::NAN, f32::INFINITY][rng.usize(..2)],
        1 => [-0.0, f32::MAX, 1e-45, 7.038531e-26, -7.038531e-26][rng.usize(..5)],
        _ => f32::from_bits(rng.u32(..)),
    }
}

fn any(rng: &mut Rng, depth: u8) -> Any {
    let inner = |rng: &mut Rng| any(rng, depth - 1);
    match rng.u8(..if depth == 0 { 8 } else { 11 }) {
        0 => Any::Unit,
        1 => Any::Flag(rng.bool(), ()),
        2 => Any::Signed(rng.i8(..), rng.i16(..), rng.i32(..), rng.i64(..), rng.i128(..)),
        3 => Any::Unsigned(rng.u8(..), rng.u16(..), rng.u32(..), rng.u64(..), rng.u128(..)),
        4 => {
            let maybe = rng.bool().then(|| double(rng));
            Any::Floats { single: single(rng), double: double(rng), maybe }
        }
        5 => {
            let text = [rng.char(..), rng.char(..' '), rng.char('\u{fffd}'..='\u{ffff}')];
            Any::Text(rng.char(..), text.iter().collect())
        }
        6 => Any::Bytes(std::ffi::CString::new([rng.u8(1..), rng.u8(1..)]).unwrap()),
        7 => Any::Buffered(Buffered::Floats { single: single(rng), double: Some(double(rng)) }),
        8 => Any::List((0..rng.u8(..4)).map(|_| inner(rng)).collect()),
        9 => Any::Map((0..rng.u8(..4)).map(|_| (rng.i64(..), inner(rng))).collect()),
        _ => Any::Wrapped(Some(Box::new(Wrapper(Pair((inner(rng), Nothing), single(rng)))))),
    }
}

#[tokio::test(start_paused = true)]
async fn each_value_comes_back_equal_unless_json_lacks_it() {
    let world = World::in_process();
    let server = Server::builder(world.sqs(), QUEUE).create_queue();
    let _server = start(server.route(async |value: Any, _| Ok(value))).await;
    let ((_client, service), rng) = (world.connect().await, &mut Rng::with_seed(2012));
    let mut refused = 0;
    for _ in 0..10_000 {
        let value = any(rng, 3);
        // No two floats print alike.
        let sent = format!("{value:?}");
        let result = service.call(value).await;
        if sent.contains("NaN") || sent.contains("inf") {
            assert_fails(result, FailureKind::InvalidRequest, Execution::DidNotRun, "JSON has no");
            refused += 1;
        } else {
            assert_eq!(format!("{:?}", result.unwrap()), sent);
        }
    }
    assert!((100..1000).contains(&refused), "{refused}");
}

#[tokio::test(start_paused = true)]
async fn a_response_that_json_lacks_is_an_error_that_names_it() {
    let world = World::in_process();
    let nan = || Any::Floats { single: 0.0, double: 0.0, maybe: Some(f64::NAN) };
    let server = Server::builder(world.sqs(), QUEUE).create_queue();
    let _server = start(server.route(move |_: Any, _| async move { Ok(nan()) })).await;
    let result = world.connect().await.1.call(Any::Unit).await;
    assert_fails(result, FailureKind::Internal, Execution::MayHaveRun, "NaN");
}

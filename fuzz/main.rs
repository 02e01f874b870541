//! The target that `FUZZ_TARGET` names. What each checks is in its crate's `fuzzing.rs`.

#![no_main]

use std::sync::LazyLock;

use sqs_broker::fuzzing as broker;
use sqs_rpc_core::fuzzing as rpc;

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = &*String::from_utf8_lossy(input);
    match TARGET.as_str() {
        "query" => broker::query(input),
        "receipt" => broker::receipt(text),
        "number" => broker::number(text),
        "signature" => broker::signature(text),
        "policy" => broker::policy(text),
        "envelope" => rpc::envelope(text),
        "pack" => rpc::pack(text),
        "pointer" => rpc::pointer(text),
        "control" => rpc::control(text),
        other => panic!("there is no target {other:?}"),
    }
});

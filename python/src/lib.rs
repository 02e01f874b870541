//! The private module `sqs_rpc._native`. It moves text, and knows no type of the user's.
//!
//! No thread of ours ever takes the GIL or holds a Python object. Python starts a `Task` and
//! waits for it, and it takes a server's events out of a queue.

// The AWS SDK's futures are nested deeply.
#![recursion_limit = "256"]

mod aws;
mod broker;
mod client;
mod errors;
mod logs;
mod request;
mod runtime;
mod server;
mod task;
mod values;
mod work;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        aws::Keys,
        broker::Broker,
        client::{Client, Stream},
        logs::Logs,
        runtime::Runtime,
        server::{Entry, Server},
        task::{Bell, Task},
        work::{Context, Work},
    };

    #[pyfunction]
    fn broker_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| sqs_broker::command::main(&arguments))
    }

    #[pyfunction]
    fn rpc_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| sqs_rpc_cli::command(&arguments))
    }
}

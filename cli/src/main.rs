//! The `sqs-rpc` binary.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    sqs_rpc_cli::command(&Vec::from_iter(std::env::args_os())).into()
}

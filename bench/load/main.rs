//! The benchmark's load generator. It checks every answer, and prints its figures as JSON.

mod bare;
mod calls;
mod figures;
mod messages;
mod sqs;
mod textbook;
mod transfers;
mod wake;

use anyhow::Result;
use clap::Parser;
use tokio::runtime::Builder;

/// Every subject gets it, NATS's client and the textbook pair included.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Work {
    /// Send, receive and delete, over and over
    Cycle(messages::Args),
    /// Only send
    Send(messages::Args),
    /// Time how soon a parked poll gets a message
    Wake(wake::Args),
    /// Serve and make calls
    Calls(calls::Args),
    /// Serve and make calls that write to PostgreSQL
    Transfers(transfers::Args),
    /// Be a server that only reads requests, and gives canned answers
    Bare(bare::Args),
}

fn main() -> Result<()> {
    // Raw load stays on one thread, to leave the other core to the broker.
    let one_thread = || Builder::new_current_thread().enable_all().build();
    let figures = match Work::parse() {
        Work::Cycle(args) => one_thread()?.block_on(messages::run(args, true)),
        Work::Send(args) => one_thread()?.block_on(messages::run(args, false)),
        Work::Wake(args) => one_thread()?.block_on(wake::run(args)),
        Work::Calls(args) => tokio::runtime::Runtime::new()?.block_on(calls::run(args)),
        Work::Transfers(args) => tokio::runtime::Runtime::new()?.block_on(transfers::run(args)),
        Work::Bare(args) => match tokio::runtime::Runtime::new()?.block_on(bare::serve(args))? {},
    }?;
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}

//! How clients and servers use SQS: its requests and queues.

mod batching;
mod memory;
mod packs;
mod polling;
mod reply_queue;
mod sdk;
mod sweeps;

//! How clients and servers use SQS: its requests, queues and rights.

mod batching;
mod memory;
mod packs;
mod policies;
mod polling;
mod reply_queue;
mod sdk;
mod sweeps;

//! A streaming method, and a look into its handlers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqs_rpc_server::{Context, Items, Method, ServerBuilder, StreamingMethod};
use tokio::time::sleep;

/// Streams the numbers below `to`, each with padding, and then gives `to`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Count {
    pub(crate) to: u64,
    pub(crate) every: Duration,
    pub(crate) padding: usize,
}

impl Method for Count {
    const NAME: &'static str = "count";
    type Response = u64;
    type Error = ();
}

impl StreamingMethod for Count {
    type Item = (u64, String);
}

pub(crate) fn count(to: u64, every: Duration) -> Count {
    Count { to, every, padding: 0 }
}

#[derive(Default)]
pub(crate) struct Counter {
    sent: AtomicU64,
    running: AtomicU64,
}

pub(crate) struct Running(Arc<Counter>);

impl Counter {
    pub(crate) fn route(self: &Arc<Self>, server: ServerBuilder) -> ServerBuilder {
        let counter = self.clone();
        server.route_stream(move |count: Count, items: Items<Count>, _: Context| {
            let running = counter.enter();
            async move {
                for number in 0..count.to {
                    items.send((number, "x".repeat(count.padding))).await;
                    running.0.sent.fetch_add(1, Relaxed);
                    if !count.every.is_zero() {
                        sleep(count.every).await;
                    }
                }
                drop(running);
                Ok(count.to)
            }
        })
    }

    pub(crate) fn enter(self: &Arc<Self>) -> Running {
        self.running.fetch_add(1, Relaxed);
        Running(self.clone())
    }

    pub(crate) fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub(crate) fn running(&self) -> u64 {
        self.running.load(Relaxed)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
    }
}

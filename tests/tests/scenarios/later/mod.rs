//! Requests and jobs that are delayed.

mod endurance;
mod jobs;
mod refusals;
mod timing;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqs_rpc_server::{Context, Server, ServerBuilder};
use sqs_rpc_tests::Faulty;
use tokio::time::Instant;

use crate::world::QUEUE;

const DAY: Duration = Duration::from_hours(24);

/// The body of each request that has run, and when.
#[derive(Clone, Default)]
struct Runs(Arc<Mutex<Vec<(String, Instant)>>>);

impl Runs {
    /// A server that takes any method, so that nothing but its time keeps a request from running.
    fn server(&self, sqs: Faulty) -> ServerBuilder {
        let runs = self.clone();
        Server::builder(sqs, QUEUE).create_queue().fallback(move |body: String, _: Context| {
            runs.0.lock().push((body.clone(), Instant::now()));
            async { Ok(body) }
        })
    }

    fn all(&self) -> Vec<(String, Instant)> {
        self.0.lock().clone()
    }

    /// The whole seconds from `start` to each.
    fn seconds_from(&self, start: Instant) -> Vec<u64> {
        self.all().iter().map(|(_, at)| (*at - start).as_secs()).collect()
    }
}

//! Starts a request to SQS without a hand-off between tasks.

use std::task::{Context, Poll, Waker};

use tokio::task::JoinSet;

/// Runs `request` until it first has to wait, and only then gives it a task. Gives its result if
/// it never did, as is usual in process.
pub(super) fn start<T: Send + 'static>(
    tasks: &mut JoinSet<T>,
    request: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let mut request = Box::pin(request);
    // A new task is always polled, which leaves a waker that works.
    match request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => return Some(result),
        Poll::Pending => tasks.spawn(request),
    };
    None
}

//! One connection: serving it, and cutting it when its client stalls.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::Full;
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::routes::Router;
use crate::error::Code;
use crate::wire;

/// Also the longest request head, and so the longest query string.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// How long a connection beyond the limit has, to ask and to be told why it is refused. Also the
/// longest pause in the rest of any refused request.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

fn protocol() -> http1::Builder {
    let mut protocol = http1::Builder::new();
    protocol.max_buf_size(READ_BUFFER_BYTES).max_header_size(READ_BUFFER_BYTES);
    protocol
}

pub(super) async fn serve(
    mut stream: TcpStream,
    peer: IpAddr,
    router: Arc<Router>,
    closing: CancellationToken,
) {
    let _only_slower = stream.set_nodelay(true);
    let (allowance, left_unread) = (router.node.limits.request_timeout, AtomicBool::new(false));
    let watchdog = Watchdog::new(allowance);
    let service = service_fn(|request| async {
        watchdog.pause();
        let response = router.answer(request, peer, &closing).await;
        watchdog.restart();
        if response.as_ref().is_ok_and(|it| it.headers().contains_key(CONNECTION)) {
            left_unread.store(true, Ordering::Relaxed);
        }
        response
    });
    let ended = {
        let mut connection = pin!(protocol().serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = watchdog.expired() => Ok(()),
            () = closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if left_unread.into_inner() || ended.as_ref().is_err_and(hyper::Error::is_parse) {
        closing.run_until_cancelled(timeout(allowance, linger(&mut stream))).await;
    }
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection ended badly");
    }
}

/// Throws away the rest of a refused request. Closing on it would reset the connection, and a
/// client that is still writing would see a broken pipe instead of the answer.
async fn linger(stream: &mut TcpStream) {
    let mut unread = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(REFUSAL_TIME, stream.read(&mut unread)).await {}
}

/// Answers one request with the name of the limit, and closes.
pub(super) async fn refuse(mut stream: TcpStream, router: Arc<Router>) {
    let (node, limit) = (&router.node, router.node.limits.max_connections);
    let service = service_fn(|request: Request<Incoming>| async move {
        let message = format!("The broker has too many connections (max-connections = {limit}).");
        let response =
            wire::refuse(&request.into_parts().0, &Code::ServiceUnavailable.error(message), node);
        Ok::<_, Infallible>(response.map(Full::new))
    });
    let refusal = async {
        let io = TokioIo::new(&mut stream);
        let _told_or_gone = protocol().keep_alive(false).serve_connection(io, service).await;
        linger(&mut stream).await;
    };
    let _closed_either_way = timeout(REFUSAL_TIME, refusal).await;
}

/// Limits the time between requests, which covers a response that is not being read and a head
/// that is not being sent. A request only moves its deadline: no timer is set for each one.
struct Watchdog {
    allowance: Duration,
    deadline: Mutex<Option<Instant>>,
}

impl Watchdog {
    fn new(allowance: Duration) -> Self {
        Self { allowance, deadline: Mutex::new(Some(Instant::now() + allowance)) }
    }

    fn pause(&self) {
        *self.deadline.lock() = None;
    }

    fn restart(&self) {
        *self.deadline.lock() = Some(Instant::now() + self.allowance);
    }

    async fn expired(&self) {
        loop {
            let now = Instant::now();
            let deadline = *self.deadline.lock();
            match deadline {
                Some(deadline) if deadline <= now => return,
                _ => sleep_until(deadline.unwrap_or(now + self.allowance)).await,
            }
        }
    }
}

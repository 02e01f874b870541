//! Accepting connections, up to the limit.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::runtime::LogLimit;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::connection;
use super::routes::Router;

/// The wait after a failed accept, which usually means that file descriptors ran out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until `closing` is cancelled and the open connections have ended.
pub(crate) async fn accept(socket: TcpListener, router: Arc<Router>, closing: CancellationToken) {
    let limit = router.node.limits.max_connections;
    // So many connections beyond the limit are told so at a time. Further ones wait their turn.
    let most_refused = (limit / 8).clamp(8, 128);
    let (mut served, mut refused) = (JoinSet::new(), JoinSet::new());
    let failures = LogLimit::default();
    loop {
        tokio::select! {
            biased;
            () = closing.cancelled() => break,
            Some(_) = served.join_next() => {}
            Some(_) = refused.join_next() => {}
            accepted = socket.accept(), if served.len() < limit || refused.len() < most_refused => match accepted {
                Ok((stream, peer)) if served.len() < limit => {
                    // A token of its own, so that connections do not contend for one lock.
                    served.spawn(connection::serve(stream, peer.ip(), router.clone(), closing.child_token()));
                }
                Ok((stream, _)) => {
                    refused.spawn(connection::refuse(stream, router.clone()));
                }
                Err(error) => {
                    if let Some(suppressed) = failures.allow() {
                        tracing::warn!(%error, suppressed, "cannot accept a connection");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(socket);
    while served.join_next().await.is_some() {}
}

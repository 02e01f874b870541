//! Accepting connections, and ending them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, ToSocketAddrs, lookup_host};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::connection;
use super::routes::Site;
use crate::Broker;

/// Room for a burst of clients that connect at once. The system may cap it lower.
const ACCEPT_BACKLOG: u32 = 4096;

/// The wait after a failed accept, which usually means that file descriptors ran out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How many connections beyond the limit are told so at a time. Further ones are just closed.
const MAX_REFUSALS: usize = 128;

/// How long a closing listener waits for requests that are under way.
const CLOSE_GRACE: Duration = Duration::from_secs(5);

/// A broker that serves HTTP. Dropping it cuts every connection at once.
#[derive(Debug)]
#[must_use = "the broker stops listening when this is dropped"]
pub struct Listener {
    broker: Broker,
    address: SocketAddr,
    url: String,
    closing: CancellationToken,
    accepting: AbortOnDropHandle<()>,
}

impl Listener {
    pub(crate) async fn bind(broker: Broker, address: impl ToSocketAddrs) -> io::Result<Self> {
        let address = lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // Lets a restart bind at once. On Windows it would let two brokers share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let socket = socket.listen(ACCEPT_BACKLOG)?;

        let address = socket.local_addr()?;
        let url = format!("http://{address}");
        if !address.ip().is_loopback() && !broker.engine.requires_keys() {
            tracing::warn!(
                "listening on {address} with no access keys: whoever reaches it can read and \
                 delete every queue"
            );
        }
        let closing = CancellationToken::new();
        broker.engine.keep_time();
        let site = Site { engine: broker.engine.clone(), url: url.clone() };
        let accepting = tokio::spawn(accept(socket, Arc::new(site), closing.clone()));
        Ok(Self { broker, address, url, closing, accepting: AbortOnDropHandle::new(accepting) })
    }

    /// The endpoint to give to an AWS SDK, such as `http://127.0.0.1:9324`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The address that is bound, with the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The broker behind this listener.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// Stops accepting, ends long polls with an empty answer, and gives other requests up to five
    /// seconds to finish.
    pub async fn close(self) {
        self.closing.cancel();
        let _finished_or_cut = tokio::time::timeout(CLOSE_GRACE, self.accepting).await;
    }
}

async fn accept(socket: TcpListener, site: Arc<Site>, closing: CancellationToken) {
    let limit = site.engine.limits.max_connections;
    let (mut served, mut refused) = (JoinSet::new(), JoinSet::new());
    loop {
        tokio::select! {
            biased;
            () = closing.cancelled() => break,
            Some(_) = served.join_next() => {}
            Some(_) = refused.join_next() => {}
            accepted = socket.accept() => match accepted {
                Ok((stream, _)) if served.len() < limit => {
                    // A token of its own, so that connections do not contend for one lock.
                    served.spawn(connection::serve(stream, site.clone(), closing.child_token()));
                }
                Ok((stream, _)) if refused.len() < MAX_REFUSALS => {
                    refused.spawn(connection::refuse(stream, site.clone()));
                }
                Ok(_closed_unheard) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(socket);
    while served.join_next().await.is_some() {}
}

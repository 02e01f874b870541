//! A broker on a socket.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpSocket, ToSocketAddrs, lookup_host};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::broker::Broker;
use crate::http::{Router, accept};
use crate::model::name::QueueName;

/// Room for a burst of clients that connect at once. The system may cap it lower.
const ACCEPT_BACKLOG: u32 = 4096;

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

impl Broker {
    /// Serves both SQS protocols over HTTP. Port 0 picks a free port.
    ///
    /// # Errors
    /// If the address cannot be resolved or bound.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> std::io::Result<()> {
    /// let sqs = sqs_broker::Broker::new().listen("127.0.0.1:0").await?;
    /// assert!(sqs.url().starts_with("http://127.0.0.1:")); // the endpoint for any AWS SDK
    /// # Ok(()) }
    /// ```
    pub async fn listen(&self, address: impl ToSocketAddrs) -> io::Result<Listener> {
        Listener::bind(self.clone(), address).await
    }
}

async fn has_other_accounts(broker: &Broker) -> bool {
    broker.node.backend.list(QueueName::OTHER_ACCOUNT, "", 1).await.is_ok_and(|it| !it.is_empty())
}

impl Listener {
    async fn bind(broker: Broker, address: impl ToSocketAddrs) -> io::Result<Self> {
        let address = lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // Lets a restart bind at once. On Windows it would let two brokers share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let socket = socket.listen(ACCEPT_BACKLOG)?;

        let address = socket.local_addr()?;
        let url = format!("http://{address}");
        if !address.ip().is_loopback() && !broker.access.requires_keys() {
            tracing::warn!(
                "listening on {address} with no access keys: whoever reaches it can read and \
                 delete every queue"
            );
        }
        let closing = CancellationToken::new();
        // This starts the timers of stored queues, which are not to wait for a first request.
        let _requests_report_a_failure = broker.node.backend.ready().await;
        if !broker.access.requires_keys() && has_other_accounts(&broker).await {
            tracing::warn!(
                "there are queues of several accounts but no identities, so anyone can use them all"
            );
        }
        let router = Router {
            node: broker.node.clone(),
            access: broker.access.clone(),
            url: url.clone(),
            is_secure: address.ip().is_loopback()
                || broker.node.default_origin().starts_with("https:"),
            localstack: Default::default(),
        };
        let accepting = tokio::spawn(accept(socket, Arc::new(router), closing.clone()));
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

//! A client that lasts for one command.

use std::time::Duration;

use anyhow::anyhow;
use sqs_rpc_client::{Client, ClientBuilder};

use crate::signals::Signals;

/// Runs `work` with a client, and deletes its reply queue however that ends, a signal included.
pub(crate) async fn with_client<T>(
    builder: ClientBuilder,
    work: impl AsyncFnOnce(&Client) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let mut signals = Signals::catch()?;
    let client = builder.close_timeout(Duration::ZERO).connect().await?;
    let result = tokio::select! {
        biased;
        () = signals.next() => Err(anyhow!("interrupted; a request that was sent may still run")),
        result = work(&client) => result,
    };
    if let Err(error) = client.close().await {
        eprintln!("warning: {error}; `sqs-rpc sweep` will remove it");
    }
    result
}

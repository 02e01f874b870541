//! The argument that names a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_config::SdkConfig;
use sqs_rpc_client::store::{FolderStore, Store};

use crate::exit::UsageError;

#[derive(Debug, clap::Args)]
pub(crate) struct StoreArg {
    /// Where large bodies, idempotency records and jobs are kept: a folder, or s3://BUCKET/PREFIX
    #[arg(long, global = true, value_name = "DIR|URL")]
    store: Option<PathBuf>,
}

impl StoreArg {
    /// The folder that it names, if that does not exist.
    pub(crate) fn missing_folder(&self) -> Option<&Path> {
        self.store
            .as_deref()
            .filter(|place| !place.to_string_lossy().contains("://") && !place.exists())
    }

    pub(crate) fn open(&self, config: &SdkConfig) -> Result<Option<Arc<dyn Store>>, UsageError> {
        let Some(place) = &self.store else { return Ok(None) };
        let refuse = |problem| UsageError(format!("--store {}: {problem}", place.display()));
        match place.to_str().and_then(|url| url.split_once("://")) {
            None if place.to_string_lossy().starts_with("s3:") => {
                Err(refuse("expected s3://BUCKET/PREFIX, with two slashes"))
            }
            None if place.is_file() => Err(refuse("that is a file, not a folder")),
            None => Ok(Some(Arc::new(FolderStore::new(place)))),
            Some(("s3", path)) => match path.split_once('/').unwrap_or((path, "")) {
                ("", _) => Err(refuse("it names no bucket")),
                (bucket, prefix) => s3(config, bucket, prefix).map(Some).map_err(refuse),
            },
            Some(_) => Err(refuse("expected a folder, or s3://BUCKET/PREFIX")),
        }
    }
}

#[cfg(feature = "s3")]
fn s3(config: &SdkConfig, bucket: &str, prefix: &str) -> Result<Arc<dyn Store>, &'static str> {
    // Other servers than AWS's seldom have a host name for each bucket.
    let is_elsewhere =
        config.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
    let config = aws_sdk_s3::config::Builder::from(config).force_path_style(is_elsewhere).build();
    Ok(Arc::new(sqs_rpc_client::store::S3Store::new(
        aws_sdk_s3::Client::from_conf(config),
        bucket,
        prefix,
    )))
}

#[cfg(not(feature = "s3"))]
fn s3(_: &SdkConfig, _: &str, _: &str) -> Result<Arc<dyn Store>, &'static str> {
    Err("this sqs-rpc was built without the feature s3")
}

//! The argument that names a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_config::SdkConfig;
use sqs_rpc_client::store::{FolderStore, Store};

use crate::exit::UsageError;

const EXPECTED: &str =
    "expected a folder, s3://BUCKET/PREFIX or postgres://USER:PASSWORD@HOST/DATABASE";

#[derive(Debug, clap::Args)]
pub(crate) struct StoreArg {
    /// Where large bodies, idempotency records and jobs are kept: a folder, s3://BUCKET/PREFIX or
    /// postgres://USER:PASSWORD@HOST/DATABASE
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

    pub(crate) async fn open(&self, config: &SdkConfig) -> anyhow::Result<Option<Arc<dyn Store>>> {
        let Some(place) = &self.store else { return Ok(None) };
        open_store(place, config, "--store").await.map(Some)
    }
}

/// Opens the folder, bucket or database that the `setting` names.
///
/// # Errors
/// If `place` is none of them, or the database cannot be used.
pub async fn open_store(
    place: &Path,
    config: &SdkConfig,
    setting: &str,
) -> anyhow::Result<Arc<dyn Store>> {
    // It is not quoted, since it may have a password.
    let refuse = |problem| UsageError(format!("{setting}: {problem}"));
    let text = place.to_string_lossy();
    let lacks_slash = ["s3:", "postgres:", "postgresql:"].iter().any(|it| text.starts_with(it));
    Ok(match text.split_once("://") {
        None if lacks_slash => Err(refuse("a URL needs two slashes, as in s3://BUCKET/PREFIX"))?,
        None if text.contains("dbname=") => Err(refuse(EXPECTED))?,
        None if place.is_file() => Err(refuse("that is a file, not a folder"))?,
        None => Arc::new(FolderStore::new(place)),
        Some(("s3", path)) => match path.split_once('/').unwrap_or((path, "")) {
            ("", _) => Err(refuse("it names no bucket"))?,
            (bucket, prefix) => s3(config, bucket, prefix).map_err(refuse)?,
        },
        Some(("postgres" | "postgresql", _)) => postgres(&text).await?,
        Some(_) => Err(refuse(EXPECTED))?,
    })
}

#[cfg(feature = "postgres")]
async fn postgres(url: &str) -> anyhow::Result<Arc<dyn Store>> {
    Ok(Arc::new(sqs_rpc_client::store::PostgresStore::connect(url).await?))
}

#[cfg(not(feature = "postgres"))]
async fn postgres(_: &str) -> anyhow::Result<Arc<dyn Store>> {
    Err(UsageError("this sqs-rpc was built without the feature postgres".to_owned()).into())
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

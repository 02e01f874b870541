//! Reaching SQS from the command line's environment.

use std::env;

use anyhow::ensure;
use aws_config::environment::{
    EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider,
};
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::{BehaviorVersion, ConfigLoader, SdkConfig};
use aws_sdk_sqs::config::Credentials;
use sqs_rpc_client::SqsTransport;
use url::{Host, Url};

use crate::exit::UsageError;

/// Reads the URL of an endpoint.
///
/// # Errors
/// If it is none.
pub fn parse_endpoint(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "expected a URL that starts with http:// or https://".to_owned())
}

/// The way to AWS.
#[derive(Debug)]
pub struct Aws {
    /// For SQS.
    pub sqs: SqsTransport,
    /// For other services.
    pub config: SdkConfig,
    /// Whether SQS is on this machine.
    pub is_local: bool,
}

/// Reads the standard AWS environment, over which `adjust` has the last word.
///
/// # Errors
/// If it has no region, or a malformed endpoint.
pub async fn load(
    endpoint: Option<Url>,
    adjust: impl FnOnce(ConfigLoader) -> ConfigLoader,
) -> anyhow::Result<Aws> {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    let effective = endpoint.clone().map(Ok).or_else(endpoint_from_env).transpose()?;
    let is_local = effective.is_some_and(|url| is_loopback(&url));
    if is_local {
        loader = for_local_broker(loader);
    }
    let shared = adjust(loader).load().await;
    ensure!(
        shared.region().is_some(),
        "no AWS region is set; set AWS_REGION, or give the endpoint URL of a local broker"
    );
    let mut config = aws_sdk_sqs::config::Builder::from(&shared);
    if let Some(endpoint) = endpoint {
        config = config.endpoint_url(endpoint.as_str().trim_end_matches('/'));
    }
    Ok(Aws {
        sqs: SqsTransport::new(aws_sdk_sqs::Client::from_conf(config.build())),
        config: shared,
        is_local,
    })
}

fn endpoint_from_env() -> Option<Result<Url, UsageError>> {
    ["AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"].into_iter().find_map(|name| {
        let text = env::var(name).ok().filter(|text| !text.is_empty())?;
        Some(parse_endpoint(&text).map_err(|problem| UsageError(format!("{name}: {problem}"))))
    })
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// Placeholders stand in for what is not set, so the instance metadata service is never asked.
fn for_local_broker(loader: ConfigLoader) -> ConfigLoader {
    let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let mut keys = CredentialsProviderChain::first_try(
        "environment",
        EnvironmentVariableCredentialsProvider::new(),
    );
    // A default profile can lead to SSO or the metadata service, so only a chosen one is read.
    if env::var_os("AWS_PROFILE").is_some() {
        keys = keys.or_else("profile", ProfileFileCredentialsProvider::builder().build());
    }
    let placeholder = Credentials::new("local", "local", None, None, "placeholder");
    loader.region(region).credentials_provider(keys.or_else("placeholder", placeholder))
}

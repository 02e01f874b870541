//! The way to SQS and to the store.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use aws_config::identity::IdentityCache;
use aws_config::{ConfigLoader, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, future};
use pyo3::prelude::*;
use serde::Deserialize;
use sqs_rpc_cli::{Aws, load, open_store, parse_endpoint};
use sqs_rpc_client::store::Store;

use crate::errors::{invalid, setup};
use crate::runtime::lock;

/// The credentials of a boto3 session. Python puts in each new set, so that no request waits for it.
#[pyclass(frozen, from_py_object)]
#[derive(Clone, Debug)]
pub(crate) struct Keys(Arc<Mutex<Credentials>>);

#[pymethods]
impl Keys {
    #[new]
    fn new(id: String, secret: String, token: Option<String>) -> Self {
        Self(Arc::new(Mutex::new(Credentials::new(id, secret, token, None, "boto3"))))
    }

    fn replace(&self, id: String, secret: String, token: Option<String>) {
        *lock(&self.0) = Credentials::new(id, secret, token, None, "boto3");
    }
}

impl ProvideCredentials for Keys {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::ready(Ok(lock(&self.0).clone()))
    }
}

/// The settings that clients and servers share.
#[derive(Deserialize)]
pub(crate) struct Place {
    endpoint_url: Option<String>,
    region: Option<String>,
    store: Option<PathBuf>,
}

impl Place {
    pub(crate) async fn reach(
        &self,
        keys: Option<Keys>,
    ) -> PyResult<(Aws, Option<Arc<dyn Store>>)> {
        let endpoint = self.endpoint_url.as_deref().map(parse_endpoint).transpose();
        let endpoint =
            endpoint.map_err(|problem| invalid(format_args!("endpoint_url: {problem}")))?;
        let adjust = |mut loader: ConfigLoader| {
            if let Some(region) = &self.region {
                loader = loader.region(Region::new(region.clone()));
            }
            match keys {
                Some(keys) => {
                    loader.credentials_provider(keys).identity_cache(IdentityCache::no_cache())
                }
                None => loader,
            }
        };
        let aws = load(endpoint, adjust).await.map_err(setup)?;
        let store = match &self.store {
            Some(place) => Some(open_store(place, &aws.config, "store").await.map_err(setup)?),
            None => None,
        };
        Ok((aws, store))
    }
}

//! A store in Amazon S3.

use std::error::Error;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use super::interface::{Condition, Entry, Object, Store, StoreError, Version};
use crate::transport::own_pool;

/// A store in an S3 bucket, or in a compatible server that has conditional writes.
#[derive(Clone, Debug)]
pub struct S3Store {
    client: aws_sdk_s3::Client,
    bucket: String,
    prefix: String,
}

impl S3Store {
    /// Like [`new`](Self::new), and connects as the AWS CLI would. It needs the feature `aws-config`.
    #[cfg(feature = "aws-config")]
    pub async fn from_env(bucket: impl Into<String>, prefix: &str) -> Self {
        let config = aws_config::load_defaults(aws_config::BehaviorVersion::latest()).await;
        Self::new(aws_sdk_s3::Client::new(&config), bucket, prefix)
    }

    /// The store under `prefix`, which may be empty, in a bucket that exists.
    pub fn new(client: aws_sdk_s3::Client, bucket: impl Into<String>, prefix: &str) -> Self {
        let prefix = prefix.trim_matches('/');
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        Self { client, bucket: bucket.into(), prefix }
    }

    fn key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn error<E>(&self, error: &SdkError<E, HttpResponse>) -> StoreError
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let causes = std::iter::successors(Some(error as &dyn Error), |&it| it.source());
        let cause = match error.code() {
            Some(code) => format!("{code}: {}", error.message().unwrap_or_default()),
            None => causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
        };
        let message = format!("s3://{}/{}: {cause}", self.bucket, self.prefix);
        match (status(error), error.code()) {
            (_, Some("RequestTimeout" | "ExpiredToken" | "RequestTimeTooSkewed")) => {
                StoreError::transient(message)
            }
            // 409 is a race of conditional writes, after which S3 asks for another try.
            // 501 is a compatible server's answer to a condition that it does not have.
            (Some(408 | 409 | 429 | 500 | 502..) | None, _) => StoreError::transient(message),
            (Some(_), _) => StoreError::refused(message),
        }
    }
}

fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

/// `If-Match` on an object that is gone gives 404, not 412.
fn is_unmet<E: ProvideErrorMetadata>(error: &SdkError<E, HttpResponse>) -> bool {
    status(error) == Some(412) || error.code() == Some("NoSuchKey")
}

fn etag(version: &Version) -> String {
    String::from_utf8_lossy(version.as_bytes()).into_owned()
}

#[async_trait]
impl Store for S3Store {
    fn location(&self) -> (&str, &str) {
        (&self.bucket, &self.prefix)
    }

    async fn get(&self, key: &str, limit: usize) -> Result<Option<Object>, StoreError> {
        let mut object =
            match self.client.get_object().bucket(&self.bucket).key(self.key(key)).send().await {
                Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
                got => got.map_err(|error| self.error(&error))?,
            };
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && let Some(chunk) = object.body.try_next().await.map_err(StoreError::transient)?
        {
            bytes.extend_from_slice(&chunk);
        }
        bytes.truncate(limit);
        let version = Version::new(object.e_tag.unwrap_or_default().into_bytes());
        Ok(Some(Object::new(bytes.into(), version)))
    }

    async fn put(
        &self,
        key: &str,
        bytes: Arc<[u8]>,
        condition: Condition,
    ) -> Result<bool, StoreError> {
        let put = self.client.put_object().bucket(&self.bucket).key(self.key(key));
        let put = put.body(bytes.to_vec().into());
        let put = match &condition {
            Condition::Always => put,
            Condition::Absent => put.if_none_match("*"),
            Condition::Unchanged(version) => put.if_match(etag(version)),
        };
        match put.send().await {
            Ok(_) => Ok(true),
            Err(error) if is_unmet(&error) => Ok(false),
            Err(error) => Err(self.error(&error)),
        }
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<(), StoreError> {
        let delete = self.client.delete_object().bucket(&self.bucket).key(self.key(key));
        match delete.set_if_match(version.map(etag)).send().await {
            Err(error) if !is_unmet(&error) => Err(self.error(&error)),
            _ => Ok(()),
        }
    }

    async fn list(&self, after: &str) -> Result<Vec<Entry>, StoreError> {
        let list = self.client.list_objects_v2().bucket(&self.bucket).prefix(&self.prefix);
        let mut pages = list.start_after(self.key(after)).into_paginator().send();
        // A page can be empty although more follow.
        while let Some(page) = pages.try_next().await.map_err(|error| self.error(&error))? {
            let entry = |object: aws_sdk_s3::types::Object| {
                let key = object.key?.strip_prefix(&self.prefix)?.to_owned();
                Some(Entry::new(key, SystemTime::try_from(object.last_modified?).ok()?))
            };
            let entries: Vec<_> = page.contents.into_iter().flatten().filter_map(entry).collect();
            if !entries.is_empty() {
                return Ok(entries);
            }
        }
        Ok(Vec::new())
    }

    fn with_own_connections(&self) -> Option<Arc<dyn Store>> {
        let timeouts = TimeoutConfig::builder().read_timeout(own_pool::READ_TIMEOUT).build();
        let config = self.client.config().to_builder().timeout_config(timeouts).build();
        Some(Arc::new(Self { client: aws_sdk_s3::Client::from_conf(config), ..self.clone() }))
    }
}

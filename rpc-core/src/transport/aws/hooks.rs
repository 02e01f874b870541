//! Our part in each request of the SDK. It is one interceptor, since each costs every request.

use aws_sdk_sqs::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextRef,
};
use aws_sdk_sqs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sqs::error::BoxError;

use super::clock::QueueClock;
use super::credentials::CredentialsWait;
use super::region;
use crate::transport::stopwatch;

#[derive(Debug)]
pub(super) struct Hooks {
    pub(super) clock: QueueClock,
    pub(super) credentials: CredentialsWait,
}

impl Intercept for Hooks {
    fn name(&self) -> &'static str {
        "sqs-rpc"
    }

    fn read_before_attempt(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        stopwatch::stop();
        Ok(())
    }

    fn read_before_signing(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let request = context.request();
        self.credentials
            .end(|| request.headers().get("x-amz-target") == Some("AmazonSQS.SendMessageBatch"))?;
        Ok(region::check_endpoint(request.uri())?)
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        context.response().headers().get("date").inspect(|date| self.clock.set(date));
        Ok(())
    }
}

//! From one HTTP request to its answer.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{DATE, HOST, HeaderName};
use hyper::http::request::Parts;
use hyper::{Request, Response};
use tokio_util::sync::CancellationToken;

use super::{body, browser};
use crate::actions::Call;
use crate::engine::Engine;
use crate::error::Result;
use crate::wire::{self, ResponseLost, header};

const TRACE_ID: HeaderName = HeaderName::from_static("x-amzn-trace-id");

/// What the connections of one listener share.
pub(super) struct Site {
    pub(super) engine: Arc<Engine>,
    pub(super) url: String,
}

impl Site {
    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        closing: &CancellationToken,
    ) -> Result<Response<Full<Bytes>>, ResponseLost> {
        let (head, body) = request.into_parts();
        let mut response = match self.admit(&head, body).await {
            Ok(body) => {
                let call = Call {
                    engine: &self.engine,
                    origin: &self.origin(&head),
                    trace_header: header(&head, &TRACE_ID),
                    closing: Some(closing),
                };
                wire::answer(&head, &body, &call).await?
            }
            Err(error) => wire::refuse(&head, &error),
        };
        // Clients read the queue's time from this header. hyper writes the system's by itself.
        if !self.engine.clock.shows_system_time() {
            wire::set_header(
                &mut response,
                DATE,
                httpdate::HttpDate::from(self.engine.clock.now()),
            );
        }
        Ok(response.map(|bytes| Full::new(body::count_until_sent(bytes, &self.engine))))
    }

    /// The body of an SQS request that is within the limits, and whose sender may use the broker.
    async fn admit(&self, head: &Parts, body: Incoming) -> Result<Bytes> {
        let engine = &self.engine;
        let body = body::read(body, engine).await?;
        #[cfg(feature = "auth")]
        if engine.requires_keys() {
            engine.keys.verify(head, &body, &engine.account.region)?;
            return Ok(body);
        }
        browser::check_host(head, engine.public_url.as_deref())?;
        browser::check_site(head, engine.public_url.as_deref())?;
        Ok(body)
    }

    /// How queue URLs start, so that they work from where the client is.
    fn origin(&self, head: &Parts) -> Cow<'_, str> {
        match (&self.engine.public_url, header(head, &HOST)) {
            (Some(url), _) => url.into(),
            (None, Some(host)) => ["http://", host].concat().into(),
            (None, None) => self.url.as_str().into(),
        }
    }
}

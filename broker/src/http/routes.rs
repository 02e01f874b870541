//! From one HTTP request to its answer.

use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use httpdate::HttpDate;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, DATE, HOST, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use tokio_util::sync::CancellationToken;

use super::access::Access;
use super::localstack::{self, LocalStack};
use super::{body, cors};
use crate::actions::Context;
use crate::error::Result;
use crate::model::access::Channel;
use crate::node::Node;
use crate::wire::{self, ResponseLost, header};

const TRACE_ID: HeaderName = HeaderName::from_static("x-amzn-trace-id");

/// SDKs do not sign this header, and it is stored outside the message's size. A longer one is dropped.
const MAX_TRACE_BYTES: usize = 1024;

/// The longest DNS name, with a port. A listing repeats the host a thousand times.
const MAX_HOST_BYTES: usize = 260;

/// What the connections of one listener share.
pub(crate) struct Router {
    pub(crate) node: Arc<Node>,
    pub(crate) access: Arc<Access>,
    pub(crate) url: String,
    /// What policies see as `aws:SecureTransport`.
    pub(crate) is_secure: bool,
    pub(crate) localstack: LocalStack,
}

impl Router {
    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        peer: IpAddr,
        closing: &CancellationToken,
    ) -> Result<Response<Full<Bytes>>, ResponseLost> {
        let (head, body) = request.into_parts();
        let mut response = match body::read(body, &self.node).await {
            Ok(body) => self.route(&head, &body, peer, closing).await?,
            Err(error) => {
                let mut refusal = self.shared(&head, wire::refuse(&head, &error, &self.node));
                wire::set_header(&mut refusal, CONNECTION, "close");
                refusal
            }
        };
        // Clients read the queue's time from this header. hyper writes the system's by itself.
        if !self.node.clock.shows_system_time() || !self.node.faults.clock_skew().is_zero() {
            wire::set_header(&mut response, DATE, HttpDate::from(self.node.shown_time()));
        }
        Ok(response.map(|bytes| Full::new(body::count_until_sent(bytes, &self.node))))
    }

    async fn route(
        &self,
        head: &Parts,
        body: &[u8],
        peer: IpAddr,
        closing: &CancellationToken,
    ) -> Result<Response<Bytes>, ResponseLost> {
        let origin = self.origin(head);
        let context_of = |caller| Context {
            node: &self.node,
            caller,
            channel: Channel { peer: Some(peer), is_secure: self.is_secure },
            is_lenient: self.node.is_lenient,
            origin: &origin,
            trace_header: header(head, &TRACE_ID)
                .filter(|it| (1..=MAX_TRACE_BYTES).contains(&it.len())),
            closing: Some(closing),
            shows_digests: true,
        };
        let response = match self.node.local_path(head.uri.path()) {
            // Boxed, so that the future of every SQS request stays small.
            #[cfg(feature = "console")]
            path if crate::console::serves(path, head) => {
                let access = self.access.check_console(head, &self.node);
                let context = Context { is_lenient: false, ..context_of(&self.node.administrator) };
                return Ok(Box::pin(crate::console::answer(access, head, body, &context)).await);
            }
            _ if head.method == Method::OPTIONS && self.access.origins.of(head).is_some() => {
                cors::preflight(head)
            }
            "/health" => self.health("text/plain", "ok\n".to_owned(), "failing\n").await,
            path if let Some(page) = path.strip_prefix("/_localstack/") => {
                self.as_localstack(page).await
            }
            path if path.trim_start_matches('/').starts_with("_aws/") => {
                wire::refuse(head, &localstack::unsupported(), &self.node)
            }
            _ => match self.access.check_sqs(head, body, &self.node) {
                Ok(caller) => {
                    self.localstack.note_use();
                    wire::answer(head, body, &context_of(caller)).await?
                }
                Err(error) => wire::refuse(head, &error, &self.node),
            },
        };
        Ok(self.shared(head, response))
    }

    fn shared(&self, head: &Parts, mut response: Response<Bytes>) -> Response<Bytes> {
        if let Some(origin) = self.access.origins.of(head) {
            cors::share(&mut response, origin);
        }
        response
    }

    async fn as_localstack(&self, page: &str) -> Response<Bytes> {
        let well = match page.trim_end_matches('/').to_ascii_lowercase().as_str() {
            "health" => self.localstack.health(self.node.clock.timestamp()),
            "init" => localstack::ALL_STAGES.to_owned(),
            "init/boot" | "init/start" | "init/ready" => localstack::STAGE_DONE.to_owned(),
            _ => {
                let mut missing = Response::default();
                *missing.status_mut() = StatusCode::NOT_FOUND;
                return missing;
            }
        };
        self.health("application/json", well, localstack::FAILING).await
    }

    /// Well, unless the data folder or the database can no longer be written.
    async fn health(
        &self,
        media_type: &'static str,
        well: String,
        failing: &'static str,
    ) -> Response<Bytes> {
        let is_well = self.node.backend.ready().await.is_ok();
        let mut response =
            wire::response(media_type, if is_well { well } else { failing.to_owned() });
        if !is_well {
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        }
        response
    }

    /// How queue URLs start, so that they work from where the client is.
    fn origin(&self, head: &Parts) -> String {
        let host = header(head, &HOST).filter(|it| it.len() <= MAX_HOST_BYTES);
        let host = host.unwrap_or_else(|| self.url.trim_start_matches("http://"));
        match &self.node.public_url {
            Some(public) => public.at(host),
            None => ["http://", host].concat(),
        }
    }
}

//! Raw HTTP, so that no SDK smooths over what the broker really sends.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, sign};
use aws_sigv4::sign::v4::SigningParams;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{HOST, HeaderMap};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::{Answer, Refusal, Value, is_uuid, json, query, text};

/// Fails well before a 20-second poll would end on its own, which could hide a lost wake-up.
pub(crate) async fn promptly<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(15), future).await.expect("still waiting")
}

pub(crate) struct Request(hyper::Request<Full<Bytes>>);

impl Request {
    pub(crate) fn new(method: &str, target: &str, body: impl Into<Bytes>) -> Self {
        let request = hyper::Request::builder().method(method).uri(target);
        Self(request.body(Full::new(body.into())).unwrap())
    }

    pub(crate) fn json(action: &str, body: impl Into<Bytes>) -> Self {
        Self::new("POST", "/", body)
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", &format!("AmazonSQS.{action}"))
    }

    pub(crate) fn form(target: &str, body: impl Into<Bytes>) -> Self {
        Self::new("POST", target, body)
            .header("content-type", "application/x-www-form-urlencoded; charset=utf-8")
    }

    pub(crate) fn get(target: &str) -> Self {
        Self::new("GET", target, "")
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.0.headers_mut().insert(name, value.parse().unwrap());
        self
    }

    pub(crate) fn at(mut self, path: &str) -> Self {
        *self.0.uri_mut() = path.parse().unwrap();
        self
    }

    /// Signs it with the key `id`, whose secret is the same.
    pub(crate) fn signed(self, id: &str, host: SocketAddr, time: SystemTime) -> Self {
        let Self(mut request) = self.header("host", &host.to_string());
        let identity = Credentials::new(id, id, None, None, "test").into();
        let parameters =
            SigningParams::builder().identity(&identity).region("us-east-1").name("sqs");
        let parameters = parameters.time(time).settings(<_>::default()).build().unwrap();
        let body = request.body().clone().into_inner().unwrap_or_default();
        let headers =
            request.headers().iter().map(|(name, it)| (name.as_str(), it.to_str().unwrap()));
        let signable =
            SignableRequest::new("POST", "/", headers, SignableBody::Bytes(&body)).unwrap();
        let (signature, _) = sign(signable, &parameters.into()).unwrap().into_parts();
        signature.apply_to_request_http1x(&mut request);
        Self(request)
    }

    pub(crate) async fn send(self, address: SocketAddr) -> hyper::Result<Reply> {
        self.send_via(address, address).await
    }

    pub(crate) async fn send_via(
        self,
        address: SocketAddr,
        host: SocketAddr,
    ) -> hyper::Result<Reply> {
        let reply = self.send_unchecked(address, host).await?;
        assert!(is_uuid(reply.header("x-amzn-requestid")), "{reply:?}");
        assert!(httpdate::parse_http_date(reply.header("date")).is_ok(), "{reply:?}");
        Ok(reply)
    }

    pub(crate) async fn send_unchecked(
        mut self,
        address: SocketAddr,
        host: SocketAddr,
    ) -> hyper::Result<Reply> {
        self.0.headers_mut().entry(HOST).or_insert(host.to_string().parse().unwrap());
        let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, body) = sender.send_request(self.0).await?.into_parts();
        let body = String::from_utf8(body.collect().await?.to_bytes().into()).unwrap();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) body: String,
    headers: HeaderMap,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The body with its request id, which must be the header's, replaced by `ID`.
    pub(crate) fn stable_body(&self) -> String {
        self.body.replace(self.header("x-amzn-requestid"), "ID")
    }

    pub(crate) fn json_answer(&self) -> Answer {
        assert_eq!(self.header("content-type"), "application/x-amz-json-1.0", "{self:?}");
        if self.status == 200 && self.body.is_empty() {
            return Ok(Value::Null);
        }
        let body: Value = serde_json::from_str(&self.body).unwrap();
        if self.status == 200 {
            return Ok(body);
        }
        let (code, fault) = self.header("x-amzn-query-error").split_once(';').unwrap();
        let member =
            if matches!(code, "AccessDenied" | "MalformedInput") { "Message" } else { "message" };
        let refusal = Refusal::read(self.status, fault, code, text(&body[member]));
        assert_eq!(body, json!({"__type": refusal.json_type(), member: refusal.message}));
        Err(refusal)
    }

    pub(crate) fn query_answer(&self, action: &str) -> Answer {
        assert_eq!(self.header("content-type"), "text/xml", "{self:?}");
        let (root, body) = query::read_xml(&self.stable_body());
        if self.status == 200 {
            assert_eq!(root, format!("{action}Response"));
            assert_eq!(body["ResponseMetadata"]["RequestId"], "ID");
            return Ok(body[format!("{action}Result")].clone());
        }
        assert_eq!((root.as_str(), text(&body["RequestId"])), ("ErrorResponse", "ID"));
        let [fault, code, message] = ["Type", "Code", "Message"].map(|at| text(&body["Error"][at]));
        Err(Refusal::read(self.status, fault, code, message))
    }
}

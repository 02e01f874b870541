//! A reply and its status.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::attribute::{Attribute, is_pointer};
use super::message::{OutgoingMessage, ReceivedMessage};
use crate::contract::{Rejection, to_json};

/// What kind of reply a message is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// The body is the response.
    #[default]
    Ok,
    /// The body is the method's error.
    Error,
    /// The server could not read the request.
    BadRequest,
    /// The server has no such method.
    UnknownMethod,
    /// The response did not fit in a message.
    TooLarge,
    /// The server failed in another way.
    Internal,
    /// The body is a [`Rejection`].
    Rejected,
    /// A handler is running. This does not end the call.
    Started,
    /// The body is an array of a stream's items. This does not end the call.
    Items,
}

impl Status {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether it ends its call.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Started | Self::Items)
    }

    /// Whether the body is the handler's own: a response or the method's error.
    pub fn is_result(self) -> bool {
        matches!(self, Self::Ok | Self::Error)
    }

    /// One that we do not know is `internal`.
    pub fn parse(name: &str) -> Self {
        name.parse().unwrap_or(Self::Internal)
    }
}

/// The answer to a request.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// How to read the body.
    pub status: Status,
    /// The response, the method's error, or an explanation.
    pub body: Arc<str>,
    /// Whether the body is only a pointer to that.
    pub is_pointer: bool,
}

#[derive(Serialize, Deserialize)]
struct Explanation {
    message: String,
}

/// An explanation can quote the request, and must fit in a message even so.
const MAX_EXPLANATION_BYTES: usize = 1024;

impl Reply {
    /// One that carries its body.
    pub fn new(status: Status, body: impl Into<Arc<str>>) -> Self {
        Self { status, body: body.into(), is_pointer: false }
    }

    /// A reply that explains why there is neither a response nor a method's error.
    pub fn failure(status: Status, explanation: impl Into<String>) -> Self {
        let mut message = explanation.into();
        message.truncate(message.floor_char_boundary(MAX_EXPLANATION_BYTES));
        let body = to_json(&Explanation { message }).expect("a string is always valid JSON");
        Self::new(status, body)
    }

    /// The reply that carries `rejection`.
    pub fn rejected(mut rejection: Rejection) -> Self {
        let message = &mut rejection.message;
        message.truncate(message.floor_char_boundary(MAX_EXPLANATION_BYTES));
        let body = to_json(&rejection).expect("a rejection is always valid JSON");
        Self::new(Status::Rejected, body)
    }

    /// The rejection that this carries, unless its code is one that we do not know.
    pub fn rejection(&self) -> Option<Rejection> {
        (self.status == Status::Rejected).then(|| serde_json::from_str(&self.body).ok())?
    }

    /// Reads any message as a reply.
    pub fn read(message: &ReceivedMessage) -> Self {
        let status = Attribute::Status.get(message).map_or(Status::Ok, |name| Status::parse(name));
        Self { status, body: message.body.clone(), is_pointer: is_pointer(message) }
    }

    /// The explanation in a [`failure`](Self::failure), or the whole body if it has another form.
    pub fn explanation(&self) -> String {
        serde_json::from_str(&self.body)
            .map_or_else(|_| self.body.to_string(), |Explanation { message }| message)
    }

    /// The message that answers the request with this correlation id.
    pub fn into_message(self, correlation_id: Option<&Arc<str>>) -> OutgoingMessage {
        let mut message = OutgoingMessage::new(self.body);
        Attribute::Status.set(&mut message, self.status.name());
        if let Some(id) = correlation_id {
            Attribute::CorrelationId.set(&mut message, id.clone());
        }
        message
    }
}

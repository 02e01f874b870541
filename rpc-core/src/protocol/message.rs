//! An SQS message, as far as RPC uses one.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A message to send.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutgoingMessage {
    /// The text of the message.
    pub body: Arc<str>,
    /// Message attributes. Their type is `String`, but `Number` for `ExtendedPayloadSize`.
    pub attributes: Attributes,
    /// The FIFO group, or on a standard queue the tenant.
    pub group_id: Option<String>,
    /// The deduplication id, on a FIFO queue.
    pub deduplication_id: Option<String>,
    /// Its `DelaySeconds`: whole seconds, up to 15 minutes. `None` uses the queue's setting.
    pub delay: Option<Duration>,
}

impl OutgoingMessage {
    /// A message with this body and no attributes.
    pub fn new(body: impl Into<Arc<str>>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }
}

/// One delivery of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceivedMessage {
    /// The id that SQS gave the message.
    pub message_id: String,
    /// What deletes this delivery or changes its visibility.
    pub receipt_handle: String,
    /// The text of the message.
    pub body: Arc<str>,
    /// Message attributes of the types `String` and `Number`.
    pub attributes: Attributes,
    /// The FIFO group or tenant.
    pub group_id: Option<String>,
    /// Its `SenderId`.
    pub sender: Option<Sender>,
    /// Deliveries so far, this one included.
    pub receive_count: u32,
    /// When the queue accepted the message, on the queue's clock.
    pub sent_at: Option<SystemTime>,
    /// When the message was first delivered, on the queue's clock.
    pub first_received_at: Option<SystemTime>,
}

impl ReceivedMessage {
    /// Sets the fields that SQS gives as system attributes. `get` looks one up by name.
    pub fn read_system_attributes<'a>(&mut self, get: impl Fn(&str) -> Option<&'a String>) {
        let time = |name| UNIX_EPOCH.checked_add(Duration::from_millis(get(name)?.parse().ok()?));
        self.sent_at = time("SentTimestamp");
        self.first_received_at = time("ApproximateFirstReceiveTimestamp");
        self.group_id = get("MessageGroupId").cloned();
        self.sender = get("SenderId").map(|id| Sender::new(&**id));
        self.receive_count =
            get("ApproximateReceiveCount").and_then(|it| it.parse().ok()).unwrap_or(1);
    }
}

/// The IAM user or role that sent a request, as SQS's `SenderId` has it.
///
/// It displays as `AIDA…` for a user, and as `AROA…:session` for a role.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub struct Sender(Arc<str>);

impl Sender {
    /// The sender with this `SenderId`.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self(id.into())
    }

    /// The unique id of the user or role. This is the part to trust.
    pub fn principal(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(principal, _)| principal)
    }

    /// The name of a role's session. Whoever assumes the role chooses it.
    pub fn session(&self) -> Option<&str> {
        self.0.split_once(':').map(|(_, session)| session)
    }
}

/// The attributes of a message that have text for a value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes(Vec<(Cow<'static, str>, Arc<str>)>);

impl Attributes {
    /// The value of the attribute `name`.
    pub fn get(&self, name: &str) -> Option<&Arc<str>> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    /// Adds an attribute, in place of any of that name.
    pub fn insert(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Arc<str>>) {
        let name = name.into();
        self.remove(&name);
        self.0.push((name, value.into()));
    }

    /// Removes the attribute `name`, if it is there.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(other, _)| other != name);
    }

    /// The names and values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Cow<'static, str>, &Arc<str>)> {
        self.0.iter().map(|(name, value)| (name, value))
    }
}

impl<N: Into<Cow<'static, str>>, V: Into<Arc<str>>> FromIterator<(N, V)> for Attributes {
    /// The names must differ.
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

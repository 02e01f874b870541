//! Hands each message of the reply queue to the call, stream or virtual queue that awaits it.

mod controls;
pub(crate) mod decode;
mod large_messages;
mod mailbox;
mod message;
mod pending;
mod stream_inbox;
mod stream_reader;
mod table;

pub(crate) use self::controls::Controls;
pub(crate) use self::decode::Decode;
pub(crate) use self::large_messages::LargeMessages;
pub(crate) use self::mailbox::{Mailbox, MailboxMemory};
pub use self::message::Message;
pub(crate) use self::pending::{Pending, QueuedRequest};
pub(crate) use self::stream_inbox::StreamInbox;
pub(crate) use self::stream_reader::{Content, Taken};
pub(crate) use self::table::{Registration, Waiter, Waiters};

#[cfg(test)]
mod tests;

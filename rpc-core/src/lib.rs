//! The wire format, transport trait and batching that sqs-rpc clients and servers share

mod transport;

pub use transport::{
    BatchResult, OutgoingMessage, Properties, QueuePage, ReceiveOptions, ReceivedMessage,
    Transport, TransportError, TransportErrorKind,
};

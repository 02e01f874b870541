//! A transport behind a pointer is a transport too, so that a program can choose one at run time.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use crate::{
    BatchResult, OutgoingMessage, Properties, QueuePage, ReceiveOptions, ReceivedMessage,
    Transport, TransportError,
};

macro_rules! forward {
    ($pointer:ident) => {
        forward! { $pointer:
            queue_url(name: &str) -> Result<String, TransportError>;
            create_queue(name: &str, attributes: &Properties, tags: &Properties) -> Result<String, TransportError>;
            delete_queue(queue: &str) -> Result<(), TransportError>;
            list_queues(prefix: &str, next_token: Option<&str>) -> Result<QueuePage, TransportError>;
            queue_attributes(queue: &str) -> Result<Properties, TransportError>;
            queue_tags(queue: &str) -> Result<Properties, TransportError>;
            tag_queue(queue: &str, tags: &Properties) -> Result<(), TransportError>;
            send(queue: &str, messages: &[OutgoingMessage]) -> BatchResult;
            receive(queue: &str, options: ReceiveOptions) -> Result<Vec<ReceivedMessage>, TransportError>;
            delete(queue: &str, receipt_handles: &[String]) -> BatchResult;
            change_visibility(queue: &str, changes: &[(String, Duration)]) -> BatchResult;
        }
    };
    ($pointer:ident: $($method:ident($($name:ident: $type:ty),+) -> $output:ty;)+) => {
        #[async_trait]
        #[deny(clippy::missing_trait_methods, reason = "a default would hide the transport's own")]
        impl<T: Transport + ?Sized> Transport for $pointer<T> {
            $(async fn $method(&self, $($name: $type),+) -> $output {
                T::$method(self, $($name),+).await
            })+

            fn now(&self) -> Option<SystemTime> {
                T::now(self)
            }

            fn receive_is_cancel_safe(&self) -> bool {
                T::receive_is_cancel_safe(self)
            }

            fn with_own_connections(&self) -> Option<Box<dyn Transport>> {
                T::with_own_connections(self)
            }
        }
    };
}

forward!(Arc);
forward!(Box);

//! Sends a batch of replies, with the small ones in one pack.

use std::sync::Arc;

use futures_util::future::join_all;
use sqs_rpc_core::internal::limits::MAX_BATCH_ENTRIES;
use sqs_rpc_core::internal::{Link, each_result, pack};
use sqs_rpc_core::{BatchResult, OutgoingMessage, TransportError, TransportErrorKind};

#[derive(Debug)]
pub(super) struct Parcel {
    pub(super) message: OutgoingMessage,
    pub(super) size_in_pack: Option<usize>,
}

type Results = Vec<Result<(), TransportError>>;

pub(super) async fn send(link: &Link, queue: &str, batch: &[Arc<Parcel>]) -> BatchResult {
    let those = |are_packed: bool| {
        batch.iter().filter(move |it| it.size_in_pack.is_some() == are_packed).map(|it| &it.message)
    };
    let count = those(true).count();
    if count < 2 {
        return link.send(queue, &Vec::from_iter(batch.iter().map(|it| it.message.clone()))).await;
    }
    let messages: Vec<_> =
        [pack::write(those(true))].into_iter().chain(those(false).cloned()).collect();
    let mut of_others = send_each(link, queue, &messages).await.into_iter();
    let of_packed = match of_others.next() {
        // Perhaps the queue takes only smaller messages.
        Some(Err(error)) if error.kind() == TransportErrorKind::Refused => {
            let messages: Vec<_> = those(true).cloned().collect();
            let sends = messages.chunks(MAX_BATCH_ENTRIES).map(|it| send_each(link, queue, it));
            join_all(sends).await.concat()
        }
        result => Vec::from_iter(result.into_iter().cycle().take(count)),
    };
    let mut of_packed = of_packed.into_iter();
    let result = |parcel: &Arc<Parcel>| match parcel.size_in_pack {
        Some(_) => of_packed.next(),
        None => of_others.next(),
    };
    Ok(batch.iter().map_while(result).collect())
}

async fn send_each(link: &Link, queue: &str, messages: &[OutgoingMessage]) -> Results {
    each_result(link.send(queue, messages).await, messages.len())
}

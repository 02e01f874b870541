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
    let (packed, single): (Vec<_>, Vec<_>) =
        batch.iter().map(|it| &**it).partition(|it| it.size_in_pack.is_some());
    let copy = |parcel: &Parcel| parcel.message.clone();
    if packed.len() < 2 {
        return link.send(queue, &Vec::from_iter(batch.iter().map(|it| copy(it)))).await;
    }
    let mut messages = vec![pack::write(packed.iter().map(|it| &it.message))];
    messages.extend(single.into_iter().map(copy));
    let mut of_single = send_each(link, queue, &messages).await;
    let of_packed = match of_single.remove(0) {
        // Perhaps the queue takes only smaller messages.
        Err(error) if error.kind() == TransportErrorKind::Refused => {
            let messages = Vec::from_iter(packed.into_iter().map(copy));
            let sends = messages.chunks(MAX_BATCH_ENTRIES).map(|it| send_each(link, queue, it));
            join_all(sends).await.concat()
        }
        result => vec![result; packed.len()],
    };
    let (mut of_packed, mut of_single) = (of_packed.into_iter(), of_single.into_iter());
    let result = |parcel: &Arc<Parcel>| match parcel.size_in_pack {
        Some(_) => of_packed.next(),
        None => of_single.next(),
    };
    Ok(batch.iter().map_while(result).collect())
}

async fn send_each(link: &Link, queue: &str, messages: &[OutgoingMessage]) -> Results {
    each_result(link.send(queue, messages).await, messages.len())
}

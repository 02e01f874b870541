//! A call whose handler sends items before its result.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{FusedStream, Stream};

use crate::call::{Boxed, Kind, Request, call_setters, perform, request_setters};
use crate::error::{CallError, Failure, FailureKind};
use crate::replies::{Decode, StreamInbox, Taken};

type DecodeItem<I> = fn(&str) -> Result<I, Failure>;

/// A stream that is being asked for. Awaiting it gives a [`Streaming`] once a server has taken it.
///
/// Its timeout covers the whole stream, so a long one needs more than the default.
///
/// # Cancel safety
/// Dropping the future cancels the handler.
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct StreamCall<I, T, E> {
    request: Request,
    decode_item: DecodeItem<I>,
    decode: Decode<T, E>,
    is_restartable: bool,
}

/// The items `I` of a call in order, each once, and then its response `T` or an error. It is a
/// `futures` stream.
///
/// The handler can be 4,096 items or 4 MiB ahead, and then waits. Dropping this cancels it.
#[derive(derive_more::Debug)]
#[must_use = "dropping a stream cancels its handler"]
#[debug("Streaming")]
pub struct Streaming<I, T, E> {
    inbox: Arc<StreamInbox>,
    decode_item: DecodeItem<I>,
    call: Progress<T, E>,
    is_restartable: bool,
}

enum Progress<T, E> {
    UnderWay(Boxed<Result<T, CallError<E>>>),
    /// Items that have come are still to be read.
    Ended(Box<Result<T, CallError<E>>>),
    Read,
}

/// What a stream gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StreamEvent<I, T> {
    /// The next item.
    Item(I),
    /// The handler of a [`restartable`](StreamCall::restartable) stream runs again. Discard the items
    /// so far: what follows is the new run's, from its first.
    Restarted,
    /// The response. Nothing follows it, nor an error.
    Done(T),
}

impl<I, T, E> StreamCall<I, T, E> {
    pub(crate) fn new(request: Request, decode_item: DecodeItem<I>, decode: Decode<T, E>) -> Self {
        Self { request, decode_item, decode, is_restartable: false }
    }

    /// Gives [`Restarted`](StreamEvent::Restarted) and goes on if the handler runs again, as after a
    /// crash of its server. By default that is an error, once an item has been read.
    pub fn restartable(self) -> Self {
        Self { is_restartable: true, ..self }
    }

    call_setters!();
    request_setters!();
}

impl<I: 'static, T: Send + 'static, E: Send + 'static> IntoFuture for StreamCall<I, T, E> {
    type Output = Result<Streaming<I, T, E>, Failure>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { request, decode_item, decode, is_restartable } = self;
        let inbox = Arc::<StreamInbox>::default();
        let call = perform(
            request,
            Kind::Stream(inbox.clone()),
            move |_, reply| decode(reply),
            CallError::failure,
        );
        let call = Progress::UnderWay(Box::pin(call));
        let mut stream = Streaming { inbox, decode_item, call, is_restartable };
        Box::pin(async {
            poll_fn(|task| stream.poll_start(task)).await?;
            Ok(stream)
        })
    }
}

impl<I, T, E> Streaming<I, T, E> {
    /// Waits for what comes next. Gives `None` after the response or an error.
    ///
    /// # Cancel safety
    /// Safe: dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<StreamEvent<I, T>, CallError<E>>> {
        poll_fn(|task| Pin::new(&mut *self).poll_next(task)).await
    }

    fn drive(&mut self, task: &mut Context<'_>) {
        self.inbox.wake_at_next(task.waker());
        if let Progress::UnderWay(call) = &mut self.call
            && let Poll::Ready(result) = call.as_mut().poll(task)
        {
            self.call = Progress::Ended(Box::new(result));
        }
    }

    fn poll_start(&mut self, task: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.drive(task);
        match &self.call {
            _ if self.inbox.has_started() => Poll::Ready(Ok(())),
            Progress::Ended(result) => {
                let failure = result.as_ref().as_ref().err().and_then(CallError::failure);
                Poll::Ready(failure.cloned().map_or(Ok(()), Err))
            }
            _ => Poll::Pending,
        }
    }
}

impl<I, T, E> Stream for Streaming<I, T, E> {
    type Item = Result<StreamEvent<I, T>, CallError<E>>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.is_terminated() {
            return Poll::Ready(None);
        }
        self.drive(task);
        let last = match self.inbox.take() {
            Some(Taken::Restart) if self.is_restartable => {
                return Poll::Ready(Some(Ok(StreamEvent::Restarted)));
            }
            // Why the new run has failed says more than that there was one.
            Some(Taken::Restart) if matches!(&self.call, Progress::Ended(it) if it.is_err()) => {
                None
            }
            Some(Taken::Restart) => Some(Err(restarted().into())),
            Some(Taken::Item(json)) => match (self.decode_item)(json.get()) {
                Ok(item) => return Poll::Ready(Some(Ok(StreamEvent::Item(item)))),
                Err(failure) => Some(Err(failure.into())),
            },
            None if matches!(self.call, Progress::UnderWay(_)) => return Poll::Pending,
            None => None,
        };
        Poll::Ready(match std::mem::replace(&mut self.call, Progress::Read) {
            Progress::Ended(result) => last.or(Some(result.map(StreamEvent::Done))),
            _ => last,
        })
    }
}

fn restarted() -> Failure {
    let message = "the stream's handler started again, as after a crash, so the items so far are not \
                   all; ask again, or make the stream restartable";
    Failure::unsure(FailureKind::Restarted, message)
}

impl<I, T, E> FusedStream for Streaming<I, T, E> {
    fn is_terminated(&self) -> bool {
        matches!(self.call, Progress::Read)
    }
}

//! Each kind of request, with the promises that its caller is given.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use sqs_rpc_client::{CallError, Failure, FailureKind, Service, StreamEvent};
use tokio::time::{sleep, timeout};

use super::service::{Book, Later, Rows, Work};
use crate::world::secs;

pub(super) const KINDS: usize = 6;
/// Longer than the way to the dead-letter queue.
pub(super) const TIMEOUT: Duration = secs(3000);

struct Caller {
    service: Service,
    book: Arc<Book>,
    id: usize,
    rng: Rng,
}

type Ended = Result<(), CallError<()>>;

/// Gives `id` if the request timed out.
pub(super) async fn request(
    service: Service,
    book: Arc<Book>,
    id: usize,
    kind: usize,
    rng: Rng,
) -> Option<usize> {
    let mut caller = Caller { service, book: book.clone(), id, rng };
    book.tell(id, format_args!("is of kind {kind}"));
    let ended = match kind {
        0 => caller.stream().await,
        1 => caller.large().await,
        2 => caller.keyed().await,
        3 => caller.job().await,
        4 => caller.dropped().await,
        _ => caller.deferred().await,
    };
    book.tell(id, format_args!("ends with {ended:?}"));
    book.require(id, ended.is_ok() || !book.is_calm(), "once faults stop, requests succeed");
    let kind = ended.err()?.failure().map(Failure::kind)?;
    let is_malformed = matches!(
        kind,
        FailureKind::InvalidRequest | FailureKind::BadRequest | FailureKind::BadReply
    );
    book.require(id, !is_malformed, "no fault makes a message malformed");
    (kind == FailureKind::TimedOut).then_some(id)
}

impl Caller {
    fn work(&mut self, is_claimed: bool) -> impl Fn() -> Work + use<> {
        let (id, takes) = (self.id, Duration::from_millis(self.rng.u64(..25_000)));
        move || Work { id, takes, is_claimed, padding: String::new() }
    }

    fn require_finished(&self, run: usize) {
        self.book.require(
            self.id,
            self.book.has_finished(self.id, run),
            "a result is that of a whole run of its request",
        );
    }

    async fn stream(&mut self) -> Ended {
        let (id, count, every) =
            (self.id, self.rng.usize(..600), Duration::from_millis(self.rng.u64(..3000)));
        let mut stream = self
            .service
            .stream(Rows { id, count, every })
            .restartable()
            .unordered()
            .metadata("id", id.to_string())
            .await?;
        let mut items = Vec::new();
        loop {
            match stream.next().await.unwrap()? {
                StreamEvent::Item(item) => items.push(item),
                StreamEvent::Done(run) => {
                    self.require_finished(run);
                    let is_whole = items.into_iter().eq((0..count).map(|number| (run, number)));
                    self.book.require(
                        id,
                        is_whole,
                        "a stream is one run's items, in order, each once",
                    );
                    return Ok(());
                }
                _ => items.clear(),
            }
            if self.rng.u16(..300) == 0 {
                sleep(secs(self.rng.u64(..90))).await;
            }
        }
    }

    async fn large(&mut self) -> Ended {
        // Most are small, since an unoptimised build takes long over a megabyte of JSON.
        let padding =
            self.id.to_string().repeat(if self.rng.u8(..20) == 0 { 1_050_000 } else { 1 });
        let work = Work { padding: padding.clone(), ..self.work(false)() };
        let (run, back) =
            self.service.call(work).unordered().metadata("id", self.id.to_string()).await?;
        self.require_finished(run);
        self.book.require(self.id, back == padding, "a body comes back whole");
        Ok(())
    }

    async fn keyed(&mut self) -> Ended {
        let (work, id) = (self.work(true), self.id.to_string());
        let calls = (0..4).map(|_| {
            self.service
                .call(work())
                .idempotency_key(&id)
                .unordered()
                .metadata("id", &id)
                .into_future()
        });
        let runs = join_all(calls)
            .await
            .into_iter()
            .map(|it| Ok(it?.0))
            .collect::<Result<Vec<_>, CallError<()>>>()?;
        runs.iter().for_each(|&run| self.require_finished(run));
        // A fault between a run and its record can repeat the run.
        let is_one = runs.iter().all(|run| *run == runs[0]);
        self.book.require(self.id, is_one || !self.book.is_calm(), "a key has one result");
        Ok(())
    }

    async fn job(&mut self) -> Ended {
        let (work, patience) = (self.work(true)(), secs(self.rng.u64(1..100)));
        let job = self
            .service
            .start(work)
            .start_within(patience)
            .unordered()
            .metadata("id", self.id.to_string())
            .await?;
        let cancels = self.rng.u8(..3) == 0 && !self.book.is_calm();
        if cancels {
            sleep(secs(self.rng.u64(..20))).await;
            self.service.cancel_job(&job).await?;
        }
        let result = self.service.attach::<Work>(&job).await;
        self.book.close(self.id);
        sleep(secs(60)).await;
        let again = self.service.attach::<Work>(&job).await;
        self.book.require(
            self.id,
            format!("{result:?}") == format!("{again:?}"),
            "a job's end never changes",
        );
        let is_cancelled = result
            .as_ref()
            .is_err_and(|it| it.failure().is_some_and(|it| it.kind() == FailureKind::Cancelled));
        self.book.require(self.id, cancels || !is_cancelled, "a job is cancelled only when asked");
        result.map(|(run, _)| self.require_finished(run))
    }

    async fn dropped(&mut self) -> Ended {
        let work = Work { takes: TIMEOUT, ..self.work(false)() };
        let _ = timeout(
            Duration::from_millis(self.rng.u64(..15_000)),
            self.service.call(work).unordered(),
        )
        .await;
        sleep(secs(900)).await;
        self.book.require(
            self.id,
            self.book.running(self.id) == 0,
            "a dropped call's handler stops",
        );
        Ok(())
    }

    async fn deferred(&mut self) -> Ended {
        let call =
            self.service.call(Later(self.id)).unordered().metadata("id", self.id.to_string());
        call.await.map(|run| self.require_finished(run))
    }
}

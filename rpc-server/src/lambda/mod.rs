//! Serves the batches that AWS Lambda has polled, in the place of intake.

mod event;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::{Duration, SystemTime};

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use lambda_runtime::LambdaEvent;
use sqs_rpc_core::ReceivedMessage;
use sqs_rpc_core::protocol::MAX_INVISIBILITY;
use sqs_rpc_core::runtime::{AfterDelete, BoxError, Payload, Receipts};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tower_service::Service;
use tracing::Instrument;

use self::event::in_order;
use crate::delivery::{Delivery, Disposal, Outcome, Run, Slot};
use crate::observe::Monitor;
use crate::pipeline::Pipeline;
use crate::server::Server;

/// Work stops this long before the function's time is up, or a tenth of that time if it is less, so
/// that what has succeeded is still reported.
const MARGIN: Duration = Duration::from_secs(1);
/// A delete or release that takes longer is not worth the billed time.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// A server's routes and layers as a function for AWS Lambda, from
/// [`build_lambda`](crate::ServerBuilder::build_lambda). Give it to `lambda_runtime::run`.
///
/// An invocation ends when SQS has accepted every reply. On a FIFO queue a group's requests run in
/// order, and those behind one that failed do not run.
#[derive(Clone, derive_more::Debug)]
#[must_use = "a function does nothing until the runtime is given it"]
#[debug("Lambda {{ queue: {:?}, .. }}", self.function.queue)]
pub struct Lambda {
    function: Arc<Function>,
    reports_items: bool,
}

struct Function {
    queue: Arc<str>,
    pipeline: Arc<Pipeline>,
    slots: Arc<Semaphore>,
    receipts: Receipts,
    monitor: Monitor,
}

/// What is to become of one message.
struct Served {
    id: String,
    receipt_handle: String,
    disposal: Disposal,
    payload: Option<Box<Payload>>,
}

impl Lambda {
    pub(crate) fn new(server: Server) -> Self {
        let (monitor, Server { queue, settings, pipeline, .. }) = (server.monitor(), server);
        let slots = Arc::new(Semaphore::new(settings.max_concurrency));
        let receipts = Receipts::new(&pipeline.executor.sqs, &queue.url);
        let function = Function { queue: queue.url, pipeline, slots, receipts, monitor };
        Self { function: Arc::new(function), reports_items: false }
    }

    /// Declares that the event source mapping has `ReportBatchItemFailures`, so that an invocation
    /// succeeds and names the requests that must come again.
    ///
    /// **Without that setting, Lambda ignores the names and deletes those requests.** So by default
    /// the function deletes the others itself, and fails the invocation.
    pub fn report_batch_item_failures(self) -> Self {
        Self { reports_items: true, ..self }
    }

    async fn invoke(self, event: LambdaEvent<SqsEvent>) -> Result<SqsBatchResponse, BoxError> {
        let Function { queue, receipts, .. } = &*self.function;
        let left = event.context.deadline().duration_since(SystemTime::now());
        let (now, left) = (Instant::now(), left.unwrap_or_default().min(MAX_INVISIBILITY));
        let (end, margin) = (now + left, MARGIN.min(left / 10));
        let serve = |run| self.function.clone().serve(run, now, end - margin).in_current_span();
        let runs: JoinSet<_> = in_order(event.payload, queue)?.into_iter().map(serve).collect();
        let items: Vec<Served> = runs.join_all().await.into_iter().flatten().collect();

        let failed = items.iter().filter(|item| item.disposal != Disposal::Delete).count();
        let (count, must_fail) = (items.len(), failed > 0 && !self.reports_items);
        let mut response = SqsBatchResponse::default();
        for Served { id, receipt_handle, disposal, payload } in items {
            match disposal {
                // A payload goes only once we have seen SQS confirm the delete.
                Disposal::Delete if must_fail || payload.is_some() => {
                    receipts.delete(queue, receipt_handle, AfterDelete { payload, tell: None })
                }
                Disposal::Delete => {}
                Disposal::Leave => response.add_failure(id),
                // Left alone, it would wait out the queue's visibility timeout, often minutes.
                Disposal::Release(delay) => {
                    receipts.release(queue, receipt_handle, delay, None);
                    response.add_failure(id);
                }
            }
        }
        // Lambda freezes the process once it has our answer.
        let flush_by = (Instant::now() + FLUSH_TIMEOUT).min(end - margin / 4);
        let _ = timeout_at(flush_by, receipts.flush()).await;
        if let Some(store) = self.function.pipeline.executor.store() {
            let _ = timeout_at(flush_by, store.flush()).await;
        }
        match must_fail {
            true => Err(format!("{failed} of {count} requests must be delivered again").into()),
            false => Ok(response),
        }
    }
}

impl Function {
    /// Serves `run` in order, up to the first message that must come again.
    async fn serve(
        self: Arc<Self>,
        run: Vec<ReceivedMessage>,
        arrived: Instant,
        cutoff: Instant,
    ) -> Vec<Served> {
        let now = self.pipeline.executor.sqs.transport().now();
        let (mut items, mut disposal) = (Vec::new(), Disposal::Delete);
        for mut message in run {
            let (id, receipt_handle) = (message.message_id.clone(), message.receipt_handle.clone());
            let (mut outcome, mut payload) = (Outcome::Interrupted, None);
            if disposal == Disposal::Delete {
                // Lambda can keep a message for minutes after its first receive.
                message.first_received_at = message.first_received_at.max(now);
                let (delivery, run) = (Delivery::new(message, arrived, || now), Arc::default());
                (outcome, disposal) = self.serve_one(&delivery, &run, cutoff).await;
                payload = self.pipeline.executor.spent_payload(&delivery, &run, outcome);
            }
            self.monitor.record(outcome);
            items.push(Served { id, receipt_handle, disposal, payload });
        }
        items
    }

    /// Lambda requires a visibility timeout of at least the function's own, so nothing is renewed.
    async fn serve_one(
        &self,
        delivery: &Delivery,
        run: &Arc<Run>,
        cutoff: Instant,
    ) -> (Outcome, Disposal) {
        let serving = async {
            let mut slot = Slot::new(self.slots.clone().acquire_owned().await.ok()?);
            (Instant::now() < cutoff).then_some(())?;
            Some(self.pipeline.serve(delivery, run, &mut slot).await)
        };
        timeout_at(cutoff, serving).await.ok().flatten().unwrap_or_else(|| {
            let message_id = &delivery.message.message_id;
            tracing::warn!(message_id, "a request was cut off, as the function's time is up");
            // A thread runs on, so nobody should start on its request any sooner.
            let release = Disposal::Release(Duration::ZERO);
            (Outcome::Interrupted, if run.has_thread.get() { Disposal::Leave } else { release })
        })
    }
}

impl Service<LambdaEvent<SqsEvent>> for Lambda {
    type Response = SqsBatchResponse;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<SqsBatchResponse, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, event: LambdaEvent<SqsEvent>) -> Self::Future {
        Box::pin(self.clone().invoke(event))
    }
}

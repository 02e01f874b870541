//! What surrounds every action: where the request came from, counting, and injected faults.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::backend::Backend;
use crate::error::{Code, Error, Result};
use crate::faults::Quota;
use crate::model::access::{Caller, Channel};
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::name::QueueName;
use crate::model::receipt::QueueId;
use crate::node::Node;

pub(crate) trait Action: DeserializeOwned + Send {
    const NAME: ActionName;
    /// `()` for an action with no result.
    type Output: Serialize + Send;

    fn run(self, context: &Context<'_>) -> impl Future<Output = Result<Self::Output>> + Send;

    /// For sizing the response.
    fn bytes_of_bodies(_: &Self::Output) -> usize {
        0
    }
}

/// One request's view of the broker.
pub(crate) struct Context<'a> {
    pub(crate) node: &'a Arc<Node>,
    pub(crate) caller: &'a Caller,
    pub(crate) channel: Channel,
    /// Whether to take what only ElasticMQ would. The console never does.
    pub(crate) is_lenient: bool,
    /// The scheme and host with which queue URLs start.
    pub(crate) origin: &'a str,
    /// The request's `X-Amzn-Trace-Id` header.
    pub(crate) trace_header: Option<&'a str>,
    /// Ends long polls early, when the listener closes.
    pub(crate) closing: Option<&'a CancellationToken>,
    /// False for a `Transport`, whose results have no place for them.
    pub(crate) shows_digests: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn in_process(node: &'a Arc<Node>, caller: &'a Caller) -> Self {
        Self {
            node,
            caller,
            channel: Channel::IN_PROCESS,
            is_lenient: node.is_lenient,
            origin: node.default_origin(),
            trace_header: None,
            closing: None,
            shows_digests: true,
        }
    }

    pub(crate) async fn perform<A: Action>(&self, request: A) -> Result<A::Output> {
        let Node { faults, stats, .. } = &**self.node;
        // With no socket to wait on, a caller's loop would otherwise never let other tasks run.
        tokio::task::coop::consume_budget().await;
        stats.count_request(A::NAME);

        let each_way = faults.latency() / 2;
        lag(each_way).await;
        let result = if faults.strikes(|it| it.throttling) {
            Err(Error::throttled())
        } else if faults.strikes(|it| it.server_errors) {
            Err(Error::injected())
        } else {
            self.run_durably(request).await
        };
        lag(each_way).await;
        if faults.strikes(|it| it.lost_responses) {
            return Err(Code::ResponseLost.error("The connection closed before the response."));
        }
        result.map_err(|error| if faults.hides_hints() { error.without_hint() } else { error })
    }

    async fn run_durably<A: Action>(&self, request: A) -> Result<A::Output> {
        if A::NAME.can_answer_at_length() {
            self.node.buffers.check_not_full()?;
        }
        self.backend().ready().await?;
        let result = request.run(self).await;
        // A receive does not wait: losing its record only repeats a delivery.
        if A::NAME != ActionName::ReceiveMessage {
            self.backend().sync().await?;
        }
        result
    }

    pub(super) fn backend(&self) -> &'a dyn Backend {
        &*self.node.backend
    }

    pub(super) fn url(&self, queue: &QueueName) -> String {
        self.node.account.url(self.origin, queue)
    }

    /// Refuses a request that is past its quota, if that fault is on.
    pub(super) fn check_rate(&self, quota: Quota) -> Result<()> {
        if self.node.faults.exceeds(quota) { Err(Error::throttled()) } else { Ok(()) }
    }

    /// The same for the quotas that only a FIFO queue outside high-throughput mode has.
    pub(super) fn check_fifo_rate(
        &self,
        queue: &Definition,
        quota: fn(QueueId) -> Quota,
    ) -> Result<()> {
        let has_quota = queue.name.is_fifo() && !queue.settings.throughput_per_group;
        if has_quota { self.check_rate(quota(queue.id)) } else { Ok(()) }
    }
}

async fn lag(span: Duration) {
    if !span.is_zero() {
        tokio::time::sleep(span).await;
    }
}

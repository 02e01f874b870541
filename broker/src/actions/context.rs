//! What surrounds every action: where the request came from, counting, and injected faults.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::backend::Backend;
use crate::error::{Code, Error, Result, required};
use crate::faults::Quota;
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::name::QueueName;
use crate::model::receipt::QueueId;
use crate::model::settings::Changes;
use crate::model::tags::Tags;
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
    pub(crate) fn in_process(node: &'a Arc<Node>) -> Self {
        let origin = node.default_origin();
        Self { node, origin, trace_header: None, closing: None, shows_digests: true }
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

    pub(super) fn name_in<'u>(&self, url: Option<&'u str>) -> Result<&'u str> {
        self.node.account.name_in_url(required(url, "QueueUrl")?, self.origin)
    }

    /// The queue that a `QueueUrl` names.
    pub(super) async fn queue(&self, url: Option<&str>) -> Result<Arc<Definition>> {
        self.find(self.name_in(url)?).await?.ok_or_else(Error::no_such_queue)
    }

    /// The queue with this name, for the actions that `--auto-create` covers.
    pub(super) async fn find_or_auto_create(&self, name: &str) -> Result<Arc<Definition>> {
        if let Some(queue) = self.find(name).await? {
            return Ok(queue);
        }
        let name = QueueName::parse(name).filter(|_| self.node.auto_create);
        let name = name.ok_or_else(Error::no_such_queue)?;
        match self.backend().create(name, &Changes::default(), Tags::new()).await {
            Err(error) if error.code == Code::QueueDeletedRecently => Err(Error::no_such_queue()),
            created => created,
        }
    }

    async fn find(&self, name: &str) -> Result<Option<Arc<Definition>>> {
        let faults = &self.node.faults;
        if faults.strikes(|it| it.denials) {
            return Err(Code::MissingOrDenied
                .error("The specified queue does not exist or you do not have access to it."));
        }
        Ok(self.backend().find(name).await?.filter(|queue| !faults.hides(&queue.name)))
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

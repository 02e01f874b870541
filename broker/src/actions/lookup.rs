//! Finding the queue that a request names. No action gets one without its right being checked.

use std::sync::Arc;

use super::context::Context;
use crate::error::{Code, Error, Result, required};
use crate::model::access::{Request, Tagging, judge};
use crate::model::account::{is_number, read_url};
use crate::model::action::ActionName;
use crate::model::definition::Definition;
use crate::model::name::QueueName;
use crate::model::policy::Policy;
use crate::model::settings::Changes;
use crate::model::tags::Tags;

/// A queue as a request names it. It need not exist, or even be well-formed.
#[derive(Clone, Copy)]
pub(super) struct Named<'a> {
    pub(super) owner: &'a str,
    pub(super) name: &'a str,
}

/// What a request is to be allowed.
#[derive(Clone, Copy)]
pub(super) struct Need<'a>(pub(super) ActionName, pub(super) Tagging<'a>);

impl From<ActionName> for Need<'_> {
    fn from(action: ActionName) -> Self {
        Self(action, Tagging::Nothing)
    }
}

impl<'a> Context<'a> {
    /// With no owner, the queue is in the caller's account.
    pub(super) fn named(&self, owner: Option<&'a str>, name: &'a str) -> Named<'a> {
        let is_any = |id| self.is_lenient && is_number(id) && !self.node.account.knows(id);
        Named { owner: owner.filter(|id| !is_any(id)).unwrap_or(self.caller.account()), name }
    }

    pub(super) fn named_by(&self, url: Option<&'a str>) -> Result<Named<'a>> {
        read_url(required(url, "QueueUrl")?).map(|(owner, name)| self.named(owner, name))
    }

    pub(super) fn name_of(&self, named: Named<'_>) -> Option<QueueName> {
        self.node.account.queue(named.owner, named.name)
    }

    /// The queue that a `QueueUrl` names.
    pub(super) async fn queue(
        &self,
        url: Option<&str>,
        need: impl Into<Need<'_>>,
    ) -> Result<Arc<Definition>> {
        let queue = self.find(self.named_by(url)?).await?.ok_or_else(Error::no_such_queue)?;
        self.allow(need, &queue).map(|()| queue)
    }

    /// The same, for the actions that `--auto-create` covers.
    pub(super) async fn find_or_auto_create(
        &self,
        named: Named<'_>,
        action: ActionName,
    ) -> Result<Arc<Definition>> {
        let queue = match self.find(named).await? {
            Some(queue) => queue,
            None => Box::pin(self.auto_create(named, action)).await?,
        };
        self.allow(action, &queue).map(|()| queue)
    }

    async fn auto_create(&self, named: Named<'_>, action: ActionName) -> Result<Arc<Definition>> {
        let is_wanted = self.node.auto_create && named.owner == self.caller.account();
        let name = self.name_of(named).filter(|_| is_wanted).ok_or_else(Error::no_such_queue)?;
        self.allow_by_identity(action, name.bare())?;
        self.allow_by_identity(ActionName::CreateQueue, name.bare())?;
        match self.backend().create(name, &Changes::default(), Tags::new()).await {
            Err(error) if error.code == Code::QueueDeletedRecently => Err(Error::no_such_queue()),
            created => created,
        }
    }

    async fn find(&self, named: Named<'_>) -> Result<Option<Arc<Definition>>> {
        let (account, faults) = (&self.node.account, &self.node.faults);
        if faults.strikes(|it| it.denials) {
            return Err(Error::missing_or_denied());
        }
        let found = match self.name_of(named) {
            Some(name) => self.backend().find(&name).await?,
            None => None,
        };
        match found {
            None if !account.knows(named.owner) => Err(account.unknown(named.owner, self.origin)),
            found => Ok(found.filter(|queue| !faults.hides(&queue.name))),
        }
    }

    pub(super) fn allow<'t>(&self, need: impl Into<Need<'t>>, queue: &Definition) -> Result<()> {
        let arn = || self.node.account.arn(&queue.name);
        self.judge(need.into(), arn, queue.settings.policy.as_ref(), Some(&queue.tags))
    }

    /// For a queue that is yet to be made in the caller's account, or with no name for a listing.
    pub(super) fn allow_by_identity<'t>(
        &self,
        need: impl Into<Need<'t>>,
        name: &str,
    ) -> Result<()> {
        let need = need.into();
        let tags = if let Tagging::Add(tags) = need.1 { Some(tags) } else { None };
        self.judge(need, || self.node.account.arn_of(self.caller.account(), name), None, tags)
    }

    fn judge(
        &self,
        Need(action, tagging): Need<'_>,
        arn: impl FnOnce() -> String,
        policy: Option<&Policy>,
        queue_tags: Option<&Tags>,
    ) -> Result<()> {
        let Some(principal) = self.caller.principal() else { return Ok(()) };
        judge(&Request {
            principal,
            right: action.right(),
            arn: &arn(),
            queue_policy: policy.map(Policy::rules),
            queue_tags,
            tagging,
            channel: self.channel,
            now: self.node.clock.timestamp(),
        })
    }
}

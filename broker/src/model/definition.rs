//! A queue's identity, settings and tags.

use std::time::Duration;

use crate::error::{Code, Result};
use crate::model::account::Account;
use crate::model::name::QueueName;
use crate::model::quota::COOLDOWN;
use crate::model::receipt::QueueId;
use crate::model::settings::{Changes, Settings};
use crate::model::tags::Tags;
use crate::model::time::Timestamp;

/// How long a changed deduplication scope takes to reach sends, as on AWS.
const SCOPE_PROPAGATION: Duration = Duration::from_secs(60);

/// All of a queue but its messages.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Definition {
    pub(crate) id: QueueId,
    pub(crate) name: QueueName,
    pub(crate) settings: Settings,
    pub(crate) tags: Tags,
    pub(crate) created_at: Timestamp,
    pub(crate) modified_at: Timestamp,
    pub(crate) purged_at: Option<Timestamp>,
    /// Until this time, sends obey the deduplication scope that the settings do not show.
    pub(crate) other_scope_until: Timestamp,
}

impl Definition {
    pub(crate) fn new(
        id: QueueId,
        name: QueueName,
        settings: Settings,
        tags: Tags,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            name,
            settings,
            tags,
            created_at: now,
            modified_at: now,
            purged_at: None,
            other_scope_until: Timestamp::default(),
        }
    }

    pub(crate) fn set_settings(&mut self, settings: Settings, now: Timestamp) {
        if settings.deduplicates_by_group != self.settings.deduplicates_by_group {
            let changed_back = now < self.other_scope_until;
            self.other_scope_until = if changed_back { now } else { now + SCOPE_PROPAGATION };
        }
        self.settings = settings;
        self.modified_at = now;
    }

    pub(crate) fn deduplicates_by_group(&self, now: Timestamp) -> bool {
        self.settings.deduplicates_by_group != (now < self.other_scope_until)
    }

    pub(crate) fn takes_dead_letters_of(&self, source: &QueueName, account: &Account) -> bool {
        self.settings
            .redrive_allow
            .as_ref()
            .is_none_or(|policy| policy.allows(&account.arn(source)))
    }

    /// Refuses a `CreateQueue` that asks for anything else than this queue has.
    pub(crate) fn check_same(&self, attributes: &Changes, tags: &Tags) -> Result<()> {
        let difference = match self.settings.first_difference(attributes) {
            Some(name) => format!("a different value for attribute {name}"),
            None if !tags.is_empty() && *tags != self.tags => {
                "a different value for tags ".to_owned()
            }
            None => return Ok(()),
        };
        Err(Code::QueueNameExists
            .error(format!("A queue already exists with the same name and {difference}")))
    }

    /// Refuses a purge that follows another too soon.
    pub(crate) fn check_purge_cooldown(&self, now: Timestamp) -> Result<()> {
        if self.purged_at.is_some_and(|at| now < at + COOLDOWN) {
            return Err(Code::PurgeQueueInProgress.error(format!(
                "Only one PurgeQueue operation on {} is allowed every 60 seconds.",
                self.name
            )));
        }
        Ok(())
    }
}

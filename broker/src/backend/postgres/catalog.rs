//! Making, changing, listing and looking at queues.

use std::sync::Arc;
use std::time::Duration;

use sqs_rpc_core::postgres::{Connection, begin};

use super::code::Parameters;
use super::database::{Database, column, only};
use super::rows::{self, MessageRow, SettingsRow, id_of};
use crate::backend::Edit;
use crate::error::{Error, Result};
use crate::model::counts::{Counts, Summary};
use crate::model::definition::Definition;
use crate::model::message::Message;
use crate::model::name::QueueName;
use crate::model::quota::COOLDOWN;
use crate::model::receipt::Key;

const SUMMARIES_AT_ONCE: usize = 5000;

fn limit(most: usize) -> i64 {
    most.try_into().unwrap_or(i64::MAX)
}

impl Database {
    /// Says whether it did, as opposed to finding the name taken.
    pub(super) async fn create(&self, queue: &Definition) -> Result<bool> {
        let (most, cooldowns) = (self.options.limits.max_queues, self.options.cooldowns);
        let parameters: Parameters<'_> =
            &[&SettingsRow::of(queue), &self.time(), &limit(most), &cooldowns];
        match &*self.value::<String>("create_queue", parameters).await? {
            "full" => Err(Error::too_many_queues(most)),
            "cooling down" => Err(Error::deleted_recently()),
            verdict => Ok(verdict == "created"),
        }
    }

    pub(super) async fn redefine(
        &self,
        queue: &Definition,
        edit: Edit<'_>,
        is_purged: bool,
    ) -> Result<()> {
        let change = async |connection: &mut Connection| {
            let transaction = begin(connection).await?;
            let (id, time) = (id_of(queue.id), self.time());
            let lock: Parameters<'_> = &[&id, &time];
            let Some(row) =
                self.code.call_within(transaction.client(), "lock_definition", lock).await?.pop()
            else {
                return Ok(Err(Error::no_such_queue()));
            };
            let (stored, now): (Option<&[u8]>, _) = (row.try_get(0)?, rows::time(row.try_get(1)?));
            let edited = stored.ok_or_else(Error::no_such_queue).and_then(rows::definition);
            let edited = match edited.and_then(|mut queue| edit(&mut queue, now).map(|()| queue)) {
                Ok(edited) => SettingsRow::of(&edited),
                Err(refusal) => return transaction.rollback().await.map(|()| Err(refusal)),
            };
            let define: Parameters<'_> = &[&edited, &self.time(), &is_purged];
            self.code.call_within(transaction.client(), "define", define).await?;
            transaction.commit().await.map(Ok)
        };
        self.session().await?.run(change).await?
    }

    pub(super) async fn delete(&self, queue: &Definition) -> Result<()> {
        let cooldown = if self.options.cooldowns { rows::span(COOLDOWN) } else { 0 };
        let parameters: Parameters<'_> = &[&id_of(queue.id), &self.time(), &cooldown];
        let was_there: bool = self.value("delete_queue", parameters).await?;
        was_there.then_some(()).ok_or_else(Error::no_such_queue)
    }

    /// `function` takes `by`, the name to start after, and the most to give.
    pub(super) async fn names(
        &self,
        function: &str,
        by: &str,
        after: &str,
        most: usize,
    ) -> Result<Vec<QueueName>> {
        // No name has any other character, and the database's encoding may not have it either.
        if !by.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_graphic()) {
            return Ok(Vec::new());
        }
        let names: Vec<String> = self.value(function, &[&by, &after, &limit(most)]).await?;
        Ok(names.into_iter().map(|name| QueueName::stored(Arc::from(name))).collect())
    }

    /// Up to `most` queues, from this name on.
    pub(super) async fn summaries(&self, from: &str, most: usize) -> Result<Vec<Summary>> {
        let found = self.call("summaries", &[&from, &limit(most), &self.time()]).await?;
        let summary = |row| {
            let count = |place| column(row, place).map(rows::count);
            Ok(Summary {
                name: QueueName::stored(column::<String>(row, 0)?.into()),
                counts: Counts { visible: count(1)?, in_flight: count(2)?, delayed: count(3)? },
                oldest_age: column::<Option<i64>>(row, 4)?
                    .map(|age| Duration::from_millis(age.try_into().unwrap_or(0))),
                dead_letter_queue: column::<Option<String>>(row, 5)?
                    .map(|name| QueueName::stored(name.into())),
            })
        };
        found.iter().map(summary).collect()
    }

    pub(super) async fn all_summaries(&self) -> Result<Vec<Summary>> {
        let mut all: Vec<Summary> = Vec::new();
        loop {
            // A space comes before every character of a name.
            let from = all.last().map(|last| format!("{} ", last.name.key())).unwrap_or_default();
            let page = self.summaries(&from, SUMMARIES_AT_ONCE).await?;
            let is_last = page.len() < SUMMARIES_AT_ONCE;
            all.extend(page);
            if is_last {
                return Ok(all);
            }
        }
    }

    /// The messages, and the key that the next one will get.
    pub(super) async fn peek(
        &self,
        queue: &Definition,
        from: Key,
        most: usize,
    ) -> Result<(Vec<(Key, Message)>, Key)> {
        let parameters: Parameters<'_> =
            &[&id_of(queue.id), &i64::try_from(from).unwrap_or(i64::MAX), &limit(most)];
        let found = self.call("peek", parameters).await?;
        let row = only(&found)?;
        let next_key = column::<Option<i64>>(row, 1)?.ok_or_else(Error::no_such_queue)?;
        let messages = self.rows_in("message", row, 0)?.into_iter().map(MessageRow::into_message);
        Ok((messages.collect::<Result<_>>()?, next_key.cast_unsigned()))
    }
}

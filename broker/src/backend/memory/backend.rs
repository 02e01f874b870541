//! The memory backend's parts, put together as a [`Backend`].

use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use uuid::Uuid;

use super::catalog::Catalog;
use super::holes::Holes;
use super::journal::Journal;
use super::long_poll;
use super::queue::Queue;
use super::resources::Resources;
#[cfg(feature = "storage")]
use super::store::{StorageError, StorageWatch, Store};
use super::timer::Timer;
use super::transfers::Transfers;
use crate::backend::{Backend, Edit, Options, Peek, Usage, Wait};
use crate::error::Result;
use crate::limits::Budget;
use crate::model::counts::{Counts, Summary};
use crate::model::definition::Definition;
use crate::model::message::{Accepted, Content, Delivery, Placement};
use crate::model::move_task::{MoveTask, TaskStatus};
use crate::model::name::QueueName;
use crate::model::receipt::{Key, Receipt, ReceiptError, Settlement};
use crate::model::receive::{ReceiveError, ReceiveRequest};
use crate::model::settings::Changes;
use crate::model::tags::Tags;

#[derive(Debug)]
pub(crate) struct MemoryBackend {
    resources: Arc<Resources>,
    catalog: Arc<Catalog>,
    transfers: Arc<Transfers>,
    timer: Timer,
    #[cfg(feature = "storage")]
    store: Option<Store>,
}

impl MemoryBackend {
    /// Queue and message ids are drawn from `ids`.
    pub(crate) fn new(options: Options, ids: Rng) -> Self {
        Self::assemble(options, ids, None)
    }

    /// Reads a data folder, and writes every change to it from now on.
    #[cfg(feature = "storage")]
    pub(crate) fn open(
        options: Options,
        folder: &std::path::Path,
    ) -> Result<(Self, StorageWatch), StorageError> {
        let (store, stored) = Store::open_for(&options.account, folder, options.clock.timestamp())?;
        let watch = store.watch.clone();
        // A seed would make the ids of stored queues and messages again after a restart.
        let mut backend = Self::assemble(options, Rng::new(), Some(watch.journal.clone()));
        backend.catalog.restore(stored.queues, stored.cooldowns);
        backend.store = Some(store);
        Ok((backend, watch))
    }

    fn assemble(options: Options, ids: Rng, journal: Option<Arc<Journal>>) -> Self {
        let resources = Arc::new(Resources {
            clock: options.clock.clone(),
            memory: Budget::new("max-stored-bytes", options.limits.max_stored_bytes),
            holes: Holes::default(),
            journal,
        });
        let catalog = Arc::new(Catalog::new(options, resources.clone(), ids));
        let transfers = Arc::new(Transfers::new(catalog.clone(), resources.clone()));
        Self {
            timer: Timer::new(resources.clone(), catalog.clone(), transfers.clone()),
            resources,
            catalog,
            transfers,
            #[cfg(feature = "storage")]
            store: None,
        }
    }
}

#[async_trait]
impl Backend for MemoryBackend {
    async fn ready(&self) -> Result<()> {
        self.timer.start();
        self.timer.catch_up();
        let Some(journal) = &self.resources.journal else { return Ok(()) };
        journal.keep_up().await
    }

    async fn sync(&self) -> Result<()> {
        let Some(journal) = &self.resources.journal else { return Ok(()) };
        journal.flush().await
    }

    fn usage(&self) -> Usage {
        let Resources { memory, journal, .. } = &*self.resources;
        let commits = journal.as_deref().map(Journal::commits);
        Usage { stored_bytes: memory.used(), commits, is_synchronous: None }
    }

    async fn find(&self, name: &QueueName) -> Result<Option<Arc<Definition>>> {
        Ok(self.catalog.find(name).and_then(|live| live.definition()))
    }

    async fn create(
        &self,
        name: QueueName,
        attributes: &Changes,
        tags: Tags,
    ) -> Result<Arc<Definition>> {
        self.catalog.create(name, attributes, tags)
    }

    async fn list(&self, prefix: &str, after: &str, most: usize) -> Result<Vec<QueueName>> {
        Ok(self.catalog.list(prefix, after, most).iter().map(|live| live.name.clone()).collect())
    }

    async fn list_sources(
        &self,
        target: &QueueName,
        after: &str,
        most: usize,
    ) -> Result<Vec<QueueName>> {
        let queues = self.catalog.list("", after, usize::MAX).into_iter();
        let sources = queues.filter_map(|live| live.definition()).filter(|queue| {
            queue.settings.redrive.as_ref().is_some_and(|policy| policy.target == *target)
        });
        Ok(sources.take(most).map(|queue| queue.name.clone()).collect())
    }

    async fn redefine(&self, queue: &Definition, edit: Edit<'_>) -> Result<()> {
        let live = self.catalog.get(queue)?;
        let redefine = |queue: &mut Queue, now| {
            let mut definition = Definition::clone(queue.definition());
            edit(&mut definition, now)?;
            if let growth @ 1.. =
                definition.footprint().saturating_sub(queue.definition().footprint())
            {
                self.resources.check_room(growth)?;
            }
            queue.redefine(definition, now);
            Ok(())
        };
        live.when_current(redefine).await??;
        // What the change means for the messages is part of what the answer vouches for.
        let _done_or_deleted = live.when_current(|_, _| ()).await;
        Ok(())
    }

    async fn delete(&self, queue: &Definition) -> Result<()> {
        let deleted = self.catalog.delete(&self.catalog.get(queue)?)?;
        let bytes = deleted.footprint();
        self.resources.discard(deleted, bytes).await;
        Ok(())
    }

    async fn purge(&self, queue: &Definition) -> Result<()> {
        let (bytes, held) = self.catalog.get(queue)?.with(|queue, now| -> Result<_> {
            if self.catalog.options.cooldowns {
                queue.definition().check_purge_cooldown(now)?;
            }
            Ok((queue.footprint(), queue.purge(now)))
        })??;
        self.resources.discard(held, bytes).await;
        Ok(())
    }

    async fn send(
        &self,
        queue: &Definition,
        messages: Vec<(Content, Placement)>,
    ) -> Result<Vec<Accepted>> {
        let live = self.catalog.get(queue)?;
        let bytes = messages.iter().map(|(content, _)| content.footprint()).sum();
        self.catalog.make_room(bytes).await?;
        let send_all = |queue: &mut Queue, now| {
            let send = |(content, placement)| queue.send(content, placement, now);
            messages.into_iter().map(send).collect()
        };
        let accepted = live.when_current(send_all).await?;
        live.let_woken_poll_answer().await;
        Ok(accepted)
    }

    async fn receive(
        &self,
        queue: &Definition,
        request: &ReceiveRequest,
        wait: Wait<'_>,
    ) -> Result<Result<Vec<Delivery>, ReceiveError>> {
        let live = self.catalog.get(queue)?;
        long_poll::receive(&live, request, wait, &self.transfers, &self.resources.clock).await
    }

    async fn settle(
        &self,
        queue: &Definition,
        receipts: &[(Receipt, Settlement)],
    ) -> Result<Vec<Result<(), ReceiptError>>> {
        let settle_all = |queue: &mut Queue, now| {
            receipts.iter().map(|&(receipt, how)| queue.settle(receipt, how, now)).collect()
        };
        self.catalog.get(queue)?.when_current(settle_all).await
    }

    async fn count(&self, queue: &Definition) -> Result<Counts> {
        self.catalog.get(queue)?.when_current(|queue, _| queue.counts()).await
    }

    async fn count_all(&self) -> Result<Vec<Summary>> {
        let queues = self.catalog.list("", "", usize::MAX).into_iter();
        Ok(queues.filter_map(|live| live.with(|queue, now| queue.summary(now)).ok()).collect())
    }

    async fn peek(&self, queue: &Definition, from: Key, most: usize) -> Result<Peek> {
        self.catalog.get(queue)?.with(|queue, now| Peek {
            summary: queue.summary(now),
            latest_task: queue.move_tasks().first().cloned(),
            next_key: queue.next_key(),
            messages: queue.peek(from).take(most).map(|(key, it)| (key, it.clone())).collect(),
        })
    }

    async fn take_out(
        &self,
        queue: &Definition,
        message: Accepted,
        destination: Option<&Definition>,
    ) -> Result<bool> {
        let destination = destination.map(|queue| self.catalog.get(queue)).transpose()?;
        self.transfers.take_out(&self.catalog.get(queue)?, message, destination.as_ref())
    }

    async fn start_move_task(
        &self,
        source: &Definition,
        destination: Option<QueueName>,
        per_second: Option<u32>,
    ) -> Result<Option<Uuid>> {
        let source = self.catalog.get(source)?;
        source.when_current(|_, _| ()).await?;
        self.transfers
            .with_tasks(&source, |queue, now| queue.start_move_task(destination, per_second, now))
    }

    async fn move_tasks(&self, source: &Definition) -> Result<Vec<MoveTask>> {
        self.transfers
            .with_tasks(&self.catalog.get(source)?, |queue, _| queue.move_tasks().to_vec())
    }

    async fn cancel_move_task(&self, source: &Definition, id: &str) -> Result<Option<MoveTask>> {
        self.transfers.with_tasks(&self.catalog.get(source)?, |queue, _| {
            let task = queue.move_tasks().iter().find(|task| task.id.to_string() == id)?.clone();
            if task.status == TaskStatus::Running {
                queue.end_move_task(TaskStatus::Cancelled);
            }
            Some(task)
        })
    }
}

//! The PostgreSQL backend's parts, put together as a [`Backend`].

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use sqs_rpc_core::postgres::{Connector, DatabaseError};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::chores::Chores;
use super::code::Parameters;
use super::database::Database;
use super::listener::Listener;
use super::lookups::Lookups;
use super::rows::id_of;
use super::schema;
use super::steps::Desks;
use super::watcher::Watcher;
use crate::backend::{Backend, Edit, Options, Peek, Usage, Wait};
use crate::error::{Error, Result};
use crate::model::counts::{Counts, Summary};
use crate::model::definition::Definition;
use crate::model::message::{Accepted, Content, Delivery, Placement};
use crate::model::move_task::MoveTask;
use crate::model::name::QueueName;
use crate::model::receipt::{Key, QueueId, Receipt, ReceiptError, Settlement};
use crate::model::receive::{ReceiveError, ReceiveRequest};
use crate::model::settings::{Changes, Settings};
use crate::model::tags::Tags;

#[derive(Debug)]
pub(crate) struct PostgresBackend {
    database: Arc<Database>,
    lookups: Arc<Lookups>,
    desks: Arc<Desks>,
    chores: Arc<Chores>,
    _tasks: JoinSet<std::convert::Infallible>,
}

impl PostgresBackend {
    pub(crate) async fn connect(
        options: Options,
        url: &str,
        listen_url: Option<&str>,
    ) -> Result<Self, DatabaseError> {
        let (connector, listener) =
            (Connector::new(url, "sqs-broker")?, Listener::new(listen_url)?);
        let mut connection = connector.listen(listener.ear()).await?;
        let code = schema::prepare(&mut connection).await?;
        let database = Arc::new(Database::new(connector, code, options)?);
        let (lookups, desks) = (Arc::<Lookups>::default(), Arc::new(Desks::new(database.clone())));
        let chores = Arc::new(Chores::new(database.clone()));
        listener.wake(&desks);
        let watcher = Watcher { database: database.clone(), desks: desks.clone() };
        watcher.adopt(connection).await?;
        let mut tasks = JoinSet::from_iter([watcher.run(listener)]);
        let parts = (lookups.clone(), database.clone());
        tasks.spawn(async move { parts.0.serve(&parts.1).await });
        let parts = (chores.clone(), desks.clone());
        tasks.spawn(async move {
            tokio::select! {
                biased;
                never = parts.0.run_moves() => never,
                never = parts.0.run_tidying(&parts.1) => never,
            }
        });
        let account = &database.options.account;
        let clashing = QueueName::key_of(Some(&account.id), "");
        if !database
            .names("list_queues", &clashing, "", 1)
            .await
            .map_err(DatabaseError::new)?
            .is_empty()
        {
            return Err(DatabaseError::new(account.clash()));
        }
        Ok(Self { database, lookups, desks, chores, _tasks: tasks })
    }
}

#[async_trait]
impl Backend for PostgresBackend {
    async fn ready(&self) -> Result<()> {
        self.database.check_up()?;
        self.chores.catch_up().await
    }

    /// Every operation ends only after its commit.
    async fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn usage(&self) -> Usage {
        Usage {
            stored_bytes: 0,
            commits: None,
            is_synchronous: Some(self.database.is_synchronous.load(Ordering::Relaxed)),
        }
    }

    async fn find(&self, name: &QueueName) -> Result<Option<Arc<Definition>>> {
        let _place = self.database.admit()?;
        self.lookups.find(name.clone()).await
    }

    async fn create(
        &self,
        name: QueueName,
        attributes: &Changes,
        tags: Tags,
    ) -> Result<Arc<Definition>> {
        loop {
            if let Some(existing) = self.find(&name).await? {
                return existing.check_same(attributes, &tags).map(|()| existing);
            }
            let (id, now) = (
                QueueId::new(&name, Uuid::new_v4().as_u64_pair().1),
                self.database.options.clock.timestamp(),
            );
            let queue = Definition::new(
                id,
                name.clone(),
                Settings::default().with(attributes)?,
                tags.clone(),
                now,
            );
            if self.database.create(&queue).await? {
                return Ok(Arc::new(queue));
            }
        }
    }

    async fn list(&self, prefix: &str, after: &str, most: usize) -> Result<Vec<QueueName>> {
        self.database.names("list_queues", prefix, after, most).await
    }

    async fn list_sources(
        &self,
        target: &QueueName,
        after: &str,
        most: usize,
    ) -> Result<Vec<QueueName>> {
        self.database.names("list_sources", target.key(), after, most).await
    }

    async fn redefine(&self, queue: &Definition, edit: Edit<'_>) -> Result<()> {
        // A count waits until all that has expired is gone, so a longer retention revives nothing.
        self.desks.count(queue.id).await?;
        self.database.redefine(queue, edit, false).await.inspect(|()| self.desks.catch_up(queue.id))
    }

    async fn delete(&self, queue: &Definition) -> Result<()> {
        self.database.delete(queue).await.inspect(|()| self.desks.wake(queue.id))
    }

    async fn purge(&self, queue: &Definition) -> Result<()> {
        let mark = |queue: &mut Definition, now| {
            if self.database.options.cooldowns {
                queue.check_purge_cooldown(now)?;
            }
            queue.purged_at = Some(now);
            Ok(())
        };
        self.database.redefine(queue, Box::new(mark), true).await
    }

    async fn send(
        &self,
        queue: &Definition,
        messages: Vec<(Content, Placement)>,
    ) -> Result<Vec<Accepted>> {
        self.desks.send(queue, messages).await
    }

    async fn receive(
        &self,
        queue: &Definition,
        request: &ReceiveRequest,
        wait: Wait<'_>,
    ) -> Result<Result<Vec<Delivery>, ReceiveError>> {
        self.desks.receive(queue.id, request, wait).await
    }

    async fn settle(
        &self,
        queue: &Definition,
        receipts: &[(Receipt, Settlement)],
    ) -> Result<Vec<Result<(), ReceiptError>>> {
        self.desks.settle(queue.id, receipts).await
    }

    async fn count(&self, queue: &Definition) -> Result<Counts> {
        self.desks.count(queue.id).await
    }

    async fn count_all(&self) -> Result<Vec<Summary>> {
        self.database.check_up()?;
        self.database.all_summaries().await
    }

    async fn peek(&self, queue: &Definition, from: Key, most: usize) -> Result<Peek> {
        self.desks.count(queue.id).await?;
        let summary = self.database.summaries(queue.name.key(), 1).await?.pop();
        let (messages, next_key) = self.database.peek(queue, from, most).await?;
        Ok(Peek {
            summary: summary.filter(|it| it.name == queue.name).ok_or_else(Error::no_such_queue)?,
            latest_task: self.move_tasks(queue).await?.into_iter().next(),
            next_key,
            messages,
        })
    }

    async fn take_out(
        &self,
        queue: &Definition,
        message: Accepted,
        destination: Option<&Definition>,
    ) -> Result<bool> {
        let (key, destination) = (message.key.cast_signed(), destination.map(|it| id_of(it.id)));
        let parameters: Parameters<'_> =
            &[&id_of(queue.id), &key, &message.id, &destination, &self.database.time()];
        self.database
            .value::<Option<bool>>("take_out", parameters)
            .await?
            .ok_or_else(Error::no_such_queue)
    }

    async fn start_move_task(
        &self,
        source: &Definition,
        destination: Option<QueueName>,
        per_second: Option<u32>,
    ) -> Result<Option<Uuid>> {
        let (queue, id, destination) =
            (id_of(source.id), Uuid::new_v4(), destination.as_ref().map(QueueName::key));
        self.chores.move_turn(queue).await?;
        // A count waits until all that is due is visible, so the task leaves none of it behind.
        self.desks.count(source.id).await?;
        let parameters: Parameters<'_> =
            &[&queue, &id, &destination, &per_second.map(u32::cast_signed), &self.database.time()];
        let started: Option<bool> = self.database.value("start_move_task", parameters).await?;
        self.chores.task_started.notify_one();
        Ok(started.ok_or_else(Error::no_such_queue)?.then_some(id))
    }

    async fn move_tasks(&self, source: &Definition) -> Result<Vec<MoveTask>> {
        self.chores.tasks(source, "move_tasks", &[&id_of(source.id)]).await
    }

    async fn cancel_move_task(&self, source: &Definition, id: &str) -> Result<Option<MoveTask>> {
        let Ok(id) = Uuid::try_parse(id) else { return Ok(None) };
        Ok(self.chores.tasks(source, "cancel_move_task", &[&id_of(source.id), &id]).await?.pop())
    }
}

//! An effect happens once, and its caller hears of that one, whatever happens around the commit.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use sqs_broker::{Broker, Clock};
use sqs_rpc::store::MemoryStore;
use sqs_rpc::{
    CallError, Client, Completed, Completion, Context, Execution, FailureKind, JobState, Limits,
    Method, Next, Once, Outcome, ReceiveOptions, RejectionCode, Request, Server, ServerBuilder,
    Service, Sweeper, Transport, from_fn,
};
use tokio::sync::{Barrier, Notify};
use tokio::time::sleep;

use super::{Database, ISOLATIONS, connect};
use crate::world::{
    QUEUE, Trouble, World, assert_fails, connect_as, millis, rejection, secs, start, until,
};

/// A payment, which says what should go wrong with it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Pay {
    Plainly,
    BesideAnother,
    Decline,
    DeclineFirstIfCancelled,
    /// Its commit succeeds, now or in a moment, but the handler sees an error.
    LoseAcknowledgement {
        is_retryable: bool,
        is_under_way: bool,
    },
    PanicAfterCommit,
    HangAfterCommit,
    /// A task that nothing cancels commits when it is told to.
    CommitLate,
    FreezeFirstBeforeCommit,
    ForgetToCommit,
    OutsideATransaction,
    WithNoEffect,
}

impl Method for Pay {
    const NAME: &'static str = "pay";
    type Response = i64;
    type Error = Trouble;

    fn retryable(error: &Trouble) -> bool {
        *error == Trouble::Passing
    }
}

struct Till {
    world: World,
    database: Database,
    runs: AtomicU32,
    both: Barrier,
    go_on: Arc<Notify>,
}

impl Till {
    async fn new(isolation: &str) -> Arc<Self> {
        Self::on(Broker::new(), isolation).await
    }

    async fn on(broker: Broker, isolation: &str) -> Arc<Self> {
        let (world, database) = (World::on(broker), Database::new(isolation).await);
        database.sql("SET ROLE app; CREATE TABLE ledger (receipt bigserial); RESET ROLE").await;
        let (runs, go_on) = Default::default();
        Arc::new(Self { world, database, runs, both: Barrier::new(2), go_on })
    }

    async fn server(self: &Arc<Self>) -> ServerBuilder {
        let (till, server) =
            (self.clone(), Server::builder(self.world.sqs(), QUEUE).create_queue());
        server
            .store(self.database.store().await)
            .route_once(move |pay, once, context| till.clone().pay(pay, once, context))
    }

    async fn connect(&self) -> (Client, Service) {
        connect_as(Client::builder(self.world.sqs()).store(self.database.store().await)).await
    }

    async fn ledger(&self) -> Vec<i64> {
        self.database.numbers("SELECT receipt FROM ledger ORDER BY 1").await
    }

    async fn pay(
        self: Arc<Self>,
        pay: Pay,
        once: Once<Pay>,
        context: Context,
    ) -> Result<Completed<Pay>, Trouble> {
        let (sql, run) = (connect(&self.database.url).await, self.runs.fetch_add(1, Relaxed));
        if pay != Pay::OutsideATransaction {
            sql.batch_execute("BEGIN").await.unwrap();
        }
        let effect = match pay {
            Pay::WithNoEffect | Pay::OutsideATransaction => "SELECT 0::bigint",
            _ => "INSERT INTO ledger DEFAULT VALUES RETURNING receipt",
        };
        let completion =
            once.complete(&sql.query_typed(effect, &[]).await.unwrap()[0].get(0)).unwrap();
        let text = completion.text().to_owned();
        let complete = async move |sql: &tokio_postgres::Client| {
            let written = sql
                .query_typed(Completion::SQL, &[(&text, tokio_postgres::types::Type::TEXT)])
                .await;
            written.map_err(|_| Trouble::Lasting)
        };
        match pay {
            Pay::Decline => return Err(Trouble::Lasting),
            Pay::DeclineFirstIfCancelled if run == 0 => {
                context.cancelled().await;
                return Err(Trouble::Lasting);
            }
            Pay::BesideAnother => _ = self.both.wait().await,
            Pay::CommitLate => {
                tokio::spawn(async move {
                    self.go_on.notified().await;
                    let _ = complete(&sql).await;
                    sql.batch_execute("COMMIT").await.unwrap();
                    self.both.wait().await;
                });
                return pending().await;
            }
            _ => {}
        }
        complete(&sql).await?;
        match pay {
            Pay::ForgetToCommit | Pay::OutsideATransaction => return Ok(completion.committed()),
            Pay::FreezeFirstBeforeCommit if run == 0 => {
                tokio::spawn(async move {
                    sleep(secs(60)).await;
                    drop(sql)
                });
                return Err(Trouble::Passing);
            }
            Pay::LoseAcknowledgement { is_retryable, is_under_way } => {
                let commit = tokio::spawn(async move {
                    sleep(millis(300)).await;
                    sql.batch_execute("COMMIT").await.unwrap();
                });
                if !is_under_way {
                    commit.await.unwrap();
                }
                return Err(if is_retryable { Trouble::Passing } else { Trouble::Lasting });
            }
            _ => sql.batch_execute("COMMIT").await.map_err(|_| Trouble::Lasting)?,
        }
        match pay {
            Pay::PanicAfterCommit => panic!("as requested"),
            Pay::HangAfterCommit => pending().await,
            _ => Ok(completion.committed()),
        }
    }
}

#[tokio::test]
async fn another_store_is_refused_at_start_up() {
    let server = Server::builder(World::in_process().sqs(), QUEUE).store(MemoryStore::new());
    let built = server.route_once(async |_: Pay, _, _| Err(Trouble::Lasting)).build().await;
    assert!(built.unwrap_err().to_string().contains("needs a PostgresStore"));
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn of_two_runs_at_once_one_commits_and_both_answer_with_that() {
    for isolation in ISOLATIONS {
        let till = Till::new(isolation).await;
        let _one = start(till.server().await.max_concurrency(1)).await;
        let _other = start(till.server().await.max_concurrency(1)).await;
        let replies = till.world.create_queue("rpc-reply-1").await;
        let request = [("Method", "pay"), ("CorrelationId", "c"), ("ResponseQueueUrl", &replies)];
        for _ in 0..2 {
            till.world.post(QUEUE, r#""BesideAnother""#, &request).await;
        }
        until(async || till.world.depth(&replies).await == 2).await;
        let replies =
            till.world.sqs().receive(&replies, ReceiveOptions::new(2, secs(1))).await.unwrap();
        let [receipt] = till.ledger().await[..] else { panic!("{isolation}") };
        assert!(
            replies.iter().map(|it| it.body.parse()).eq([Ok(receipt), Ok(receipt)]),
            "{replies:?}"
        );
    }
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_commit_counts_whatever_the_handler_makes_of_it() {
    let lose = |is_retryable, is_under_way| Pay::LoseAcknowledgement { is_retryable, is_under_way };
    for isolation in ISOLATIONS {
        let till = Till::new(isolation).await;
        let serving = start(till.server().await.max_attempts(1)).await;
        let (_client, service) = till.connect().await;
        let mut receipts = Vec::new();
        for pay in [lose(true, true), lose(false, true), lose(false, false), Pay::PanicAfterCommit]
        {
            receipts.push(service.call(pay).await.unwrap());
            receipts.push(service.call(pay).idempotency_key(format!("{pay:?}")).await.unwrap());
            receipts.push(service.attach::<Pay>(&service.start(pay).await.unwrap()).await.unwrap());
        }
        assert_eq!(till.ledger().await, receipts);
        service.send(lose(false, true)).await.unwrap();
        serving.until(Outcome::Completed, 1).await;
        assert_eq!((till.ledger().await.len(), till.runs.load(Relaxed)), (13, 13));
    }
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_job_that_has_committed_is_neither_cancelled_nor_lost() {
    let till = Till::new(ISOLATIONS[0]).await;
    for (number, (crashes, cancels, patience)) in
        [(false, true, 99), (true, true, 99), (true, false, 1), (true, false, 9999)]
            .into_iter()
            .enumerate()
    {
        let serving = start(till.server().await).await;
        let (_client, service) = till.connect().await;
        let id = service.start(Pay::HangAfterCommit).start_within(secs(patience)).await.unwrap();
        until(async || till.ledger().await.len() > number).await;
        let left_running = if crashes {
            serving.crash().await;
            None
        } else {
            Some(serving)
        };
        if cancels {
            service.cancel_job(&id).await.unwrap();
        }
        assert_eq!(service.attach::<Pay>(&id).await.unwrap(), till.ledger().await[number]);
        if let Some(serving) = left_running {
            serving.stop().await;
        }
    }
    assert_eq!(till.runs.load(Relaxed), 4);
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_jobs_key_holds_for_longer_than_it_asks_to_be_kept() {
    let clock = Clock::manual();
    let till = Till::on(Broker::builder().clock(clock.clone()).build(), ISOLATIONS[0]).await;
    let _serving = start(till.server().await).await;
    let (_client, service) = till.connect().await;
    for _ in 0..2 {
        let id = service.start(Pay::Plainly).idempotency_key("k").keep_for(secs(60)).await.unwrap();
        assert_eq!(service.attach::<Pay>(&id).await.unwrap(), 1);
        clock.advance(secs(28 * 86_400));
    }
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn an_error_that_comes_of_a_cancel_is_no_result() {
    let till = Till::new(ISOLATIONS[0]).await;
    let _serving = start(till.server().await).await;
    let (_client, service) = till.connect().await;
    let call = || service.call(Pay::DeclineFirstIfCancelled).idempotency_key("k");
    call().timeout(secs(3)).await.unwrap_err();
    assert_eq!(vec![call().await.unwrap()], till.ledger().await);
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_request_is_the_same_to_servers_that_name_its_caller_differently() {
    let till = Till::new(ISOLATIONS[0]).await;
    for name in ["ada", "user/ada"] {
        let layer = from_fn(move |mut request: Request, next: Next| {
            request.set_caller(name);
            next.run(request)
        });
        let serving = start(till.server().await.layer(layer)).await;
        till.world.post(QUEUE, r#""Plainly""#, &[("Method", "pay"), ("CorrelationId", "c")]).await;
        serving.until(Outcome::Completed, 1).await;
        serving.stop().await;
    }
    assert_eq!(till.ledger().await, [1]);
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_job_that_reads_as_cancelled_can_no_longer_commit() {
    let till = Till::new(ISOLATIONS[0]).await;
    let _serving = start(till.server().await).await;
    let (_client, service) = till.connect().await;
    let id = service.start(Pay::CommitLate).await.unwrap();
    until(async || till.runs.load(Relaxed) == 1).await;
    until(async || service.cancel_job(&id).await.unwrap().state() == JobState::Cancelled).await;
    till.go_on.notify_one();
    till.both.wait().await;
    assert_eq!(till.ledger().await, [0; 0]);
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_call_that_times_out_after_its_commit_gives_the_receipt_to_its_retry() {
    let till = Till::new(ISOLATIONS[0]).await;
    let _serving = start(till.server().await).await;
    let (_client, service) = till.connect().await;
    let call = || service.call(Pay::HangAfterCommit).idempotency_key("k");
    call().timeout(secs(3)).await.unwrap_err();
    assert_eq!(([call().await.unwrap()].into(), 1), (till.ledger().await, till.runs.load(Relaxed)));
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_run_that_freezes_before_its_commit_is_ended_by_the_database() {
    let till = Till::new(ISOLATIONS[0]).await;
    let _serving = start(till.server().await).await;
    let receipt = till.connect().await.1.call(Pay::FreezeFirstBeforeCommit).await.unwrap();
    assert_eq!((till.ledger().await, receipt), (vec![2], 2));
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_result_outlasts_its_requests_copies_and_is_then_swept() {
    let clock = Clock::manual();
    let till = Till::on(Broker::builder().clock(clock.clone()).build(), ISOLATIONS[0]).await;
    let sweep_after = async |days: u64| {
        clock.advance(secs(days * 86_400));
        till.database
            .sql(&format!(
                "UPDATE sqs_rpc.results SET modified = modified - interval '{days} days'"
            ))
            .await;
        Sweeper::new(till.world.sqs()).store(till.database.store().await).sweep().await.unwrap();
        till.database.numbers("SELECT count(*) FROM sqs_rpc.results").await[0]
    };
    let key = r#"{"idempotency-key":"k"}"#;
    for (days, results_left) in [(28, 2), (2, 0)] {
        // A new server, and new messages, as after a redrive.
        let serving = start(till.server().await).await;
        for naming in [("CorrelationId", "c"), ("Metadata", key)] {
            till.world.post(QUEUE, r#""Plainly""#, &[("Method", "pay"), naming]).await;
        }
        serving.until(Outcome::Completed, 2).await;
        serving.stop().await;
        assert_eq!((till.runs.load(Relaxed), sweep_after(days).await), (2, results_left));
    }
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn no_tenant_gets_anothers_result_even_when_its_key_has_expired() {
    let till = Till::new(ISOLATIONS[0]).await;
    let unnamed = start(till.server().await).await;
    let (_client, service) = till.connect().await;
    let call = async |pay, tenant: &str| {
        till.database.sql("DELETE FROM sqs_rpc.objects").await;
        service.call(pay).idempotency_key("k").metadata("tenant", tenant).await
    };
    assert_eq!(call(Pay::Plainly, "a").await.unwrap(), 1);
    assert_eq!(rejection(&call(Pay::Plainly, "b").await), Some(RejectionCode::Conflict));
    assert_eq!(rejection(&call(Pay::Decline, "a").await), Some(RejectionCode::Conflict));
    unnamed.stop().await;

    let name = from_fn(async |mut request: Request, next: Next| {
        request.set_caller(&request.metadata()["tenant"].clone());
        next.run(request).await
    });
    let _named = start(till.server().await.layer(name)).await;
    for _ in 0..2 {
        assert_eq!(
            [call(Pay::Plainly, "a").await.unwrap(), call(Pay::Plainly, "b").await.unwrap()],
            [1, 2]
        );
        assert!(matches!(call(Pay::Decline, "c").await, Err(CallError::Method(Trouble::Lasting))));
    }
    assert_eq!((till.ledger().await, till.runs.load(Relaxed)), (vec![1, 2], 3));
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_result_with_no_commit_or_outside_a_transaction_is_an_error() {
    let till = Till::new(ISOLATIONS[0]).await;
    let serving = start(till.server().await).await;
    let (_client, service) = till.connect().await;
    let forgotten = service.call(Pay::ForgetToCommit).await;
    assert_fails(forgotten, FailureKind::Internal, Execution::MayHaveRun, "committed no result");
    assert!(matches!(service.call(Pay::OutsideATransaction).await, Err(CallError::Method(_))));
    assert_eq!(service.call(Pay::WithNoEffect).await.unwrap(), 0);
    till.world.post(QUEUE, r#""Plainly""#, &[("Method", "pay")]).await;
    serving.until(Outcome::Unanswerable, 1).await;
    assert_eq!(till.ledger().await, [0; 0]);
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_redelivered_call_is_not_told_to_try_again_as_a_new_one() {
    let till = Till::new(ISOLATIONS[0]).await;
    let server = async || till.server().await.limit("pay", Limits::concurrency(1).waiting(0));
    let first = start(server().await.max_concurrency(1).visibility_timeout(secs(2))).await;
    let (_client, service) = till.connect().await;
    let committed = tokio::spawn(service.call(Pay::HangAfterCommit).into_future());
    until(async || till.ledger().await.len() == 1).await;
    let second = start(server().await).await;
    service.send(Pay::HangAfterCommit).expires_in(secs(5)).await.unwrap();
    until(async || till.ledger().await.len() == 2).await;
    first.crash().await;
    assert_eq!(committed.await.unwrap().unwrap(), 1);
    assert!(second.monitor.count(Outcome::Retrying) > 0);
}

#[tokio::test]
#[ignore = "it needs a server"]
async fn a_database_that_denies_lacks_the_schema_or_is_down_is_named_as_the_cause() {
    for (mishap, answer, cause) in [
        ("REVOKE SELECT ON sqs_rpc.results FROM app", "store refused", "permission denied"),
        ("DROP SCHEMA sqs_rpc CASCADE", "store refused", "does not exist"),
        ("BEGIN; LOCK sqs_rpc.results", "store is down", "no answer"),
    ] {
        let (log, till) = (
            crate::observing::logs::Log::capture(tracing::Level::WARN),
            Till::new(ISOLATIONS[0]).await,
        );
        let _serving = start(till.server().await).await;
        let (_client, service) = till.connect().await;
        till.database.sql(mishap).await;
        let failed = service.call(Pay::Plainly).timeout(secs(22)).await;
        assert_fails(failed, FailureKind::Internal, Execution::MayHaveRun, answer);
        assert!(log.take().contains(cause) && till.runs.load(Relaxed) == 0, "{mishap}");
    }
}

//! One call of the function `step`: from requests to its parameters, and from its result to answers.

use std::time::Duration;

use postgres_derive::ToSql;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::requests::{Receipts, Requests, Sends};
use crate::backend::postgres::code::Parameters;
use crate::backend::postgres::database::{Session, column, only};
use crate::backend::postgres::rows::{self, MessageRow, id_of, span};
use crate::error::{Error, Result};
use crate::model::counts::Counts;
use crate::model::forwards::{Forwards, Route};
use crate::model::memo::fingerprint;
use crate::model::message::{Accepted, Delivery};
use crate::model::name::QueueName;
use crate::model::receipt::{QueueId, ReceiptError, Settlement};
use crate::model::receive::ReceiveError;

#[derive(Debug, ToSql)]
#[postgres(name = "sending")]
struct Sending<'a> {
    id: Uuid,
    delay: Option<i64>,
    places_behind: i64,
    fingerprint: Option<&'a [u8]>,
    group_id: Option<&'a str>,
    deduplication_id: Option<&'a str>,
    digest: [u8; 16],
    extras: Option<Vec<u8>>,
    body: &'a [u8],
}

#[derive(Debug, ToSql)]
#[postgres(name = "receipt")]
struct ReceiptRow {
    action: &'static str,
    key: i64,
    message_mark: [u8; 4],
    receives: i32,
    time_mark: i64,
    timeout: i64,
}

#[derive(Debug, ToSql)]
#[postgres(name = "poll")]
struct PollRow {
    most: i32,
    most_if_short: Option<i32>,
    visibility: Option<i64>,
    attempt: Option<[u8; 16]>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "forward")]
pub(super) struct ForwardRow {
    source: String,
    destination: String,
    is_copy: bool,
}

impl ForwardRow {
    pub(super) fn all(forwards: &Forwards) -> Vec<Self> {
        let rows = forwards.routes().flat_map(|(source, Route { home, copies })| {
            let copies = copies.into_iter().map(|name| (name, true));
            copies.chain([(home, false)]).map(|(destination, is_copy)| Self {
                source: source.key().to_owned(),
                destination: destination.key().to_owned(),
                is_copy,
            })
        });
        rows.collect()
    }
}

/// What a step did.
pub(super) struct Outcome {
    pub(super) version: i64,
    /// One for each message, a copy included.
    accepted: Vec<Accepted>,
    refusals: Vec<Option<String>>,
    /// For the first polls. The step did not get to the rest.
    pub(super) received: Vec<Result<Vec<Delivery>, ReceiveError>>,
    counts: Counts,
    /// When the queue changes by itself.
    pub(super) due_in: Option<Duration>,
    /// Whether another node has polls to wake.
    pub(super) is_news: bool,
    /// One for the next step, if this one lacked it.
    pub(super) verdict: Option<Verdict>,
}

/// Whether a queue's dead-letter queue refuses its messages, by the definition with this hash.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    definition: [u8; 32],
    is_refused: bool,
}

pub(super) async fn run(
    session: &mut Session<'_>,
    queue: QueueId,
    node: i64,
    forwards: &[ForwardRow],
    verdict: Verdict,
    requests: &Requests,
) -> Result<Outcome> {
    let (database, will_park) = (session.database, requests.will_park());
    let (sends, receipts, polls) = (sends(requests), receipts(requests), polls(requests));
    let (id, at, Verdict { definition, is_refused }) = (id_of(queue), database.time(), verdict);
    let parameters: Parameters<'_> = &[
        &id,
        &at,
        &node,
        &sends,
        &receipts,
        &polls,
        &will_park,
        &forwards,
        &definition,
        &is_refused,
    ];
    let found = session.call("step", parameters).await?;
    let row = only(&found)?;
    let version = column::<Option<i64>>(row, 0)?.ok_or_else(Error::no_such_queue)?;
    fn list<T>(found: Option<Vec<T>>) -> Vec<T> {
        found.unwrap_or_default()
    }
    let accept = |(id, key): (Uuid, i64)| Accepted { id, key: key.cast_unsigned() };
    let accepted = match column::<Option<Vec<Uuid>>>(row, 2)? {
        Some(ids) => ids.into_iter().zip(list(column(row, 3)?)).map(accept).collect(),
        None => sends.iter().map(|it| it.id).zip(column(row, 1)?..).map(accept).collect(),
    };
    let mut messages = database.rows_in::<MessageRow>("message", row, 6)?.into_iter().map(|row| {
        row.into_message()
            .map(|(key, message)| Delivery { receipt: message.receipt(queue, key), message })
    });
    let receive = |count: i32| match count {
        -1 => Ok(Err(ReceiveError::AttemptNotRetryable)),
        -2 => Ok(Err(ReceiveError::TooManyInFlight)),
        count => messages.by_ref().take(rows::count(count.into())).collect::<Result<_>>().map(Ok),
    };
    let count = |place| column(row, place).map(rows::count);
    let judge = |target: Vec<u8>| {
        let source = QueueName::stored(column::<String>(row, 13)?.into());
        let is_taken =
            rows::definition(&target)?.takes_dead_letters_of(&source, &database.options.account);
        Ok::<_, Error>(Verdict {
            definition: Sha256::digest(&target).into(),
            is_refused: !is_taken,
        })
    };
    Ok(Outcome {
        version,
        accepted,
        refusals: list(column(row, 4)?),
        received: list(column(row, 5)?).into_iter().map(receive).collect::<Result<_>>()?,
        counts: Counts { visible: count(7)?, in_flight: count(8)?, delayed: count(9)? },
        due_in: column::<Option<i64>>(row, 10)?
            .map(|millis| Duration::from_millis(millis.try_into().unwrap_or(0))),
        is_news: column(row, 11)?,
        verdict: column::<Option<Vec<u8>>>(row, 12)?.map(judge).transpose()?,
    })
}

fn sends(requests: &Requests) -> Vec<Sending<'_>> {
    let mut all = Vec::new();
    for (content, placement, fingerprint) in requests.sends.iter().flat_map(|it| &it.messages) {
        let (id, extras) = (Uuid::new_v4(), content.extras());
        let copy = placement.twice.then_some(0);
        all.extend(copy.into_iter().chain([placement.places_behind]).map(|places_behind| {
            Sending {
                id,
                delay: placement.delay.map(span),
                places_behind: places_behind.cast_signed(),
                fingerprint: fingerprint.as_ref().map(|it| &it[..]),
                group_id: extras.group.as_deref(),
                deduplication_id: extras.deduplication_id.as_deref(),
                digest: content.digest(),
                extras: rows::extras(content),
                body: content.body.as_bytes(),
            }
        }));
    }
    all
}

fn receipts(requests: &Requests) -> Vec<ReceiptRow> {
    let all = requests.receipts.iter().flat_map(|it| &it.receipts);
    all.map(|(receipt, settlement)| {
        let (action, timeout) = match *settlement {
            Some(Settlement::Delete) => ("delete", 0),
            Some(Settlement::ChangeVisibility(timeout)) => ("change", span(timeout)),
            None => ("give back", 0),
        };
        ReceiptRow {
            action,
            key: receipt.key.cast_signed(),
            message_mark: receipt.message_mark.to_be_bytes(),
            receives: receipt.receive_count.cast_signed(),
            time_mark: receipt.time_mark.into(),
            timeout,
        }
    })
    .collect()
}

fn polls(requests: &Requests) -> Vec<PollRow> {
    let small = |count: usize| count.try_into().unwrap_or(i32::MAX);
    let all = requests.polls.values().map(|poll| &poll.request);
    all.map(|request| PollRow {
        most: small(request.max_messages),
        most_if_short: request.max_if_short.map(small),
        visibility: request.visibility.map(span),
        attempt: request.attempt_id.as_deref().map(|id| fingerprint("", id)),
    })
    .collect()
}

impl Outcome {
    /// Answers all but the polls.
    pub(super) fn answer(&mut self, requests: &mut Requests) {
        let mut accepted = self.accepted.drain(..);
        for Sends { messages, tell } in requests.sends.drain(..) {
            let own = messages
                .iter()
                .filter_map(|(_, placement, _)| accepted.nth(placement.twice.into()));
            let _gone = tell.send(Ok(own.collect()));
        }
        let mut refusals = self.refusals.drain(..);
        for Receipts { receipts, tell } in requests.receipts.drain(..) {
            let verdicts = receipts.iter().zip(&mut refusals).map(|((_, how), refusal)| {
                match (refusal.as_deref(), how) {
                    (None, _) | (Some("gone"), Some(Settlement::Delete)) => Ok(()),
                    (Some("gone"), _) => Err(ReceiptError::MessageGone),
                    (Some("expired"), _) => Err(ReceiptError::Expired),
                    (Some(_), _) => Err(ReceiptError::BeyondTwelveHours),
                }
            });
            let _gone = tell.send(Ok(verdicts.collect()));
        }
        requests.counts.drain(..).for_each(|tell| drop(tell.send(Ok(self.counts))));
    }
}

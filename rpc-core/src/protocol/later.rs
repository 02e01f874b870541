//! A request for later than SQS can delay. It goes round its queue, a hop at a time, until it is due.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::attribute::Attribute;
use super::limits::{MAX_MESSAGE_DELAY, MAX_RETENTION};
use super::message::{Attributes, OutgoingMessage, ReceivedMessage};
use super::options::{edit_options, read_options, set_option};
use super::record::millis;
use super::sender::keep_room_for_sender;

/// The method that it travels as.
pub const LATER: &str = "rpc.later";
/// Its reply address. A server that knows nothing of delays refuses that, and keeps the request.
pub const NO_ADDRESS: &str = "#";
pub const MAX_DELAY: Duration = Duration::from_hours(366 * 24);
const HOPS_A_DAY: i64 = 96;
/// How wrong a sender's clock may be.
const SLACK: Duration = Duration::from_hours(24);
const FIELDS: [&str; 7] = ["method", "due", "hop", "reply_to", "job_id", "timeout_ms", "room"];

/// What such a request has in its `Options`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Later {
    pub method: Arc<str>,
    /// In milliseconds, on the queue's clock.
    due: u64,
    /// How many hops are left after this one. Below zero if it came before its time.
    hop: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reply_to: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_id: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timeout_ms: Option<u64>,
}

pub fn is_later(attributes: &Attributes) -> bool {
    attributes.get(Attribute::Method.name()).is_some_and(|method| **method == *LATER)
}

/// Names the job that `message` starts, be that now or later.
pub fn set_job_id(message: &mut OutgoingMessage, id: &str) {
    match is_later(&message.attributes) {
        true => set_option(&mut message.attributes, "job_id", id),
        false => Attribute::JobId.set(message, id),
    }
}

/// All copies of a request keep to the same times, a whole number of hops before it is due.
fn hops_in(left: Duration) -> i64 {
    (millis(left).saturating_sub(1) / millis(MAX_MESSAGE_DELAY)).cast_signed()
}

fn delay_until(hop: i64, left: Duration) -> Duration {
    let later_hops = MAX_MESSAGE_DELAY * u32::try_from(hop).unwrap_or(0);
    left.saturating_sub(later_hops).min(MAX_MESSAGE_DELAY)
}

impl Later {
    /// Turns a request into one that runs at `due`, and has `timeout` from
    /// then. Gives the delay of its first hop.
    pub fn wrap(
        message: &mut OutgoingMessage,
        due: SystemTime,
        now: SystemTime,
        timeout: Option<Duration>,
    ) -> Duration {
        let left = due.duration_since(now).unwrap_or_default();
        let rounded_up = |span: Duration| millis(span + Duration::from_nanos(999_999));
        let mut take = |attribute: Attribute| {
            let value = message.attributes.get(attribute.name()).cloned();
            message.attributes.remove(attribute.name());
            value
        };
        let later = Self {
            method: take(Attribute::Method).unwrap_or_default(),
            due: rounded_up(due.duration_since(UNIX_EPOCH).unwrap_or_default()),
            hop: hops_in(left),
            reply_to: take(Attribute::ResponseQueueUrl),
            job_id: take(Attribute::JobId),
            timeout_ms: timeout.map(|timeout| rounded_up(timeout.min(MAX_RETENTION))),
        };
        Attribute::Method.set(message, LATER);
        Attribute::ResponseQueueUrl.set(message, NO_ADDRESS);
        Attribute::Options.set(message, crate::to_json(&later).expect("it is texts and integers"));
        keep_room_for_sender(&mut message.attributes);
        delay_until(later.hop, left)
    }

    /// Reads a request for [`LATER`], and gives the time that it has left at `now`.
    ///
    /// Whatever passes is due within a bounded number of hops.
    pub fn read(message: &ReceivedMessage, now: SystemTime) -> Result<(Self, Duration), String> {
        let has = |attribute: Attribute| attribute.get(message).is_some();
        if Attribute::ResponseQueueUrl.get(message).is_none_or(|address| **address != *NO_ADDRESS)
            || has(Attribute::TimeoutMs)
            || has(Attribute::JobId)
        {
            return Err(format!(
                "{LATER} is for delays; it needs the ResponseQueueUrl {NO_ADDRESS}, and no TimeoutMs or JobId"
            ));
        }
        let later: Self = read_options(&message.attributes).map_err(|problem| {
            format!("the Options of a delayed request cannot be read: {problem}")
        })?;
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let left = Duration::from_millis(later.due).saturating_sub(now);
        if *later.method == *LATER {
            Err(format!("the method in the Options of a delayed request cannot be {LATER}"))
        } else if left > MAX_DELAY + SLACK {
            Err("the Options of a delayed request have a due over 366 days ahead".to_owned())
        } else if !left.is_zero() && later.hop < hops_in(left) - HOPS_A_DAY {
            Err("the Options of a delayed request have too low a hop for their due; if they were \
                 sent right, a Transport ignores OutgoingMessage::delay"
                .to_owned())
        } else {
            Ok((later, left))
        }
    }

    /// Turns `message`, which is due, into the request that it stands for. Its age counts from then.
    pub fn unwrap(self, message: &mut ReceivedMessage) {
        let timeout = self.timeout_ms.map(|millis| millis.to_string().into());
        for (attribute, value) in [
            (Attribute::Method, Some(self.method).filter(|method| !method.is_empty())),
            (Attribute::ResponseQueueUrl, self.reply_to),
            (Attribute::JobId, self.job_id),
            (Attribute::TimeoutMs, timeout),
        ] {
            match value {
                Some(value) => message.attributes.insert(attribute.name(), value),
                None => message.attributes.remove(attribute.name()),
            }
        }
        edit_options(&mut message.attributes, |fields| {
            fields.retain(|name, _| !FIELDS.contains(&&**name));
        });
        let due = UNIX_EPOCH.checked_add(Duration::from_millis(self.due));
        message.sent_at = message.sent_at.max(due);
    }

    /// What its copies have in common, beside their correlation id.
    pub fn stage(&self) -> String {
        format!("{} {} {}", self.due, self.hop, self.reply_to.as_deref().unwrap_or_default())
    }

    /// Always below its own, or a server would take the next copy for one that it has passed on.
    fn next_hop(&self, left: Duration) -> i64 {
        hops_in(left).min(self.hop.saturating_sub(1))
    }

    /// Whether its next hop is the first of a day.
    pub fn starts_a_day(&self, left: Duration) -> bool {
        self.next_hop(left).div_euclid(HOPS_A_DAY) != self.hop.div_euclid(HOPS_A_DAY)
    }

    /// Makes `copy` its next hop, and gives the delay of that.
    pub fn pass_on(&self, copy: &mut OutgoingMessage, left: Duration) -> Duration {
        let hop = self.next_hop(left);
        set_option(&mut copy.attributes, "hop", hop);
        delay_until(hop, left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn delivered(message: &OutgoingMessage) -> ReceivedMessage {
        ReceivedMessage { attributes: message.attributes.clone(), ..Default::default() }
    }

    fn read(options: &str) -> Result<(Later, Duration), String> {
        let attributes = [("Method", LATER), ("ResponseQueueUrl", "#"), ("Options", options)];
        let message =
            ReceivedMessage { attributes: attributes.into_iter().collect(), ..Default::default() };
        Later::read(&message, UNIX_EPOCH)
    }

    /// Never change this: such messages wait in users' queues.
    #[test]
    fn a_request_is_wrapped_as_the_manual_says_and_comes_out_as_it_was() {
        let mut message = OutgoingMessage::new("1");
        message.attributes =
            [("Method", "m"), ("JobId", "old"), ("ResponseQueueUrl", "r")].into_iter().collect();
        let due = UNIX_EPOCH + secs(5000);
        assert_eq!(Later::wrap(&mut message, due, due - secs(2000), Some(secs(3))), secs(200));
        set_job_id(&mut message, "j");
        let options = &format!(
            r#"{{"due":5000000,"hop":2,"job_id":"j","method":"m","reply_to":"r","room":"{:100}","timeout_ms":3000}}"#,
            ""
        );
        let wrapped = [("Method", LATER), ("ResponseQueueUrl", "#"), ("Options", options)];
        assert_eq!(message.attributes, wrapped.into_iter().collect());

        let mut message = delivered(&message);
        let (later, left) = Later::read(&message, due).unwrap();
        later.unwrap(&mut message);
        let plain =
            [("Method", "m"), ("ResponseQueueUrl", "r"), ("JobId", "j"), ("TimeoutMs", "3000")];
        assert_eq!(message.attributes, plain.into_iter().collect());
        assert_eq!((left, message.sent_at), (Duration::ZERO, Some(due)));
    }

    #[test]
    fn a_copy_gets_back_in_step_and_its_hop_always_falls() {
        for (hop, left, next, delay) in [
            (3, 2700, 2, 900),
            (3, 2690, 2, 890),
            (90, 1000, 1, 100),
            (3, 2760, 2, 900),
            (0, 2, -1, 2),
            (-5, 1000, -6, 900),
        ] {
            let options = format!(r#"{{"method":"m","due":{left}000,"hop":{hop}}}"#);
            let ((later, left), mut copy) = (read(&options).unwrap(), OutgoingMessage::new("1"));
            assert_eq!(later.pass_on(&mut copy, left), secs(delay), "{options}");
            assert_eq!(**copy.attributes.get("Options").unwrap(), format!(r#"{{"hop":{next}}}"#));
        }
    }

    #[test]
    fn what_could_go_round_for_ever_or_cannot_be_copied_is_refused() {
        let crowded =
            format!(r#"{{"method":"m","due":1,"hop":0,{}"y":1}}"#, r#""x":1,"#.repeat(200));
        for (options, cause) in [
            (r#"{"method":"m","hop":0}"#, "missing field `due`"),
            (r#"{"method":"m","due":-1,"hop":0}"#, "invalid value"),
            (r#"{"method":"m","due":1,"hop":0,"hop":9}"#, "duplicate field"),
            (r#"["m",1,0]"#, "expected a map"),
            (&crowded, "over 100 fields"),
            (r#"{"method":"rpc.later","due":1,"hop":0}"#, "cannot be rpc.later"),
            (r#"{"method":"m","due":18446744073709551615,"hop":0}"#, "366 days"),
            (r#"{"method":"m","due":1,"hop":-97}"#, "too low a hop"),
            (r#"{"method":"m","due":90000000,"hop":0}"#, "too low a hop"),
        ] {
            let problem = read(options).unwrap_err();
            assert!(problem.contains(cause), "{options}: {problem}");
        }
    }
}

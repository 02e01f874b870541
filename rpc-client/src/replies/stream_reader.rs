//! Puts the items of one run in order, each once, and works out its credit. Pure.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use sqs_rpc_core::protocol::{Control, Credit, MAX_MESSAGE_BYTES, NOTICE_INTERVAL, Reply};
use tokio::time::Instant;

/// How far a run may be ahead of the user.
pub(crate) const MOST_ITEMS: usize = 4096;
const WINDOW: Credit = Credit { items: MOST_ITEMS as u64, bytes: Credit::FIRST.bytes };
/// A run that lives would have sent two notices in this time.
const SILENCE: Duration = Duration::from_secs(NOTICE_INTERVAL.as_secs() * 5 / 2);
const MAX_DECLINED: usize = 32;

/// One message of a stream.
pub(crate) struct Part {
    pub(crate) run: Arc<str>,
    pub(crate) address: Option<Arc<str>>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Notice,
    Items { first: u64, items: Vec<Box<RawValue>> },
    End { count: u64, reply: Reply },
}

/// What the user gets next.
#[derive(Debug)]
pub(crate) enum Taken {
    Item(Box<RawValue>),
    Restart,
}

#[derive(Debug, Default)]
pub(crate) struct StreamReader {
    followed: Option<Run>,
    /// Runs of which something was dropped, so that they can never be followed.
    declined: VecDeque<Arc<str>>,
    /// One of those has ended, and so has had the request deleted.
    is_request_gone: bool,
    is_restart_due: bool,
    /// What is to be sent, and where.
    pub(crate) outbox: Vec<(Arc<str>, Control)>,
}

#[derive(Debug)]
struct Run {
    id: Arc<str>,
    address: Option<Arc<str>>,
    heard_at: Instant,
    /// By number.
    held: BTreeMap<u64, Box<RawValue>>,
    received: Credit,
    taken: Credit,
    granted: Credit,
    end: Option<(u64, Reply)>,
}

fn receive_count(run: &str) -> u64 {
    run.split('.').next().and_then(|count| count.parse().ok()).unwrap_or(0)
}

impl StreamReader {
    /// Gives the last reply once every item is here. Fails if the run overdraws its credit.
    pub(crate) fn hear(&mut self, part: Part, now: Instant) -> Result<Option<Reply>, &'static str> {
        let Some(run) = self.choose(&part, now) else { return Ok(None) };
        run.heard_at = now;
        run.address = part.address.or(run.address.take());
        let mut answer = None;
        match part.content {
            Content::Notice => answer = run.address.clone().zip(Some(Control::Credit(run.granted))),
            Content::Items { first, items } => run.hold(first, items)?,
            Content::End { count, reply } => run.end = Some((count, reply)),
        }
        let whole = run.end.as_ref().filter(|(count, _)| run.received.items >= *count);
        let last = whole.map(|(_, reply)| reply.clone());
        self.outbox.extend(answer);
        Ok(last)
    }

    /// The run that `part` is from, if that is the one to follow.
    fn choose(&mut self, part: &Part, now: Instant) -> Option<&mut Run> {
        if let Some(own) = self.followed.as_ref().filter(|own| own.id != part.run) {
            let is_silent = own.is_silent(now);
            let is_newer = own.is_open() && receive_count(&part.run) > receive_count(&own.id);
            if self.declined.contains(&part.run) || !(is_newer || is_silent) {
                let control = if is_silent { Control::Restart } else { Control::Superseded };
                self.decline(part.run.clone(), part.address.clone(), control);
                self.is_request_gone |= matches!(part.content, Content::End { .. });
                return None;
            }
            if let Some(Run { id, address, .. }) = self.start_over() {
                self.decline(id, address, Control::Superseded);
            }
        }
        Some(self.followed.get_or_insert_with(|| Run::new(part.run.clone(), now)))
    }

    fn decline(&mut self, run: Arc<str>, address: Option<Arc<str>>, control: Control) {
        self.outbox.extend(address.zip(Some(control)));
        if !self.declined.contains(&run) {
            self.declined.truncate(MAX_DECLINED - 1);
            self.declined.push_front(run);
        }
    }

    fn start_over(&mut self) -> Option<Run> {
        self.followed.take().inspect(|run| self.is_restart_due |= run.taken.items > 0)
    }

    /// For a new attempt of the call.
    pub(crate) fn reset(&mut self) {
        self.start_over();
        self.declined.clear();
        self.is_request_gone = false;
    }

    /// Whether its run is lost, with no request left from which another could come.
    pub(crate) fn is_stranded(&self, now: Instant) -> bool {
        self.is_request_gone && self.followed.as_ref().is_some_and(|run| run.is_silent(now))
    }

    /// Where the run that is followed can be reached. None until a handler has been heard of.
    pub(crate) fn address(&self) -> Option<&Arc<str>> {
        self.followed.as_ref()?.address.as_ref()
    }

    pub(crate) fn take(&mut self) -> Option<Taken> {
        if std::mem::take(&mut self.is_restart_due) {
            return Some(Taken::Restart);
        }
        let run = self.followed.as_mut()?;
        let item = run.held.remove(&run.taken.items)?;
        run.taken.add(item.get());
        if run.is_open() && run.is_credit_half_used() {
            let Credit { items, bytes } = run.taken;
            run.granted = Credit { items: items + WINDOW.items, bytes: bytes + WINDOW.bytes };
            self.outbox.extend(run.address.clone().zip(Some(Control::Credit(run.granted))));
        }
        Some(Taken::Item(item))
    }
}

impl Run {
    fn new(id: Arc<str>, heard_at: Instant) -> Self {
        let (address, held, received, taken, end) = Default::default();
        Self { id, address, heard_at, held, received, taken, granted: Credit::FIRST, end }
    }

    /// After its last reply, all its items are sure to come.
    fn is_open(&self) -> bool {
        self.end.is_none()
    }

    fn is_silent(&self, now: Instant) -> bool {
        self.is_open() && now >= self.heard_at + SILENCE
    }

    fn hold(&mut self, first: u64, items: Vec<Box<RawValue>>) -> Result<(), &'static str> {
        const OVERDRAWN: &str = "the server sent more items than it had credit for";
        if first.saturating_add(items.len() as u64) > self.granted.items {
            return Err(OVERDRAWN);
        }
        for (number, item) in (first..).zip(items).filter(|(number, _)| *number >= self.taken.items)
        {
            self.held.entry(number).or_insert_with(|| {
                self.received.add(item.get());
                item
            });
        }
        // The last item may begin within the credit and end beyond it.
        let most = self.granted.bytes + MAX_MESSAGE_BYTES as u64;
        if self.received.bytes > most { Err(OVERDRAWN) } else { Ok(()) }
    }

    fn is_credit_half_used(&self) -> bool {
        let (taken, granted) = (self.taken, self.granted);
        taken.items + granted.items.min(WINDOW.items) / 2 >= granted.items
            || taken.bytes + WINDOW.bytes / 2 >= granted.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(run: &str, numbers: std::ops::Range<u64>) -> Part {
        let item = |number: u64| RawValue::from_string(number.to_string()).unwrap();
        let content = Content::Items { first: numbers.start, items: numbers.map(item).collect() };
        Part { run: run.into(), address: Some(run.into()), content }
    }

    fn read(reader: &mut StreamReader) -> Vec<String> {
        let text = |taken| match taken {
            Taken::Item(item) => item.to_string(),
            Taken::Restart => "restart".to_owned(),
        };
        std::iter::from_fn(|| reader.take()).map(text).collect()
    }

    #[test]
    fn the_last_reply_waits_for_every_item_and_copies_count_once() {
        let (mut reader, now) = (StreamReader::default(), Instant::now());
        let end = Part {
            content: Content::End { count: 4, reply: Reply::default() },
            ..items("1.a", 0..0)
        };
        for part in [items("1.a", 2..4), items("1.a", 2..4), end, items("2.b", 0..2)] {
            assert!(reader.hear(part, now).unwrap().is_none());
        }
        assert_eq!(read(&mut reader), [""; 0]);
        assert!(reader.hear(items("1.a", 0..2), now).unwrap().is_some());
        assert_eq!(read(&mut reader), ["0", "1", "2", "3"]);
    }

    #[test]
    fn a_run_of_which_items_were_dropped_is_asked_to_start_again_and_never_followed() {
        let (mut reader, now) = (StreamReader::default(), Instant::now());
        reader.hear(items("1.a", 0..1), now).unwrap();
        reader.hear(items("1.b", 0..2), now).unwrap();
        reader.hear(items("1.b", 2..3), now + SILENCE).unwrap();
        assert_eq!(read(&mut reader), ["0"]);
        reader.hear(items("1.c", 0..1), now + SILENCE).unwrap();
        assert_eq!(read(&mut reader), ["restart", "0"]);
        let told =
            [("1.b", Control::Superseded), ("1.b", Control::Restart), ("1.a", Control::Superseded)];
        assert_eq!(reader.outbox, told.map(|(run, control)| (run.into(), control)));
    }

    #[test]
    fn items_beyond_the_credit_are_refused() {
        let (mut reader, now) = (StreamReader::default(), Instant::now());
        assert!(reader.hear(items("1.a", 0..256), now).is_ok());
        assert!(reader.hear(items("1.a", 256..257), now).is_err());
    }
}

//! Keeps what the Rust crates log until Python fetches it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::{DefaultFields, FormatFields, Writer};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::runtime::lock;

/// Later lines are dropped, and counted.
const MAX_LINES: usize = 1000;
const MAX_LINE_BYTES: usize = 16 << 10;

/// A level of Python's `logging`, a logger's name and a message.
type Line = (u8, &'static str, String);

#[derive(Default)]
struct Buffer {
    lines: VecDeque<Line>,
    dropped: u64,
    is_closed: bool,
}

static BUFFER: Mutex<Buffer> =
    Mutex::new(Buffer { lines: VecDeque::new(), dropped: 0, is_closed: false });
static CHANGED: Condvar = Condvar::new();

thread_local! {
    /// Held by a thread while it forks.
    static HELD: Cell<Option<MutexGuard<'static, Buffer>>> = const { Cell::new(None) };
}

struct Keep;

impl<S: Subscriber> Layer<S> for Keep {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        let _as_far_as_it_went =
            DefaultFields::new().format_fields(Writer::new(&mut message), event);
        message.truncate(message.floor_char_boundary(MAX_LINE_BYTES));
        let level = match *event.metadata().level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            Level::INFO => 20,
            _ => 10,
        };
        let is_brokers = event.metadata().target().starts_with("sqs_broker");
        let mut buffer = lock(&BUFFER);
        match buffer.lines.len() {
            MAX_LINES.. => buffer.dropped += 1,
            _ => buffer.lines.push_back((
                level,
                if is_brokers { "sqs_rpc.broker" } else { "sqs_rpc" },
                message,
            )),
        }
        CHANGED.notify_all();
    }
}

#[pyclass(frozen)]
pub(crate) struct Logs;

#[pymethods]
impl Logs {
    /// A forked child starts with none of its parent's lines, and with its parent's level.
    #[new]
    fn new(with_debug: bool) -> Self {
        *lock(&BUFFER) = Buffer::default();
        let most = if with_debug { Level::DEBUG } else { Level::INFO };
        let ours = filter_fn(move |it| {
            it.is_event() && *it.level() <= most && it.target().starts_with("sqs_")
        });
        let _unless_set = tracing_subscriber::registry().with(ours).with(Keep).try_init();
        Self
    }

    /// Waits for lines, and gives them with the number that were dropped. Gives none once it is closed.
    fn take(&self, py: Python<'_>) -> (Vec<Line>, u64) {
        py.detach(|| {
            let waited =
                CHANGED.wait_while(lock(&BUFFER), |it| it.lines.is_empty() && !it.is_closed);
            let mut buffer = waited.unwrap_or_else(PoisonError::into_inner);
            (buffer.lines.drain(..).collect(), std::mem::take(&mut buffer.dropped))
        })
    }

    /// Keeps other threads out, or a child could find the buffer locked for ever.
    #[staticmethod]
    fn hold(is_held: bool) {
        HELD.set(is_held.then(|| lock(&BUFFER)));
    }

    fn close(&self) {
        lock(&BUFFER).is_closed = true;
        CHANGED.notify_all();
    }
}

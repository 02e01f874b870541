//! A broker on a loopback port.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use pyo3::prelude::*;
use serde::Deserialize;
use sqs_broker::command::FaultTable;
use sqs_broker::{Clock, Faults, Listener};

use crate::errors::{invalid, refusal};
use crate::runtime::{Owned, Runtime, lock};
use crate::task::Task;
use crate::values::{Seconds, read, set};

/// The AWS SDK follows the broker's time, and panics near the year 10000.
const FARTHEST: Duration = Duration::from_hours(1000 * 365 * 24);

#[derive(Deserialize)]
struct Settings {
    port: u16,
    manual_clock: bool,
    auto_create: Option<bool>,
    cooldowns: Option<bool>,
    seed: Option<u64>,
}

#[pyclass(frozen)]
pub(crate) struct Broker {
    #[pyo3(get)]
    url: String,
    parts: Owned<(sqs_broker::Broker, Clock, Mutex<Option<Listener>>)>,
}

#[pymethods]
impl Broker {
    #[staticmethod]
    fn start(runtime: &Runtime, settings: &str) -> PyResult<Task> {
        let (settings, handle): (Settings, _) = (read(settings)?, runtime.handle().clone());
        let clock = if settings.manual_clock { Clock::manual() } else { Clock::system() };
        let mut broker = sqs_broker::Broker::builder().clock(clock.clone());
        set!(broker, settings: auto_create, cooldowns, seed);
        Ok(Task::spawn(runtime.handle(), async move {
            let broker = broker.build();
            let listener = broker.listen(("127.0.0.1", settings.port)).await?;
            let url = listener.url().to_owned();
            Ok(Self { url, parts: Owned::new((broker, clock, Mutex::new(Some(listener))), handle) })
        }))
    }

    fn close(&self) -> PyResult<Task> {
        let listener = lock(&self.parts.get()?.2).take();
        Ok(Task::spawn(&self.parts.runtime, async move {
            if let Some(listener) = listener {
                listener.close().await;
            }
            Ok(())
        }))
    }

    fn request(&self, action: String, parameters: &str) -> PyResult<Task> {
        let (broker, parameters) = (self.parts.get()?.0.clone(), read(parameters)?);
        Ok(Task::spawn(&self.parts.runtime, async move {
            broker.request(&action, parameters).await.map(|it| it.to_string()).map_err(refusal)
        }))
    }

    fn advance(&self, seconds: &str) -> PyResult<()> {
        let (clock, Seconds(span)) = (&self.parts.get()?.1, read(seconds)?);
        if clock.now() + span > SystemTime::now() + FARTHEST {
            return Err(invalid("the clock can be at most a thousand years ahead"));
        }
        clock.advance(span);
        Ok(())
    }

    fn set_faults(&self, like_aws: bool, faults: &str) -> PyResult<()> {
        let base = if like_aws { Faults::like_aws() } else { Faults::new() };
        self.parts.get()?.0.set_faults(read::<FaultTable>(faults)?.over(base));
        Ok(())
    }

    fn request_count(&self) -> PyResult<u64> {
        Ok(self.parts.get()?.0.request_count())
    }
}

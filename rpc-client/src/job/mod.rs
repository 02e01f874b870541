//! Jobs: one-way requests whose state and result any process can read from the store.

mod follow;
mod start;

pub use self::follow::{JobState, JobStatus};
pub use self::start::StartJob;

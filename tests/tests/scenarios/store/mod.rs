//! What needs a store: keys, jobs and large bodies.

pub(crate) mod contract;
mod faults;
mod idempotency;
mod jobs;
mod payloads;
mod stored_by_0_1;
mod tenants;

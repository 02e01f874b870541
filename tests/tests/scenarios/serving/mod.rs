//! What a server does with a request.

mod ahead;
mod backlogs;
mod blocking;
mod dead_letters;
mod endurance;
mod fifo_batches;
mod lambda;
mod layers;
mod limits;
mod outages;
mod settlement;

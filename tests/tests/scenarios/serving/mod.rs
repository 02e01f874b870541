//! What a server does with a request.

mod backlogs;
mod blocking;
mod dead_letters;
mod endurance;
mod lambda;
mod layers;
mod limits;
mod outages;
mod settlement;

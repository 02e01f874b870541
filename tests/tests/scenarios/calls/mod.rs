//! What a caller can do, and what it is told.

mod answers;
mod bad_input;
mod bytes;
mod contracts;
mod doubles;
mod fifo_neighbours;
mod interceptors;
mod nested;
mod numbers;
mod ordinary;
mod refusals;
mod retries;
mod virtual_queues;

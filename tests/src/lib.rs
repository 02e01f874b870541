//! Scenarios across the sqs-rpc crates, and the runnable examples

//! The sqs-rpc command: call, serve, measure and check RPC services on Amazon SQS

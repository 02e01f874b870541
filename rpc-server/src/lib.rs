//! The server of sqs-rpc: typed request-response calls over Amazon SQS

//! A faithful, light Amazon SQS broker to embed in tests or to run on its own

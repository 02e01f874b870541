//! Prints the result of a call or a job.

use std::io::{self, Write};

use sqs_rpc_client::CallError;

use crate::exit::{EXIT_METHOD_ERROR, EXIT_SUCCESS, failed};

/// `source` is what gave the result, as in "the method quote".
pub(crate) fn report(
    result: Result<String, CallError<String>>,
    source: &str,
) -> anyhow::Result<u8> {
    match result {
        Ok(response) => {
            writeln!(io::stdout(), "{response}")?;
            Ok(EXIT_SUCCESS)
        }
        Err(CallError::Method(error)) => {
            writeln!(io::stdout(), "{error}")?;
            eprintln!("error: {source} returned an error");
            Ok(EXIT_METHOD_ERROR)
        }
        Err(CallError::Failed(failure)) => Err(failed(&failure)),
    }
}

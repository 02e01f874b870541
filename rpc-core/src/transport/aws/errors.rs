//! Classifies the SDK's errors by what to do next.

use std::error::Error;
use std::{io, iter};

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sqs::error::{BuildError, ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::types::BatchResultErrorEntry;

use super::region::WrongRegion;
use crate::transport::TransportErrorKind::{QueueMissing, Refused, Unavailable, Uncertain};
use crate::transport::error::TransportError;
use crate::transport::stopwatch;

pub(super) fn classify<E: ProvideErrorMetadata + Error + 'static>(
    error: SdkError<E>,
) -> TransportError {
    let was_never_signed = stopwatch::stopped_since().is_some();
    let kind = match &error {
        SdkError::ServiceError(answer) => {
            return classify_answer(answer.raw().status().as_u16(), answer.err());
        }
        _ if causes(&error).any(|cause| cause.is::<WrongRegion>()) => QueueMissing,
        SdkError::ConstructionFailure(_) => Refused,
        _ if was_never_signed => Unavailable,
        SdkError::DispatchFailure(_) if causes(&error).any(shows_nothing_was_sent) => Unavailable,
        _ => Uncertain,
    };
    // The SDK's own text is only "dispatch failure"; the reason is further down.
    let reasons: Vec<_> = causes(&error).map(ToString::to_string).collect();
    let advice = match &error {
        _ if causes(&error).any(|cause| cause.is::<CredentialsError>()) => {
            "; set AWS credentials, or check their provider"
        }
        _ if was_never_signed => "; nothing was sent, so check the AWS credentials and region",
        SdkError::DispatchFailure(_) => "; check that the endpoint is right and running",
        _ => "",
    };
    TransportError::new(kind, reasons.join(": ") + advice)
}

fn classify_answer(status: u16, error: &impl ProvideErrorMetadata) -> TransportError {
    let code = error.code().map_or_else(|| format!("HTTP {status}"), str::to_owned);
    let message = error.message().unwrap_or("no reason given; check that the endpoint is SQS");
    if matches!(status, 408 | 429) {
        return TransportError::new(Unavailable, format_args!("{code}: {message}"));
    }
    TransportError::from_sqs(&code, message, (300..500).contains(&status))
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn shows_nothing_was_sent(cause: &(dyn Error + 'static)) -> bool {
    cause.is::<CredentialsError>()
        || cause.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::ConnectionRefused)
        // How hyper reports DNS, TCP and TLS failures. Should its wording change, they count as
        // uncertain, which is safe.
        || cause.to_string() == "client error (Connect)"
}

pub(super) fn unbuildable(error: BuildError) -> TransportError {
    TransportError::new(Refused, error)
}

/// Lines up a batch's results with its `count` entries, whose ids are their positions.
pub(super) fn by_position<'a>(
    count: usize,
    successful: impl Iterator<Item = &'a str>,
    failed: &'a [BatchResultErrorEntry],
) -> Vec<Result<(), TransportError>> {
    let failed = failed.iter().map(|entry| {
        let message = entry.message().unwrap_or_default();
        (entry.id(), Err(TransportError::from_sqs(entry.code(), message, entry.sender_fault())))
    });
    let mut results = vec![None; count];
    for (id, result) in successful.map(|id| (id, Ok(()))).chain(failed) {
        if let Some(place) = id.parse().ok().and_then(|position: usize| results.get_mut(position)) {
            *place = Some(result);
        }
    }
    let unmentioned = || Err(TransportError::new(Uncertain, "SQS gave no result for this entry"));
    results.into_iter().map(|result| result.unwrap_or_else(unmentioned)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_matched_by_id_and_a_missing_one_is_uncertain() {
        let refusal = BatchResultErrorEntry::builder().id("0").code("Bad").sender_fault(true);
        let results = by_position(3, ["2", "9"].into_iter(), &[refusal.build().unwrap()]);
        let kinds: Vec<_> = results.iter().map(|r| r.as_ref().err().map(|e| e.kind())).collect();
        assert_eq!(kinds, [Some(Refused), Some(Uncertain), None]);
    }
}

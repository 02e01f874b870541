//! Queue URLs of another region than the client's.
//!
//! The SDK sends every request to its own region, whatever the URL's host. There the queue is
//! missing, or worse, has a namesake. An emulator has no regions, so to one the request is sent.

use crate::transport::TransportErrorKind::Refused;
use crate::transport::error::TransportError;

/// Each partition's two domains, as the SDK's endpoint rules have them.
const DOMAINS: [&str; 14] = [
    ".amazonaws.com",
    ".api.aws",
    ".amazonaws.com.cn",
    ".api.amazonwebservices.com.cn",
    ".amazonaws.eu",
    ".api.amazonwebservices.eu",
    ".c2s.ic.gov",
    ".api.aws.ic.gov",
    ".sc2s.sgov.gov",
    ".api.aws.scloud",
    ".cloud.adc-e.uk",
    ".api.cloud-aws.adc-e.uk",
    ".csp.hci.ic.gov",
    ".api.aws.hci.ic.gov",
];

tokio::task_local! {
    /// The region of the queue that this task's request is for, if it is not the client's.
    static OTHER_REGION: String;
}

/// Makes a request for a queue in `region`, from a client in `own`.
pub(super) async fn across<T>(
    region: &str,
    own: &str,
    request: impl Future<Output = Result<T, TransportError>>,
) -> Result<T, TransportError> {
    OTHER_REGION.scope(region.to_owned(), request).await.map_err(|error| {
        if !error.may_be_missing() && error.code() != Some("InvalidAddress") {
            return error;
        }
        let message = format!(
            "the queue is in {region}, but this client is for {own}; a caller, its server and \
             their queues must share a region"
        );
        TransportError::new(Refused, message)
    })
}

#[derive(Debug, thiserror::Error)]
#[error("the queue is not in this endpoint's region")]
pub(super) struct WrongRegion;

/// Keeps such a request from leaving for AWS.
pub(super) fn check_endpoint(endpoint: &str) -> Result<(), WrongRegion> {
    let is_wrong = |region: &String| of(endpoint).is_some_and(|it| it != region);
    if OTHER_REGION.try_with(is_wrong) == Ok(true) { Err(WrongRegion) } else { Ok(()) }
}

/// The region that a URL's host names, if that is one of SQS's.
pub(super) fn of(url: &str) -> Option<&str> {
    let host = url.split_once("://")?.1.split(['/', ':']).next()?;
    let rest = DOMAINS.into_iter().find_map(|domain| host.strip_suffix(domain))?;
    let mut labels = rest.strip_suffix(".vpce").unwrap_or(rest).rsplit('.');
    match (labels.next()?, labels.next()) {
        ("queue", region) => region.or(Some("us-east-1")),
        (region, Some("sqs" | "sqs-fips")) => Some(region),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_host_gives_its_region() {
        for (host, region) in [
            ("sqs.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("sqs.cn-north-1.amazonaws.com.cn:443", Some("cn-north-1")),
            ("sqs-fips.us-east-2.amazonaws.com", Some("us-east-2")),
            ("sqs.eu-west-1.api.aws", Some("eu-west-1")),
            ("sqs.eusc-de-east-1.amazonaws.eu", Some("eusc-de-east-1")),
            ("sqs.eusc-de-east-1.api.amazonwebservices.eu", Some("eusc-de-east-1")),
            ("sqs.cn-north-1.api.amazonwebservices.com.cn", Some("cn-north-1")),
            ("vpce-1-a.sqs.eu-west-1.vpce.amazonaws.com", Some("eu-west-1")),
            ("eu-west-1.queue.amazonaws.com", Some("eu-west-1")),
            ("queue.amazonaws.com", Some("us-east-1")),
            ("ec2-1.compute-1.amazonaws.com", None),
            ("sqs.eu-west-1.localhost.localstack.cloud:4566", None),
        ] {
            assert_eq!(of(&format!("https://{host}/1/q")), region, "{host}");
        }
        assert_eq!(of("jobs"), None);
    }
}

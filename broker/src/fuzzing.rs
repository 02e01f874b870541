//! What must hold of each parser for any input. `fuzz/` feeds these at random, and the tests by seed.

use std::time::{Duration, UNIX_EPOCH};

use hyper::Request;

use crate::http::{AccessKeys, Key};
use crate::model::access::{Caller, Channel, Identity, Rules, Tagging, judge};
use crate::model::account::Account;
use crate::model::action::ActionName;
use crate::model::number::normalise;
use crate::model::policy::Policy;
use crate::model::receipt::Receipt;
use crate::model::time::Timestamp;
use crate::wire::Parameters;

/// A form is read, or is the sender's fault.
pub fn query(form: &[u8]) {
    match Parameters::parse(&[form]).and_then(|it| it.into_request(ActionName::SendMessageBatch)) {
        Ok(request) => assert!(request["Entries"].is_array()),
        Err(error) => assert!(error.is_senders_fault()),
    }
}

/// A receipt has one handle.
pub fn receipt(handle: &str) {
    assert!(Receipt::parse(handle).is_none_or(|receipt| receipt.to_string() == handle));
}

/// A number keeps its value, and is then stable and short.
pub fn number(text: &str) {
    if let Ok(normal) = normalise(text) {
        assert_eq!(normal.parse::<f64>(), text.parse::<f64>());
        assert!(normal.len() <= 170);
        assert_eq!(normalise(&normal), Ok(normal));
    }
}

/// Whoever lacks the secret is refused, and blamed. The first line is the URI, and the rest headers.
pub fn signature(text: &str) {
    let mut lines = text.lines();
    let request = Request::post(lines.next().unwrap_or("/"));
    let headers = lines.filter_map(|line| line.split_once(": "));
    let request = headers.fold(request, |request, (name, value)| request.header(name, value));
    let Ok((head, ())) = request.body(()).map(Request::into_parts) else { return };

    let caller = Caller::Administrator(String::new()).into();
    let keys = AccessKeys(
        [("id".to_owned(), Key { secret: "not in any input".to_owned(), caller })].into(),
    );
    let new_year_2026 = UNIX_EPOCH + Duration::from_secs(1_767_225_600);
    let verified = keys.verify(&head, b"{}", "us-east-1", new_year_2026..=new_year_2026);
    assert!(verified.is_err_and(|error| error.is_senders_fault()));
}

/// Any text can be judged, as either kind of policy. As a queue's, it grants nothing against an
/// identity's denial, and a mistake in it is the sender's fault.
pub fn policy(text: &str) {
    assert!(Policy::parse(text.to_owned()).err().is_none_or(|error| error.is_senders_fault()));
    let denial =
        r#"{"Statement": {"Effect": "Deny", "Action": "sqs:PurgeQueue", "Resource": "*"}}"#;
    let Ok(plain) = Identity::user("ann").and_then(|it| it.policy(denial)) else { unreachable!() };
    let caller =
        Caller::of(&plain.clone().policy(text).unwrap_or(plain), &Account::new(0, "us-east-1"));
    let (Some(principal), rules) = (caller.principal(), Rules::stored(text)) else {
        unreachable!()
    };
    for &right in ActionName::ALL {
        let verdict = judge(&crate::model::access::Request {
            principal,
            right,
            arn: "arn:aws:sqs:us-east-1:000000000000:jobs",
            queue_policy: Some(&rules),
            queue_tags: None,
            tagging: Tagging::Nothing,
            channel: Channel::IN_PROCESS,
            now: Timestamp::LAST,
        });
        assert!(right != ActionName::PurgeQueue || verdict.is_err());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn query(
            form in "(Entries|MessageAttribute|Tags?|Name|Value|MaxResults|[0-9]{1,12}|%[0-9A-F]{0,2}|é|[.]|[.]1[.]|[&=+-]){0,40}",
        ) {
            super::query(form.as_bytes());
        }

        #[test]
        fn receipt(handle in "[A-Za-z0-9+/]{40,46}={0,2}|.{0,50}") {
            super::receipt(&handle);
        }

        #[test]
        fn number(text in "[+-]?[0-9]{1,18}([.][0-9]{0,18})?([eE][+-]?[0-9]{1,2})?|[+-]?[0-9]{0,40}[.]?[0-9]{0,40}([eE][+-]?[0-9]{0,3})?|[-+.0-9eE]{0,24}") {
            super::number(&text);
        }

        #[test]
        fn policy(
            action in r"sqs:[*?]{0,3}(PurgeQueue)?|[*]|[ -!#-\[]{0,6}",
            resource in r"(arn:aws:sqs:[*]:[*]:|[*?:]|[$][{]|aws:username|, '[a*]'|[}]|é|\\\\){0,8}",
            operator in "(ForAllValues:|ForAnyValue:)?(String|Arn|Date|Numeric|Bool|Null|IpAddress)(Not)?(Equals|Like)?(IfExists)?",
            value in r"(true|1e9|2026-01-01|T00:00Z|10[.]0[.]0[.]0|/8|[$][{]aws:userid|[*}:é]){0,4}",
        ) {
            for principal in ["", r#""Principal": "*","#] {
                super::policy(&format!(
                    r#"{{"Version": "2012-10-17", "Statement": {{"Effect": "Allow", {principal}
                    "Action": "{action}", "Resource": "{resource}",
                    "Condition": {{"{operator}": {{"aws:CurrentTime": "{value}"}}}}}}}}"#
                ));
            }
        }

        #[test]
        fn signature(
            scope in "id/20260101/us-east-1/sqs/aws4_request|[a-z/%]{0,12}",
            date in "20260101T000[0-9]00Z|[0-9]{8}T[0-9]{6}Z|[ -~]{0,16}",
            signed in "host(;x-amz-date|;a|;){0,2}",
            path in "/[a-z/.%0-9]{0,6}",
            expires in "[0-9]{0,21}",
        ) {
            super::signature(&format!(
                "{path}\nhost: h\na: \t1\nx-amz-date: {date}\nauthorization: AWS4-HMAC-SHA256 \
                 Credential={scope}, SignedHeaders={signed}, Signature=0"
            ));
            super::signature(&format!(
                "{path}?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential={scope}&X-Amz-Date={date}\
                 &X-Amz-Expires={expires}&X-Amz-SignedHeaders={signed}&X-Amz-Signature=0\nhost: h"
            ));
        }
    }
}

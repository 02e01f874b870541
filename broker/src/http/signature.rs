//! Signature V4. The broker signs the request again with `aws-sigv4`, and compares.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::signing_time;
use crate::error::{Code, Error, Result};
use crate::model::access::Caller;
use crate::wire::header;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const MAX_PRESIGNED_SECONDS: u64 = 7 * 24 * 3600;

/// The query parameters that signing adds by itself.
const PRESIGNING: [&str; 6] = [
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-SignedHeaders",
    "X-Amz-Signature",
];

/// By their ids.
#[derive(Clone, Default)]
pub(crate) struct AccessKeys(pub(crate) BTreeMap<String, Key>);

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) secret: String,
    pub(crate) caller: Arc<Caller>,
}

impl fmt::Debug for AccessKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} access keys", self.0.len())
    }
}

impl AccessKeys {
    /// Checks an administrator's HTTP Basic credentials, which is all that a browser or a scraper can send.
    pub(super) fn verify_basic(&self, head: &Parts) -> Result<()> {
        let is_valid = || {
            let encoded = header(head, &AUTHORIZATION)?.strip_prefix("Basic ")?;
            let given = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
            let (id, secret) = given.split_once(':')?;
            let key = self.0.get(id).filter(|key| key.caller.principal().is_none())?;
            // Digests have one length, so the time taken does not show the secret's.
            Some(Sha256::digest(&key.secret).ct_eq(&Sha256::digest(secret)).into())
        };
        if is_valid() == Some(true) {
            return Ok(());
        }
        Err(Code::InvalidClientTokenId.error(
            "Give the id of a key in access-keys as the user name, and its secret as the password. \
             An identity's key does not get in.",
        ))
    }

    pub(crate) fn verify(
        &self,
        head: &Parts,
        body: &[u8],
        region: &str,
        now: RangeInclusive<SystemTime>,
    ) -> Result<&Caller> {
        let claim = Claim::read(head)?;
        let scope: Vec<_> = claim.credential.splitn(5, '/').collect();
        let [key_id, _, signed_region, service, "aws4_request"] = scope[..] else {
            return Err(incomplete(
                "Credential must have the form id/date/region/sqs/aws4_request.",
            ));
        };
        let Key { secret, caller } = self.0.get(key_id).ok_or_else(|| {
            Code::InvalidClientTokenId
                .error("The security token included in the request is invalid.")
        })?;
        if (signed_region, service) != (region, "sqs") {
            return Err(mismatch(format!(
                "Credential should be scoped to the region '{region}' and the service 'sqs'."
            )));
        }
        let time = signing_time::check(&claim.date, claim.expires_in, now)?;
        let credentials = Credentials::new(key_id, secret, None, None, "sqs-broker");

        // The library would log the key's id and the canonical request at trace level.
        let expected = tracing::dispatcher::with_default(&tracing::Dispatch::none(), || {
            claim.sign(head, body, credentials, region, time)
        });
        if expected.is_some_and(|it| it.as_bytes().ct_eq(claim.signature.as_bytes()).into()) {
            return Ok(caller);
        }
        Err(mismatch(
            "The request signature we calculated does not match the signature you provided. Check \
             your AWS Secret Access Key and signing method. Consult the service documentation for \
             details."
                .to_owned(),
        ))
    }
}

/// What a request says about its own signature.
struct Claim {
    credential: String,
    date: String,
    signed_headers: String,
    signature: String,
    /// How long a presigned request is good for.
    expires_in: Option<Duration>,
}

impl Claim {
    fn read(head: &Parts) -> Result<Self> {
        let authorization = header(head, &AUTHORIZATION).and_then(|it| it.strip_prefix(ALGORITHM));
        let in_query = |name| value_of(head.uri.query()?.split('&'), &format!("X-Amz-{name}"));
        let find = |name| match authorization {
            Some(_) if name == "Date" => signing_time::claimed(head),
            Some(fields) => value_of(fields.split(','), name).map(str::to_owned),
            None => {
                in_query(name).map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned())
            }
        };
        let require =
            |name| find(name).ok_or_else(|| incomplete(format!("The signature lacks its {name}.")));

        let expires_in = match authorization {
            Some(_) => None,
            None if in_query("Algorithm") == Some(ALGORITHM) => match require("Expires")?.parse() {
                Ok(seconds @ ..=MAX_PRESIGNED_SECONDS) => Some(Duration::from_secs(seconds)),
                _ => return Err(incomplete("X-Amz-Expires must be at most a week, in seconds.")),
            },
            None => {
                return Err(Code::InvalidSecurity
                    .error("The request must be signed with Signature Version 4."));
            }
        };
        let claim = Self {
            credential: require("Credential")?,
            date: require("Date")?,
            signed_headers: require("SignedHeaders")?,
            signature: require("Signature")?,
            expires_in,
        };
        // An unsigned target would let a bystander turn one action into another.
        let is_signed = |name| claim.signed_headers.split(';').any(|signed| signed == name);
        let has = |name| head.headers.contains_key(name);
        if !(has("host") && is_signed("host"))
            || (has("x-amz-target") && !is_signed("x-amz-target"))
        {
            return Err(incomplete("The Host and X-Amz-Target headers must be signed."));
        }
        Ok(claim)
    }

    /// The signature that the holder of these credentials would have made.
    fn sign(
        &self,
        head: &Parts,
        body: &[u8],
        credentials: Credentials,
        region: &str,
        time: SystemTime,
    ) -> Option<String> {
        let mut settings = SigningSettings::default();
        // The library adds this header, which a request that has `Date` need not sign.
        let signs_it = self.signed_headers.split(';').any(|name| name == signing_time::HEADER);
        settings.excluded_headers =
            (!signs_it).then(|| vec![signing_time::HEADER.to_string().into()]);
        settings.expires_in = self.expires_in;
        let mut query: Vec<_> = head.uri.query().unwrap_or_default().split('&').collect();
        if self.expires_in.is_some() {
            settings.signature_location = SignatureLocation::QueryParams;
            query.retain(|pair| {
                !pair.split_once('=').is_some_and(|(name, _)| PRESIGNING.contains(&name))
            });
        }
        let uri = format!("{}?{}", head.uri.path(), query.join("&"));

        let mut headers = Vec::new();
        for (name, value) in &head.headers {
            if self.signed_headers.split(';').any(|signed| signed == name) {
                headers.push((name.as_str(), value.to_str().ok()?));
            }
        }
        let body = SignableBody::Bytes(body);
        let request =
            SignableRequest::new(head.method.as_str(), uri, headers.into_iter(), body).ok()?;
        let identity = credentials.into();
        let parameters = SigningParams::builder().identity(&identity).region(region).name("sqs");
        let parameters = parameters.time(time).settings(settings).build().ok()?;
        Some(sign(request, &parameters.into()).ok()?.into_parts().1)
    }
}

fn value_of<'a>(mut pairs: impl Iterator<Item = &'a str>, name: &str) -> Option<&'a str> {
    pairs.find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

fn incomplete(message: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Code::IncompleteSignature.error(message)
}

fn mismatch(message: String) -> Error {
    Code::SignatureDoesNotMatch.error(message)
}

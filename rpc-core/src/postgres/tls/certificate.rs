//! Certificates that libpq takes, restated in the form that rustls takes.
//!
//! PostgreSQL's manual makes certificates of version 1, self-signed ones that are marked as an
//! authority, and ones whose only name is the Common Name. rustls refuses all three for their form.
//! It gets a copy that says the same in its terms, and still makes every check itself. The issuer
//! signed the original and not the copy, so that signature is checked against the original.

use std::net::IpAddr;

use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{Error, RootCertStore};
use x509_cert::der::asn1::{Ia5String, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};
use x509_cert::name::Name;
use x509_cert::{Certificate, Version};

/// The server's own certificate. Most need no restating, and stay as they came.
pub(super) struct ServerCertificate<'a> {
    pub(super) der: CertificateDer<'a>,
    restated: Option<SignedPart>,
}

/// The part of a certificate that its issuer's signature covers.
#[derive(Debug)]
struct SignedPart {
    original: Vec<u8>,
    copy: Vec<u8>,
}

impl<'a> ServerCertificate<'a> {
    /// With `needs_name`, the Common Name stands in for a missing subjectAltName.
    pub(super) fn new(sent: &'a [u8], needs_name: bool) -> Self {
        match restate(sent, needs_name) {
            Some((der, signed)) => Self { der: der.into(), restated: Some(signed) },
            None => Self { der: sent.into(), restated: None },
        }
    }

    pub(super) fn verify_chain(
        &self,
        roots: &RootCertStore,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<(), Error> {
        let restated = self.restated.as_ref();
        let algorithms: Vec<_> =
            algorithms.iter().map(|&algorithm| OnOriginal { algorithm, restated }).collect();
        let algorithms: Vec<_> = algorithms.iter().map(|it| it as _).collect();
        let own = ParsedCertificate::try_from(&self.der)?;
        verify_server_cert_signed_by_trust_anchor(&own, roots, intermediates, now, &algorithms)
    }
}

/// `None` leaves rustls to judge what was sent. The copy must follow from the signed part alone.
fn restate(sent: &[u8], needs_name: bool) -> Option<(Vec<u8>, SignedPart)> {
    let mut certificate = Certificate::from_der(sent).ok()?;
    // Two parsers could read a loose encoding differently.
    if certificate.to_der().ok()? != sent {
        return None;
    }
    let signed = &mut certificate.tbs_certificate;
    let original = signed.to_der().ok()?;
    signed.version = Version::V3;
    let mut extensions = signed.extensions.take().unwrap_or_default();
    // It still has to be signed by a trusted key, which for a self-signed one is its own.
    if signed.subject == signed.issuer {
        extensions.retain(|it| it.extn_id != BasicConstraints::OID);
    }
    // As a subjectAltName, the name also falls under its issuers' name constraints.
    if needs_name && extensions.iter().all(|it| it.extn_id != SubjectAltName::OID) {
        extensions.extend(common_name_as_alternative(&signed.subject));
    }
    signed.extensions = (!extensions.is_empty()).then_some(extensions);
    let copy = signed.to_der().ok()?;
    (copy != original).then_some((certificate.to_der().ok()?, SignedPart { original, copy }))
}

/// Like libpq, this reads only the first Common Name.
fn common_name_as_alternative(subject: &Name) -> Option<Extension> {
    let common = subject.0.iter().flat_map(|it| it.0.iter()).find(|it| it.oid == COMMON_NAME)?;
    let text = str::from_utf8(common.value.value()).ok()?;
    let name = match text.parse::<IpAddr>() {
        Ok(address) => address.into(),
        Err(_) => GeneralName::DnsName(Ia5String::new(text).ok()?),
    };
    let extn_value = OctetString::new(SubjectAltName(vec![name]).to_der().ok()?).ok()?;
    Some(Extension { extn_id: SubjectAltName::OID, critical: false, extn_value })
}

/// An algorithm that, when asked about the copy, checks the original.
#[derive(Debug)]
struct OnOriginal<'a> {
    algorithm: &'a dyn SignatureVerificationAlgorithm,
    restated: Option<&'a SignedPart>,
}

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let restated = self.restated.filter(|it| it.copy == message);
        self.algorithm.verify_signature(key, restated.map_or(message, |it| &it.original), signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::crypto::aws_lc_rs::default_provider;
    use rustls::pki_types::pem::PemObject;

    use super::*;

    const SELF_SIGNED_VERSION_1: &str = "
-----BEGIN CERTIFICATE-----
MIHUMIGHAhRpma97lJyBxabToxKAtbT1qlvJajAFBgMrZXAwDTELMAkGA1UEAwwC
ZGIwHhcNMjYxMjMwMDUxMzU1WhcNMjYxMjMxMDUxMzU1WjANMQswCQYDVQQDDAJk
YjAqMAUGAytlcAMhAEeWK2+QzqpPN57eYOGm8p4+z+gI3KHW3muU2T7rYyT4MAUG
AytlcANBAOV3yNm8RIDaxwpHO1s1r+K4n4eEmlhV1i9Vx7aVFCrWKz7yasMIFRNK
0SOS44uPEjqgJN9Dipb5T02sjuNYKQI=
-----END CERTIFICATE-----";
    const WHILE_VALID: Duration = Duration::from_secs(1798607695);

    #[test]
    fn no_bit_of_a_restated_certificate_can_be_changed() {
        let genuine = CertificateDer::from_pem_slice(SELF_SIGNED_VERSION_1.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(genuine.clone()).unwrap();
        let algorithms = default_provider().signature_verification_algorithms.all;
        let now = UnixTime::since_unix_epoch(WHILE_VALID);
        let verify = |sent: &[u8]| {
            ServerCertificate::new(sent, true).verify_chain(&roots, &[], now, algorithms)
        };
        verify(&genuine).unwrap();
        for bit in 0..genuine.len() * 8 {
            let mut changed = genuine.to_vec();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(verify(&changed).is_err(), "bit {bit}");
        }
        assert!((0..genuine.len()).all(|length| verify(&genuine[..length]).is_err()));
        // The copy bears the issuer's signature, but is not what the issuer signed.
        assert!(verify(&ServerCertificate::new(&genuine, true).der).is_err());
    }
}

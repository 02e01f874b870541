//! TLS, checked as far as libpq's `sslmode` asks.

mod certificate;

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::certificate::ServerCertificate;

/// What must be true of the server's certificate.
#[derive(Default)]
pub(super) struct Verification {
    pub(super) chain: bool,
    pub(super) name: bool,
    /// A PEM file, or `system`. Naming either asks for the chain to be checked.
    pub(super) roots: Option<String>,
}

impl Verification {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let roots = (self.chain || self.roots.is_some()).then(|| self.read_roots()).transpose()?;
        // Anyone can get a certificate that the system trusts, for a name of their own.
        let name = self.name || self.roots.as_deref().is_none_or(|roots| roots == "system");
        let verifier =
            Verifier { roots, name, algorithms: provider.signature_verification_algorithms };
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?.dangerous();
        let mut config =
            builder.with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn read_roots(&self) -> Result<RootCertStore, String> {
        let certificates = match self.roots.as_deref() {
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| format!("sslrootcert {file}: {error}"))?,
        };
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(certificates) {
            (0, _) => {
                Err("there is no certificate to trust; give a PEM file as sslrootcert".to_owned())
            }
            _ => Ok(roots),
        }
    }
}

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is only encrypted.
    roots: Option<RootCertStore>,
    name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let own = ServerCertificate::new(own, self.name);
            own.verify_chain(roots, intermediates, now, self.algorithms.all)?;
            if self.name {
                verify_server_name(&ParsedCertificate::try_from(&own.der)?, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let own = ServerCertificate::new(own, false);
        crypto::verify_tls12_signature(message, &own.der, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let own = ServerCertificate::new(own, false);
        crypto::verify_tls13_signature(message, &own.der, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

//! TLS on rustls: whom to trust, and what went wrong in a user's words.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hotcold_model::wire::protocol::{Negotiated, TlsSpec, Trust};
use hotcold_model::{Context, Problem};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct,
    Error, RootCertStore, SignatureScheme,
};

use super::Received;
use hotcold_protocol::http::only_http2;

pub struct TlsClient {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    identity: Arc<NoIdentity>,
}

/// Presents no certificate, but notes whether a server asked for one.
#[derive(Debug, Default)]
struct NoIdentity(AtomicBool);

impl ResolvesClientCert for NoIdentity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

/// The certificates in a PEM text. Fails unless there are some, and all are whole.
pub fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, Problem> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).map(|read| {
        read.ok().filter(|it| {
            ParsedCertificate::try_from(it).is_ok()
                || RootCertStore::empty().add(it.clone()).is_ok()
        })
    });
    match all.collect::<Option<Vec<_>>>() {
        None => {
            Err(Problem::new("a certificate in it is cut short or damaged", "copy the file again"))
        }
        Some(all) if all.is_empty() => Err(Problem::new(
            "it holds no certificate in PEM",
            "give `ca` the certificate of the server, or of its issuer",
        )),
        Some(all) => Ok(all),
    }
}

impl TlsClient {
    pub fn new(spec: &TlsSpec, is_http: bool) -> Result<Self, Problem> {
        #[allow(
            deprecated,
            reason = "aws-lc adds post-quantum key exchange, and minutes to a build"
        )]
        let mut provider = crypto::ring::default_provider();
        // In the order of browsers. rustls would begin with P-384, which is many times dearer.
        provider.kx_groups = vec![X25519, SECP256R1, SECP384R1];
        let provider = Arc::new(provider);
        let (roots, listed) = match &spec.trust {
            Trust::Anyone => (None, Vec::new()),
            Trust::System => (Some(rustls_native_certs::load_native_certs().certs), Vec::new()),
            Trust::Only(pem) => certificates(pem).map(|listed| (Some(listed.clone()), listed))?,
        };
        let chains = |roots: Vec<CertificateDer<'static>>| {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots);
            let verifier =
                WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone());
            verifier.build().map_err(|_| {
                Problem::new(
                    "there is no certificate to trust",
                    "give `ca` a PEM file that holds one",
                )
            })
        };
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { chains: roots.map(chains).transpose()?, listed, algorithms };
        let identity = Arc::new(NoIdentity::default());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .cannot("set up TLS")?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_cert_resolver(identity.clone());
        // Each connection stands for another user, so none resumes the session of an earlier one.
        config.resumption = Resumption::disabled();
        config.alpn_protocols.extend(is_http.then(|| b"http/1.1".into()));
        let name = ServerName::try_from(spec.name.clone()).cannot_with_remedy(
            format!("use `{}` as a name in TLS", spec.name),
            "set `server_name`",
        )?;
        Ok(Self { config: config.into(), name, identity })
    }

    pub fn was_asked_for_certificate(&self) -> bool {
        self.identity.0.load(Ordering::Relaxed)
    }

    pub fn connect(&self) -> io::Result<Box<ClientConnection>> {
        let mut session =
            ClientConnection::new(self.config.clone(), self.name.clone()).map_err(explained)?;
        // A connection has one batch in flight at most, and takes it whole.
        session.set_buffer_limit(None);
        Ok(session.into())
    }
}

/// Takes the bytes of one read, and puts what they hold into `plain`, which has room for it.
pub fn decrypt(
    session: &mut ClientConnection,
    mut input: &[u8],
    plain: &mut [u8],
) -> io::Result<Received> {
    let mut received = Received { count: 0, is_full: false, has_ended: input.is_empty() };
    while !input.is_empty() && !received.has_ended {
        session.read_tls(&mut input)?;
        let state = session.process_new_packets().map_err(explained)?;
        let end = received.count + state.plaintext_bytes_to_read();
        session.reader().read_exact(&mut plain[received.count..end])?;
        (received.count, received.has_ended) = (end, state.peer_has_closed());
    }
    Ok(received)
}

pub fn negotiated(session: &ClientConnection) -> Option<Negotiated> {
    Some(Negotiated {
        version: session.protocol_version()?.as_str()?.replace('_', "."),
        cipher: session.negotiated_cipher_suite()?.suite().as_str()?.into(),
    })
}

fn explained(error: Error) -> io::Error {
    use AlertDescription::{
        HandshakeFailure, InsufficientSecurity, NoApplicationProtocol, ProtocolVersion,
        UnrecognisedName,
    };
    use CertificateError::{
        BadSignature, Expired, ExpiredContext, NotValidForName, NotValidForNameContext,
        UnknownIssuer,
    };
    let trust = "give `ca` a file with its own or its issuer's certificate, or skip the check with `insecure`";
    let untrusted = "the server's certificate is not signed by a trusted issuer";
    let problem = match &error {
        Error::InvalidCertificate(UnknownIssuer | BadSignature) => Problem::new(untrusted, trust),
        _ if is_authority(&error) => Problem::new(untrusted, trust),
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => Problem::new(
            "the server's certificate has expired",
            "renew it, or skip the check with `insecure`",
        ),
        Error::InvalidCertificate(why) => Problem::new(
            format!("the server's certificate is not valid: {why}")
                .replace("DnsName(\"", "\"")
                .replace("\")", "\""),
            match why {
                NotValidForName | NotValidForNameContext { .. } => {
                    "set `server_name` to a name from its subjectAltName (openssl req sets one with `-addext subjectAltName=DNS:localhost`), or skip the check with `insecure`"
                }
                _ => "skip the check with `insecure`",
            },
        ),
        Error::InvalidMessage(_) => Problem::new(
            "the server's answer is not TLS",
            "if this is a plain port, turn `tls` off, and use a scheme without it",
        ),
        Error::AlertReceived(NoApplicationProtocol) => only_http2(),
        Error::AlertReceived(UnrecognisedName) => Problem::new(
            "the server does not know the name that was sent in TLS",
            "set `server_name` to one of its names",
        ),
        Error::AlertReceived(ProtocolVersion) => {
            Problem::new("the server has neither TLS 1.2 nor 1.3", "turn one of them on")
        }
        Error::AlertReceived(HandshakeFailure | InsufficientSecurity) => Problem::new(
            "the server refused the TLS handshake",
            "hotcold offers AES-GCM and ChaCha20 over X25519, P-256 or P-384, for a certificate with an RSA, Ed25519, P-256 or P-384 key; check that the server has one of each, for this `server_name`",
        ),
        _ => Problem::new(format!("TLS failed: {error}"), ""),
    };
    io::Error::new(ErrorKind::InvalidData, problem)
}

/// Whether a certificate was refused only because it is an authority's. Its dates are valid.
fn is_authority(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
}

#[derive(Debug)]
struct Verifier {
    /// Missing if any certificate will do.
    chains: Option<Arc<WebPkiServerVerifier>>,
    /// The certificates that the user named.
    listed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The user trusts this very certificate, whoever signed it. `openssl req -x509` marks its
            // self-signed ones as authorities. Either error comes after the check of the dates.
            Err(error)
                if (is_authority(&error) || error == CertificateError::UnknownIssuer.into())
                    && self.listed.contains(certificate) =>
            {
                verify_server_name(&certificate.try_into()?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.as_ref().map_or(Ok(HandshakeSignatureValid::assertion()), |chains| {
            chains.verify_tls12_signature(message, certificate, signature)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.as_ref().map_or(Ok(HandshakeSignatureValid::assertion()), |chains| {
            chains.verify_tls13_signature(message, certificate, signature)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

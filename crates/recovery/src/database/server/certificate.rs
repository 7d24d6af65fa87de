//! Verifying a server's certificate, including those that PostgreSQL's manual has its readers make.
//!
//! webpki decides first. It refuses three things that those recipes give and libpq accepts: a
//! server's certificate that is also a CA's, one of X.509 version 1, and a name that is only in the
//! Common Name. They are accepted here under the user's own roots, and never under the system's.
//! The signatures, the dates and the name are checked all the same.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_cert::Certificate;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};

/// The most certificates that may lie between a server's and a root.
const MAX_INTERMEDIATES: usize = 6;

#[derive(Debug)]
pub(super) struct Verifier {
    pub standard: Arc<WebPkiServerVerifier>,
    pub own_roots: Vec<CertificateDer<'static>>,
    /// Only webpki reads revocation lists.
    pub checks_revocation: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Whether the certificate is one of the user's roots, or a chain of signatures leads to one.
    fn is_under_own_root(
        &self,
        server: &Certificate,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> bool {
        let usable = |list: &[CertificateDer<'_>]| {
            let parsed = list.iter().filter_map(|der| Certificate::from_der(der).ok());
            Vec::from_iter(parsed.filter(|certificate| is_usable(certificate, now)))
        };
        let (roots, intermediates) = (usable(&self.own_roots), usable(intermediates));
        if !is_usable(server, now) {
            return false;
        }
        if roots.contains(server) {
            return true;
        }
        let mut subject = server;
        for below in 0..=MAX_INTERMEDIATES {
            let issued = |issuer: &&Certificate| {
                may_issue(issuer, below) && self.is_signed_by(subject, issuer).is_some()
            };
            if roots.iter().any(|root| issued(&root)) {
                return true;
            }
            let Some(issuer) = intermediates.iter().find(issued) else { return false };
            subject = issuer;
        }
        false
    }

    fn is_signed_by(&self, subject: &Certificate, issuer: &Certificate) -> Option<()> {
        let (message, signature) =
            (subject.tbs_certificate.to_der().ok()?, subject.signature.as_bytes()?);
        (subject.tbs_certificate.issuer == issuer.tbs_certificate.subject
            && verifies(&public_key(issuer).ok()?, self.algorithms.all, &message, signature))
        .then_some(())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let refusal = match self.standard.verify_server_cert(server, intermediates, name, ocsp, now)
        {
            Ok(verified) => return Ok(verified),
            Err(refusal) => refusal,
        };
        // webpki looks at the name last, so it has then checked the chain against the lists.
        let is_only_the_name = matches!(
            refusal,
            Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })
        );
        let Ok(server) = Certificate::from_der(server) else { return Err(refusal) };
        if self.checks_revocation && !is_only_the_name
            || !self.is_under_own_root(&server, intermediates, now)
        {
            return Err(refusal);
        }
        let presented = names_for(&server, name);
        if presented.iter().any(|presented| names_match(presented, name)) {
            return Ok(ServerCertVerified::assertion());
        }
        Err(CertificateError::NotValidForNameContext { expected: name.to_owned(), presented }
            .into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = key_of_version_1(server) else {
            return self.standard.verify_tls12_signature(message, server, signed);
        };
        let mut schemes = self.algorithms.mapping.iter().filter(|(it, _)| *it == signed.scheme);
        match schemes.any(|(_, algorithms)| verifies(&key, algorithms, message, signed.signature()))
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match key_of_version_1(server) {
            Some(key) => {
                verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            }
            None => self.standard.verify_tls13_signature(message, server, signed),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

/// webpki cannot find the key in such a certificate.
fn key_of_version_1(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let certificate = Certificate::from_der(certificate).ok()?;
    public_key(&certificate)
        .ok()
        .filter(|_| certificate.tbs_certificate.version == x509_cert::Version::V1)
}

fn public_key(of: &Certificate) -> x509_cert::der::Result<SubjectPublicKeyInfoDer<'static>> {
    of.tbs_certificate.subject_public_key_info.to_der().map(Into::into)
}

fn verifies(
    key: &SubjectPublicKeyInfoDer<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.iter().any(|&it| key.verify_signature(it, message, signature).is_ok())
    })
}

/// Whether it is in date, may serve a TLS server, and has no restriction that is not checked here.
fn is_usable(certificate: &Certificate, now: UnixTime) -> bool {
    const CHECKED: [x509_cert::der::oid::ObjectIdentifier; 4] =
        [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let fields = &certificate.tbs_certificate;
    let [from, until] = [fields.validity.not_before, fields.validity.not_after]
        .map(|time| time.to_unix_duration().as_secs());
    let mut extensions = fields.extensions.iter().flatten();
    (from..=until).contains(&now.as_secs())
        && extensions.all(|it| {
            CHECKED.contains(&it.extn_id) || !it.critical && it.extn_id != NameConstraints::OID
        })
        && fields.get::<ExtendedKeyUsage>().is_ok_and(|usage| {
            usage.is_none_or(|(_, usage)| usage.0.contains(&rfc5280::ID_KP_SERVER_AUTH))
        })
}

/// Whether it is a CA's, and allows that many intermediate certificates below it.
fn may_issue(issuer: &Certificate, below: usize) -> bool {
    let fields = &issuer.tbs_certificate;
    let Ok(Some((_, constraints))) = fields.get::<BasicConstraints>() else { return false };
    constraints.ca
        && constraints.path_len_constraint.is_none_or(|most| below <= most.into())
        && fields
            .get::<KeyUsage>()
            .is_ok_and(|it| it.is_none_or(|(_, usage)| usage.key_cert_sign()))
}

/// The names that libpq compares with a host: the alternative names, and the Common Name unless one
/// of those is of the host's kind.
fn names_for(certificate: &Certificate, host: &ServerName<'_>) -> Vec<String> {
    let fields = &certificate.tbs_certificate;
    let Ok(alternatives) = fields.get::<SubjectAltName>() else { return Vec::new() };
    let (mut names, mut has_hosts_kind) = (Vec::new(), false);
    for name in alternatives.into_iter().flat_map(|(_, names)| names.0) {
        match name {
            GeneralName::DnsName(name) => {
                has_hosts_kind |= matches!(host, ServerName::DnsName(_));
                names.push(name.to_string());
            }
            GeneralName::IpAddress(octets) => {
                has_hosts_kind |= matches!(host, ServerName::IpAddress(_));
                let v4 = <[u8; 4]>::try_from(octets.as_bytes()).map(IpAddr::from);
                let address =
                    v4.or_else(|_| <[u8; 16]>::try_from(octets.as_bytes()).map(IpAddr::from));
                names.extend(address.iter().map(IpAddr::to_string));
            }
            _ => {}
        }
    }
    if !has_hosts_kind {
        let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
        let common = attributes.find(|attribute| attribute.oid == rfc4519::CN);
        names.extend(common.map(|it| String::from_utf8_lossy(it.value.value()).into_owned()));
    }
    names
}

/// A leading `*` stands for one label of a DNS name.
fn names_match(presented: &str, host: &ServerName<'_>) -> bool {
    let text = host.to_str();
    match (presented.strip_prefix("*."), host) {
        (Some(domain), ServerName::DnsName(_)) => {
            text.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
        }
        _ => presented.eq_ignore_ascii_case(&text),
    }
}

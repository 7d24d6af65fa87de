//! The files and versions that libpq's `ssl…` parameters name, as a rustls client.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_detached::BoxError;
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Verifier;
use super::parameters::{Parameters, in_home};

/// TLS settings. Without its parameter, a file comes from `~/.postgresql` if it exists there.
#[derive(Debug, Clone)]
pub(in crate::database) struct Tls {
    /// The user's own roots.
    roots: Option<PathBuf>,
    trusts_system: bool,
    revocations: Option<PathBuf>,
    revocation_dir: Option<PathBuf>,
    /// Our certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

impl Tls {
    pub(super) fn new(parameters: &Parameters) -> Result<Self, String> {
        let usual = |name: &str| in_home(&format!(".postgresql/{name}"));
        let file = |key, name| parameters.path(key).or(usual(name).filter(|file| file.exists()));
        let is_system = parameters.get("sslrootcert") == Some("system");

        let sends_certificate =
            parameters.choice("sslcertmode", &[("disable", false), ("allow", true)])?;
        let certificate =
            file("sslcert", "postgresql.crt").filter(|_| sends_certificate != Some(false));
        let key = parameters.path("sslkey").or_else(|| usual("postgresql.key"));

        let names = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let least = parameters.choice("ssl_min_protocol_version", &names)?.unwrap_or(2);
        let most = parameters.choice("ssl_max_protocol_version", &names)?.unwrap_or(3);
        let versions = [(2, &TLS12), (3, &TLS13)].into_iter();
        let versions = versions.filter(|(minor, _)| (least..=most).contains(minor));
        let versions = Vec::from_iter(versions.map(|(_, version)| version));
        if versions.is_empty() {
            return Err("its TLS versions must include TLSv1.2 or TLSv1.3".to_owned());
        }
        Ok(Self {
            roots: file("sslrootcert", "root.crt").filter(|_| !is_system),
            trusts_system: is_system || parameters.get("sslrootcert").is_none(),
            revocations: file("sslcrl", "root.crl"),
            revocation_dir: parameters.path("sslcrldir"),
            identity: certificate.zip(key),
            versions,
            sends_name: parameters.get("sslsni") != Some("0"),
        })
    }

    /// Reads files, so it blocks.
    pub(in crate::database) fn connector(&self) -> Result<MakeRustlsConnect, BoxError> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs only `cc`")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider));
        let builder = builder.with_protocol_versions(&self.versions)?.dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::new(self.verifier(&provider)?));
        let mut config = match &self.identity {
            Some((certificate, key)) => {
                let key = provider.key_provider.load_private_key(read_key(key)?)?;
                let identity = CertifiedKey::new(read_pem("sslcert", certificate)?, key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        };
        // A server requires this of `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        config.enable_sni = self.sends_name;
        Ok(MakeRustlsConnect::new(config))
    }

    fn verifier(&self, provider: &Arc<CryptoProvider>) -> Result<Verifier, BoxError> {
        let own: Vec<CertificateDer<'static>> = match &self.roots {
            Some(file) => read_pem("sslrootcert", file)?,
            None => Vec::new(),
        };
        let mut roots = RootCertStore::empty();
        own.iter().try_for_each(|root| roots.add(root.clone()))?;
        if self.trusts_system {
            // One that cannot be read is not trusted, and the handshake says if it was needed.
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if roots.is_empty() {
            return Err("this system trusts no certificate; name one with sslrootcert=FILE".into());
        }
        let revocations = self.read_revocations()?;
        let checks_revocation = !revocations.is_empty();
        let standard =
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(provider));
        Ok(Verifier {
            standard: standard.with_crls(revocations).build()?,
            own_roots: own,
            checks_revocation,
            algorithms: provider.signature_verification_algorithms,
        })
    }

    fn read_revocations(&self) -> Result<Vec<CertificateRevocationListDer<'static>>, String> {
        let mut lists = match &self.revocations {
            Some(file) => read_pem("sslcrl", file)?,
            None => Vec::new(),
        };
        if let Some(dir) = &self.revocation_dir {
            let unreadable = |error| format!("cannot read sslcrldir {dir:?}: {error}");
            for entry in fs::read_dir(dir).map_err(unreadable)? {
                // `openssl rehash` names each list HASH.rN.
                let file = entry.map_err(unreadable)?.path();
                let suffix = file.extension().and_then(|it| it.to_str()?.strip_prefix('r'));
                if suffix.is_some_and(|number| number.parse::<u32>().is_ok()) {
                    lists.extend(read_pem("sslcrldir", &file)?);
                }
            }
        }
        Ok(lists)
    }
}

fn read_pem<T: PemObject>(parameter: &str, file: &Path) -> Result<Vec<T>, String> {
    match T::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<T>, _>>) {
        Ok(items) if items.is_empty() => {
            Err(format!("{parameter} {file:?} holds no PEM of that kind"))
        }
        items => items.map_err(|error| format!("cannot read {parameter} {file:?}: {error}")),
    }
}

/// As in libpq, only its owner may use a key, and its group too if the owner is root.
fn read_key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let found =
        fs::metadata(file).map_err(|error| format!("cannot read sslkey {file:?}: {error}"))?;
    if found.mode() & if found.uid() == 0 { 0o037 } else { 0o077 } != 0 {
        return Err(format!("others may use sslkey {file:?}; `chmod 600` makes it private"));
    }
    PrivateKeyDer::from_pem_file(file).map_err(|error| {
        format!("cannot read sslkey {file:?}, which must be PEM and not encrypted: {error}")
    })
}

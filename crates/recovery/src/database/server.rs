//! A PostgreSQL server: its URL, and how far the way to it is trusted.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use exeunt_detached::{BoxError, describe, escaped};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::InvalidDatabase;

#[derive(Clone)]
pub(super) struct Server {
    pub(super) config: Config,
    /// Whom to trust, if not the system's roots.
    roots: Option<PathBuf>,
}

impl Server {
    /// Reads files, so it blocks.
    pub(super) fn tls(&self) -> Result<MakeRustlsConnect, BoxError> {
        let mut roots = RootCertStore::empty();
        match (self.config.get_ssl_mode(), &self.roots) {
            (SslMode::Disable, _) => {}
            (_, Some(file)) => {
                let unreadable = |error| format!("cannot read sslrootcert {file:?}: {error}");
                for root in CertificateDer::pem_file_iter(file).map_err(unreadable)? {
                    roots.add(root.map_err(unreadable)?)?;
                }
            }
            // One that cannot be read is not trusted, and the handshake says if it was needed.
            (_, None) => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            }
        }
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs only `cc`")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(Arc::new(provider));
        let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
        Ok(MakeRustlsConnect::new(config.with_no_client_auth()))
    }
}

impl FromStr for Server {
    type Err = InvalidDatabase;

    fn from_str(url: &str) -> Result<Self, InvalidDatabase> {
        let invalid = |why: &str| InvalidDatabase(format!("the ledger's URL is not valid: {why}"));
        // The driver ends the password at the first `@`, and the rest of it would be shown as a host.
        let (_, rest) = url.split_once("://").unwrap_or_default();
        if rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['@', '/', '?'])) {
            return Err(invalid("write @, / and ? in a name or a password as %40, %2F and %3F"));
        }

        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", "disable")) => mode = Some(SslMode::Disable),
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => {
                    mode = Some(SslMode::Require);
                }
                Some(("sslmode", _)) => {
                    return Err(invalid("sslmode is disable, require, verify-ca or verify-full"));
                }
                Some(("sslrootcert", file)) => {
                    roots = Some(percent_decode_str(file).decode_utf8_lossy().into_owned());
                }
                Some(_) | None => others.push(parameter),
            }
        }
        let mut config: Config =
            format!("{base}?{}", others.join("&")).parse().map_err(|error| {
                match query.contains("password=") {
                    // What the driver takes for an unknown option may be the end of the password.
                    true => invalid("check its options, and write & in a password as %26"),
                    false => invalid(describe(&error).as_str()),
                }
            })?;
        if config.get_hosts().is_empty() {
            return Err(invalid("it names no host; for a socket, add ?host=DIRECTORY"));
        }

        let is_near = config.get_hosts().iter().all(is_on_this_machine)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let usual = if is_near && roots.is_none() { SslMode::Disable } else { SslMode::Require };
        config.ssl_mode(mode.unwrap_or(usual));
        if config.get_application_name().is_none() {
            config.application_name("exeunt");
        }
        Ok(Self { config, roots: roots.filter(|file| file != "system").map(PathBuf::from) })
    }
}

fn is_on_this_machine(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
    }
}

/// Built from the parts that are safe to show, rather than by hiding the one that is not.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.config;
        let place = |(index, host): (usize, &Host)| {
            let port = config.get_ports().get(index).or(config.get_ports().first());
            match host {
                Host::Tcp(name) => format!("{name}:{}", port.unwrap_or(&5432)),
                Host::Unix(directory) => format!("[{}]", directory.display()),
            }
        };
        let places: Vec<String> = config.get_hosts().iter().enumerate().map(place).collect();
        let user = config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let name = config.get_dbname().unwrap_or_default();
        escaped(&format!("postgres://{user}{}/{name}", places.join(","))).fmt(f)
    }
}

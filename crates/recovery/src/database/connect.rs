//! Finding the host to use among those that a URL lists, in libpq's order.

use std::net::IpAddr;
use std::pin::Pin;
use std::time::Duration;

use exeunt_detached::{blocking, describe};
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::postgres::{drive, fault, timed_out};
use super::server::{Endpoint, Passfile, Password, Role, Server, Tls};
use crate::{LedgerError, LedgerFault};

/// It does nothing unless it is polled.
pub(super) type Connection = Pin<Box<dyn Future<Output = Result<(), Error>> + Send>>;

const ROLE: &str = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'";

pub(super) struct Connector {
    pub(super) server: Server,
    tls: Option<MakeRustlsConnect>,
    /// For each address, and for each lookup of a name.
    timeout: Duration,
}

/// Why one address gave no session.
enum ConnectError {
    /// The next address is tried.
    Unavailable(LedgerError),
    /// The server turned the login down. Trying it on the next would only repeat that.
    Refused(LedgerError),
}

impl Connector {
    pub(super) async fn new(server: Server, timeout: Duration) -> Result<Self, LedgerError> {
        let files = server.tls.clone();
        let tls =
            blocking("TLS files", move || files.as_ref().map(Tls::connector).transpose()).await;
        let tls = tls.map_err(|lost| unreachable(&lost))?.map_err(|error| unreachable(&*error))?;
        Ok(Self { timeout: server.connect_timeout.unwrap_or(timeout), server, tls })
    }

    pub(super) async fn connect(&self) -> Result<(Client, Connection), LedgerError> {
        // It is read for each connection, so a long watch outlasts a change of password.
        let path = self.server.passfile.clone();
        let passfile = blocking("password file", move || Passfile::read(path.as_deref())).await;
        let passfile = passfile.map_err(|lost| unreachable(&lost))?;
        let (endpoints, mut failures) = (self.ordered(self.server.endpoints.clone()), Vec::new());
        for &role in self.server.wanted {
            failures.clear();
            for endpoint in &endpoints {
                match self.try_host(endpoint, role, &passfile).await {
                    Ok(session) => return Ok(session),
                    Err(ConnectError::Refused(error)) => return Err(error),
                    Err(ConnectError::Unavailable(error)) => {
                        let error = if endpoints.len() == 1 { error } else { error.at(endpoint) };
                        failures.push(error.detail);
                    }
                }
            }
        }
        Err(LedgerFault::Unreachable.because(failures.join("; ")))
    }

    async fn try_host(
        &self,
        endpoint: &Endpoint,
        role: Role,
        passfile: &Passfile,
    ) -> Result<(Client, Connection), ConnectError> {
        let mut failure = LedgerFault::Unreachable.because("its name has no address");
        for address in self.addresses(endpoint).await.map_err(ConnectError::Unavailable)? {
            let (config, password) = self.server.config_for(endpoint, address, passfile);
            match timeout(self.timeout, self.log_in(&config)).await {
                Ok(Ok(session)) => {
                    return self.check(session, role).await.map_err(ConnectError::Unavailable);
                }
                Ok(Err(error)) => match classify(error, password) {
                    ConnectError::Unavailable(error) => failure = error,
                    refused @ ConnectError::Refused(_) => return Err(refused),
                },
                Err(_) => failure = timed_out(self.timeout),
            }
        }
        Err(ConnectError::Unavailable(failure))
    }

    /// `None` stands for a socket.
    async fn addresses(&self, endpoint: &Endpoint) -> Result<Vec<Option<IpAddr>>, LedgerError> {
        if endpoint.address.is_some() || endpoint.is_socket() {
            return Ok(vec![endpoint.address]);
        }
        let found = timeout(self.timeout, lookup_host((&*endpoint.host, endpoint.port))).await;
        let found =
            found.map_err(|_| timed_out(self.timeout))?.map_err(|error| unreachable(&error))?;
        Ok(self.ordered(found.map(|address| Some(address.ip())).collect()))
    }

    async fn log_in(&self, config: &Config) -> Result<(Client, Connection), Error> {
        match self.tls.clone() {
            Some(tls) => config.connect(tls).await.map(|(it, on)| (it, Box::pin(on) as Connection)),
            None => config.connect(NoTls).await.map(|(it, on)| (it, Box::pin(on) as Connection)),
        }
    }

    async fn check(
        &self,
        (client, mut connection): (Client, Connection),
        role: Role,
    ) -> Result<(Client, Connection), LedgerError> {
        if role == Role::Any {
            return Ok((client, connection));
        }
        let rows = drive(&mut connection, self.timeout, client.query_typed(ROLE, &[])).await?;
        let is = |column| rows.first().and_then(|row| row.try_get::<usize, bool>(column).ok());
        let (fits, otherwise) = match role {
            Role::Any | Role::Primary => (is(0) == Some(false), "a standby"),
            Role::Standby => (is(0) == Some(true), "not a standby"),
            Role::ReadWrite => (is(1) == Some(false), "read-only"),
            Role::ReadOnly => (is(1) == Some(true), "not read-only"),
        };
        fits.then_some((client, connection)).ok_or_else(|| {
            let why = format!("it is {otherwise}, which target_session_attrs rules out");
            LedgerFault::Unreachable.because(why)
        })
    }

    fn ordered<T>(&self, mut items: Vec<T>) -> Vec<T> {
        if self.server.is_shuffled {
            fastrand::shuffle(&mut items);
        }
        items
    }
}

/// Adds advice to a connection error. The driver's own errors have no codes, so their text is matched.
fn classify(error: Error, password: Password) -> ConnectError {
    let words = describe(&error).to_string();
    let refused = |why: String| ConnectError::Refused(LedgerFault::Refused.because(why));
    match (error.code(), password) {
        (Some(&SqlState::CANNOT_CONNECT_NOW), _) => ConnectError::Unavailable(fault(error)),
        (Some(_), _) if words.contains("no encryption") => {
            refused(format!("{words}; sslmode=require asks for TLS"))
        }
        (Some(&SqlState::INVALID_PASSWORD), Password::FromFile { has_outer_space }) => {
            let space = if has_outer_space { ", and begins or ends with a space" } else { "" };
            refused(format!("{words}; the password is from the password file{space}"))
        }
        (Some(_), _) => ConnectError::Refused(fault(error)),
        (None, Password::Lacking(why)) if words.contains("password missing") => refused(format!(
            "it wants a password: the URL has none, PGPASSWORD is unset, and {why}"
        )),
        (None, _) => {
            let advice = if words.contains("not valid for name") {
                "; use the certificate's name as the host, with hostaddr=IP if need be"
            } else if words.contains("invalid peer certificate") {
                "; sslrootcert=FILE names the certificate to trust, which must be in date"
            } else if words.contains("does not support TLS") {
                "; sslmode=disable in the URL allows plain text"
            } else {
                ""
            };
            let why = words + advice;
            ConnectError::Unavailable(LedgerFault::Unreachable.because(why))
        }
    }
}

fn unreachable(cause: &(dyn std::error::Error + 'static)) -> LedgerError {
    LedgerError::new(LedgerFault::Unreachable, cause)
}

//! The ledgers that come with this crate, and how one is named.

#[cfg(feature = "postgres")]
mod connect;
#[cfg(feature = "postgres")]
mod postgres;
mod schema;
#[cfg(feature = "postgres")]
mod server;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crate::{Ledger, LedgerError};

/// Where a ledger is. Neither `Display` nor `Debug` shows a password.
///
/// It parses from an absolute path, with or without `sqlite:`, or from a `postgres://` URL. A server
/// on another machine is reached over TLS unless `sslmode=disable` says otherwise. Its certificate and
/// name are always verified, against `sslrootcert=FILE` or else the system's roots.
///
/// What a URL leaves out is taken as by libpq: from its service file and the `PG…` variables when it
/// is parsed, and from the password file at each connection.
#[derive(Clone)]
pub struct Database {
    backend: Backend,
    timeout: Duration,
}

#[derive(Clone)]
enum Backend {
    #[cfg(feature = "sqlite")]
    File(std::path::PathBuf),
    #[cfg(feature = "postgres")]
    Server(Box<server::Server>),
}

/// Text that names no database. It is not repeated here, since it may hold a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidDatabase(String);

impl Database {
    /// The default timeout for a lock or a connection.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

    /// A SQLite file, which is made with mode 0600 if need be. Its directory must exist.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl Into<std::path::PathBuf>) -> Self {
        Self { backend: Backend::File(path.into()), timeout: Self::DEFAULT_TIMEOUT }
    }

    /// Waits this long for a lock or a connection, and twice as long for a server's answer.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        // Both databases count in 32 bits of milliseconds, and to PostgreSQL none means for ever.
        let (least, most) = (Duration::from_millis(1), Duration::from_secs(24 * 60 * 60));
        let (timeout, mut backend) = (timeout.clamp(least, most), self.backend);
        match &mut backend {
            #[cfg(feature = "sqlite")]
            Backend::File(_) => {}
            #[cfg(feature = "postgres")]
            Backend::Server(server) => {
                server.connect_timeout = server.connect_timeout.map(|own| own.min(timeout));
            }
        }
        Self { backend, timeout }
    }

    /// Whether it is a file that has not been made yet, and so holds nothing.
    pub fn is_absent(&self) -> bool {
        match &self.backend {
            #[cfg(feature = "sqlite")]
            Backend::File(path) => matches!(path.try_exists(), Ok(false)),
            #[cfg(feature = "postgres")]
            Backend::Server(_) => false,
        }
    }

    /// Opens it, and brings its schema up to date. A newer schema is refused untouched.
    pub async fn open(&self) -> Result<Arc<dyn Ledger>, LedgerError> {
        Ok(match self.backend.clone() {
            #[cfg(feature = "sqlite")]
            Backend::File(path) => Arc::new(sqlite::Sqlite::open(path, self.timeout).await?),
            #[cfg(feature = "postgres")]
            Backend::Server(server) => {
                Arc::new(postgres::Postgres::open(*server, self.timeout).await?)
            }
        })
    }
}

impl FromStr for Database {
    type Err = InvalidDatabase;

    fn from_str(text: &str) -> Result<Self, InvalidDatabase> {
        #[cfg(feature = "postgres")]
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            let backend = Backend::Server(Box::new(text.parse()?));
            return Ok(Self { backend, timeout: Self::DEFAULT_TIMEOUT });
        }
        #[cfg(feature = "sqlite")]
        {
            // A relative path would name another ledger in each directory.
            let path =
                text.strip_prefix("sqlite://").or(text.strip_prefix("sqlite:")).unwrap_or(text);
            if path.starts_with('/') {
                return Ok(Self::sqlite(path));
            }
        }
        let forms = [
            #[cfg(feature = "sqlite")]
            "the absolute path of a SQLite file",
            #[cfg(feature = "postgres")]
            "a postgres:// URL",
        ];
        Err(InvalidDatabase(format!("a ledger is {}", forms.join(", or "))))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backend {
            #[cfg(feature = "sqlite")]
            Backend::File(path) => write!(f, "{path:?}"),
            #[cfg(feature = "postgres")]
            Backend::Server(server) => server.fmt(f),
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({self})")
    }
}

//! The ledger in a SQLite file.
//!
//! It keeps SQLite's rollback journal. A write-ahead log needs shared memory, which neither a home
//! directory on the network nor a full disk can give.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::blocking;
use exeunt_exit_evidence::Incarnation;
use parking_lot::Mutex;
use rusqlite::TransactionBehavior::{self, Deferred, Immediate};
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, params};

use super::schema::{self, Row};
use crate::{Dispatch, HostRef, Ledger, LedgerError, LedgerFault, Selection};

/// Marks a file as ours, in its header: "exnt".
const APPLICATION_ID: i32 = 0x6578_6e74;

const ONE: &str = "SELECT incarnation, body FROM exeunt_dispatches WHERE incarnation = $1";
const REPLACE: &str = "
    UPDATE exeunt_dispatches SET held_key = $1, state = $2, due = $3, revision = $4, body = $5
    WHERE incarnation = $6 AND revision = $4 - 1";

pub(super) struct Sqlite {
    path: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

/// Lets `?` take SQLite's errors without making them part of our interface.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Fault(#[from] LedgerError);

impl Sqlite {
    pub(super) async fn open(path: PathBuf, timeout: Duration) -> Result<Self, LedgerError> {
        let at = path.clone();
        let connection = off_thread(&path, move || connect(&at, timeout)).await?;
        Ok(Self { path, connection: Arc::new(Mutex::new(connection)) })
    }

    async fn transact<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        job: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, LedgerError> {
        let connection = Arc::clone(&self.connection);
        off_thread(&self.path, move || {
            let mut connection = connection.lock();
            let transaction = connection.transaction_with_behavior(behavior)?;
            schema::require_ours(pragma(&transaction, "user_version")?)?;
            let done = job(&transaction)?;
            transaction.commit()?;
            Ok(done)
        })
        .await
    }
}

#[async_trait]
impl Ledger for Sqlite {
    async fn insert(&self, dispatch: &Dispatch) -> Result<bool, LedgerError> {
        let Row { incarnation, name, host, host_identity, held_key, state, due, revision, body } =
            Row::of(dispatch)?;
        self.transact(Immediate, move |db| {
            let row =
                (incarnation, name, host, host_identity, held_key, state, due, revision, body);
            Ok(db.execute(schema::INSERT, row)? == 1)
        })
        .await
    }

    async fn replace(&self, dispatches: &[Dispatch]) -> Result<Vec<Incarnation>, LedgerError> {
        let rows = dispatches.iter().map(Row::of).collect::<Result<Vec<_>, _>>()?;
        self.transact(Immediate, move |db| {
            let (mut replace, mut won) = (db.prepare_cached(REPLACE)?, Vec::new());
            for Row { incarnation, held_key, state, due, revision, body, .. } in rows {
                if replace.execute((held_key, state, due, revision, body, &incarnation))? == 1 {
                    won.push(schema::incarnation(&incarnation)?);
                }
            }
            Ok(won)
        })
        .await
    }

    async fn select(&self, selection: Selection) -> Result<Vec<Dispatch>, LedgerError> {
        self.transact(Deferred, move |db| match selection {
            Selection::These(mut incarnations) => {
                incarnations.sort_unstable();
                incarnations.dedup();
                let each = incarnations.iter().map(|it| dispatches(db, ONE, [it.to_string()]));
                Ok(each.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
            }
            Selection::Holding(key) => dispatches(db, schema::HOLDING, [key]),
            Selection::Newest(host, name) => {
                dispatches(db, schema::NEWEST, [host.as_str(), name.as_str()])
            }
            Selection::Due { host: HostRef { name, identity }, after, limit } => {
                let after = schema::cursor(after);
                dispatches(db, schema::DUE, params![name.as_str(), identity.as_str(), after, limit])
            }
            Selection::All { after, limit } => {
                dispatches(db, schema::ALL, (schema::cursor(after), limit))
            }
        })
        .await
    }

    async fn due_hosts(&self) -> Result<Vec<HostRef>, LedgerError> {
        self.transact(Deferred, |db| {
            let mut query = db.prepare_cached(schema::DUE_HOSTS)?;
            let hosts = query.query_map([], |row| Ok(schema::host(row.get(0)?, row.get(1)?)))?;
            Ok(hosts.collect::<Result<_, _>>()?)
        })
        .await
    }
}

fn connect(path: &Path, timeout: Duration) -> Result<Connection, Fault> {
    // An existing file is never opened here: closing it would drop this process's locks on it.
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            let is_full = error.kind() == io::ErrorKind::StorageFull;
            let fault = if is_full { LedgerFault::Full } else { LedgerFault::Unreachable };
            return Err(LedgerError::new(fault, &error).into());
        }
        made => drop(made),
    }
    // The dot keeps a relative path from reading as `:memory:` or as a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(Path::new(".").join(path), flags)?;
    db.busy_timeout(timeout)?;
    // A commit is the journal's unlinking, which only EXTRA syncs. A consume may follow at once.
    db.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")?;

    if version(&db.transaction_with_behavior(Deferred)?)? < schema::VERSION {
        let migration = db.transaction_with_behavior(Immediate)?;
        migration.execute_batch(&schema::migrate_from(version(&migration)?, "BINARY")?)?;
        migration.pragma_update(None, "application_id", APPLICATION_ID)?;
        migration.pragma_update(None, "user_version", schema::VERSION)?;
        migration.commit()?;
    }
    schema::require_ours(pragma(&db, "user_version")?)?;
    Ok(db)
}

/// The schema's version, which is zero in a new file.
fn version(db: &rusqlite::Transaction<'_>) -> Result<i32, Fault> {
    match (pragma(db, "application_id")?, pragma(db, "schema_version")?) {
        (APPLICATION_ID, _) | (0, 0) => pragma(db, "user_version"),
        _ => Err(LedgerFault::Damaged.because("it is another program's database").into()),
    }
}

fn pragma(db: &Connection, name: &str) -> Result<i32, Fault> {
    Ok(db.pragma_query_value(None, name, |row| row.get(0))?)
}

fn dispatches(db: &Connection, query: &str, params: impl Params) -> Result<Vec<Dispatch>, Fault> {
    let mut query = db.prepare_cached(query)?;
    let rows = query.query_and_then(params, |row| {
        Ok(schema::dispatch(&row.get::<_, String>(0)?, &row.get::<_, String>(1)?)?)
    });
    rows?.collect()
}

async fn off_thread<T: Send + 'static>(
    path: &Path,
    job: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, LedgerError> {
    let done = blocking("ledger", job).await;
    let done =
        done.unwrap_or_else(|lost| Err(LedgerError::new(LedgerFault::Refused, &lost).into()));
    done.map_err(|Fault(error)| error.at(format_args!("{path:?}")))
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let fault = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => LedgerFault::Locked,
            Some(ErrorCode::DiskFull) => LedgerFault::Full,
            Some(ErrorCode::CannotOpen | ErrorCode::SystemIoFailure) => LedgerFault::Unreachable,
            // With no code of SQLite's, a column does not hold what we wrote.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
                LedgerFault::Damaged
            }
            Some(_) => LedgerFault::Refused,
        };
        // Its source only repeats it.
        let mut words = exeunt_detached::escaped(&error.to_string()).to_string();
        if error.sqlite_error_code() == Some(ErrorCode::CannotOpen) {
            // SQLite does not pass on which it was.
            words += " (for its permissions, its directory's, or the limit on open files)";
        }
        Self(fault.because(words))
    }
}

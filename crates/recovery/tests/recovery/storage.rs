//! Fresh ledgers: in each database, and in memory for the tests whose clock is paused.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use exeunt_exit_evidence::Incarnation;
use exeunt_recovery::{Database, Dispatch, HostRef, Ledger, LedgerError, Selection};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::postgres::Server;

static SHARED: LazyLock<Server> = LazyLock::new(|| Server::running(&["fsync=off"]));

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
}

/// An empty database, with direct SQL access to it.
pub(crate) struct Scratch {
    pub(crate) url: String,
    dir: Option<TempDir>,
}

/// Somebody else's connection, with whatever locks it has taken.
pub(crate) enum OtherConnection {
    Sqlite(rusqlite::Connection),
    Postgres(tokio_postgres::Client, Box<Connection>),
}

type Connection =
    tokio_postgres::Connection<tokio_postgres::Socket, tokio_postgres::tls::NoTlsStream>;

impl Scratch {
    pub(crate) async fn new(engine: Engine) -> Self {
        static SCHEMAS: AtomicUsize = AtomicUsize::new(0);
        match engine {
            Engine::Sqlite => {
                let dir = tempfile::tempdir().unwrap();
                Self { url: dir.path().join("ledger").display().to_string(), dir: Some(dir) }
            }
            Engine::Postgres => {
                let schema = format!("test{}", SCHEMAS.fetch_add(1, Ordering::Relaxed));
                let url = format!("{}&options=-csearch_path%3D{schema}", SHARED.url());
                let scratch = Self { url, dir: None };
                scratch.sql(&format!("CREATE SCHEMA {schema}")).await;
                scratch
            }
        }
    }

    pub(crate) fn database(&self) -> Database {
        self.url.parse().unwrap()
    }

    pub(crate) async fn open(&self) -> Arc<dyn Ledger> {
        self.database().with_timeout(crate::rig::LONG_TIMEOUT).open().await.unwrap()
    }

    pub(crate) async fn sql(&self, statements: &str) -> OtherConnection {
        let mut other_connection = match self.dir {
            Some(_) => OtherConnection::Sqlite(rusqlite::Connection::open(&self.url).unwrap()),
            None => {
                let connected = tokio_postgres::connect(&self.url, tokio_postgres::NoTls).await;
                let (client, connection) = connected.unwrap();
                OtherConnection::Postgres(client, Box::new(connection))
            }
        };
        other_connection.sql(statements).await;
        other_connection
    }
}

impl OtherConnection {
    pub(crate) async fn sql(&mut self, statements: &str) {
        match self {
            Self::Sqlite(db) => db.execute_batch(statements).unwrap(),
            Self::Postgres(client, connection) => tokio::select! {
                done = client.batch_execute(statements) => done.unwrap(),
                ended = connection => panic!("the connection ended: {ended:?}"),
            },
        }
    }
}

/// In the order of insertion, so that a seed replays alike whatever incarnations are minted.
#[derive(Default)]
pub(crate) struct Memory(Mutex<Vec<Dispatch>>);

#[async_trait]
impl Ledger for Memory {
    async fn insert(&self, new: &Dispatch) -> Result<bool, LedgerError> {
        let mut rows = self.0.lock();
        let key = new.held_key();
        let is_free = key.is_none() || rows.iter().all(|row| row.held_key() != key);
        rows.extend(is_free.then(|| new.clone()));
        Ok(is_free)
    }

    async fn replace(&self, dispatches: &[Dispatch]) -> Result<Vec<Incarnation>, LedgerError> {
        let mut won = Vec::new();
        for row in self.0.lock().iter_mut() {
            let follows =
                |it: &&Dispatch| it.id() == row.id() && it.revision() == row.revision() + 1;
            if let Some(next) = dispatches.iter().find(follows) {
                *row = next.clone();
                won.push(row.id().incarnation());
            }
        }
        Ok(won)
    }

    async fn select(&self, selection: Selection) -> Result<Vec<Dispatch>, LedgerError> {
        let rows = self.0.lock();
        let past = |after: Option<Incarnation>| {
            let last = rows.iter().position(|row| Some(row.id().incarnation()) == after);
            rows.iter().skip(last.map_or(0, |last| last + 1)).cloned()
        };
        Ok(match selection {
            Selection::These(these) => {
                past(None).filter(|row| these.contains(&row.id().incarnation())).collect()
            }
            Selection::Holding(key) => {
                past(None).filter(|it| it.held_key() == Some(&key)).collect()
            }
            Selection::Newest(host, name) => {
                let named =
                    past(None).filter(|it| it.host().name == host && *it.id().name() == name);
                Vec::from_iter(
                    named.max_by_key(|it| it.state() != exeunt_recovery::State::NotStarted),
                )
            }
            Selection::Due { host, after, limit } => {
                let due = past(after).filter(|row| row.is_due() && *row.host() == host);
                due.take(limit as usize).collect()
            }
            Selection::All { after, limit } => past(after).take(limit as usize).collect(),
        })
    }

    async fn due_hosts(&self) -> Result<Vec<HostRef>, LedgerError> {
        let rows = self.0.lock();
        let due = rows.iter().filter(|row| row.is_due()).map(|row| row.host().clone());
        Ok(std::collections::BTreeSet::from_iter(due).into_iter().collect())
    }
}

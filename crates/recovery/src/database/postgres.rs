//! The ledger on a PostgreSQL server.
//!
//! Nothing outlasts a transaction, neither a setting nor a prepared statement, so a connection can be
//! replaced between any two.

use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::ignore;
use exeunt_exit_evidence::Incarnation;
use tokio::sync::Mutex;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error};

use super::connect::{Connection, Connector};
use super::schema::{self, Row};
use super::server::Server;
use crate::{Dispatch, HostRef, Ledger, LedgerError, LedgerFault, Selection};

/// The advisory lock that a migration takes alone and all else shares: "exeunt".
const SCHEMA_LOCK: i64 = 0x6578_6575_6e74;

const THESE: &str = "SELECT incarnation, body FROM exeunt_dispatches WHERE incarnation = ANY($1)";

/// The rows are locked in one order, so that sweeps which overlap cannot deadlock.
const REPLACE: &str = "
    WITH locked AS MATERIALIZED (
        SELECT incarnation FROM exeunt_dispatches WHERE incarnation = ANY($1)
        ORDER BY incarnation FOR UPDATE
    )
    UPDATE exeunt_dispatches AS stored
    SET held_key = next.held_key, state = next.state, due = next.due, revision = next.revision,
        body = next.body
    FROM unnest($1, $2, $3, $4, $5, $6) AS next (incarnation, held_key, state, due, revision, body)
    WHERE stored.incarnation = ANY(ARRAY(SELECT incarnation FROM locked))
        AND stored.incarnation = next.incarnation AND stored.revision = next.revision - 1
    RETURNING stored.incarnation";

type Params<'a> = [(&'a (dyn ToSql + Sync), Type)];
type Rows = Vec<tokio_postgres::Row>;

pub(super) struct Postgres {
    connector: Connector,
    timeout: Duration,
    /// A session is put back only after a commit, so an error or a dropped future closes the
    /// connection.
    idle: Mutex<Option<Session>>,
}

/// The connection is driven by whoever waits for it, so that no task is left running.
struct Session {
    client: Client,
    connection: Connection,
    timeout: Duration,
}

impl Postgres {
    pub(super) async fn open(server: Server, timeout: Duration) -> Result<Self, LedgerError> {
        let connector = Connector::new(server.clone(), timeout).await;
        let connector = connector.map_err(|error| error.at(&server))?;
        let ledger = Self { connector, timeout, idle: Mutex::new(None) };
        let session = ledger.migrate().await.map_err(|error| error.at(&server))?;
        Ok(Self { idle: Mutex::new(Some(session)), ..ledger })
    }

    async fn migrate(&self) -> Result<Session, LedgerError> {
        let mut session = self.connect().await?;
        session.begin("pg_advisory_xact_lock_shared").await?;
        let mut version = session.version_if_any().await?;
        if version < schema::VERSION {
            session.batch("COMMIT").await?;
            session.begin("pg_advisory_xact_lock").await?;
            let migration = schema::migrate_from(session.version_if_any().await?, r#""C""#)?;
            version = schema::VERSION;
            // A table that is published can be deleted from only if it has a replica identity.
            let marked = format!(
                "CREATE TABLE IF NOT EXISTS exeunt_schema (version INTEGER NOT NULL);
                 ALTER TABLE exeunt_schema REPLICA IDENTITY FULL;
                 DELETE FROM exeunt_schema; INSERT INTO exeunt_schema VALUES ({version})"
            );
            session.batch(&(migration + &marked)).await?;
        }
        schema::require_ours(version)?;
        session.batch("COMMIT").await?;
        Ok(session)
    }

    async fn connect(&self) -> Result<Session, LedgerError> {
        let (client, connection) = self.connector.connect().await?;
        Ok(Session { client, connection, timeout: self.timeout })
    }

    /// Runs one statement in a transaction of its own.
    async fn query(&self, statement: &str, params: &Params<'_>) -> Result<Rows, LedgerError> {
        let mut idle = self.idle.lock().await;
        let transaction = async {
            let mut session = self.begin(idle.take()).await?;
            schema::require_ours(session.version().await?)?;
            let rows = session.query(statement, params).await?;
            session.batch("COMMIT").await?;
            *idle = Some(session);
            Ok(rows)
        };
        transaction.await.map_err(|error: LedgerError| error.at(&self.connector.server))
    }

    async fn begin(&self, idle: Option<Session>) -> Result<Session, LedgerError> {
        if let Some(mut session) = idle {
            match session.begin("pg_advisory_xact_lock_shared").await {
                Err(error) if error.fault() == LedgerFault::Unreachable => {
                    ignore(Err::<(), _>(error), "the server may have restarted while we were idle");
                }
                begun => return begun.map(|()| session),
            }
        }
        let mut session = self.connect().await?;
        session.begin("pg_advisory_xact_lock_shared").await.map(|()| session)
    }
}

impl Session {
    /// Begins a transaction. Its commit must be synchronous, because a receipt is consumed after
    /// it. The timeouts keep a suspended coordinator from holding its locks.
    async fn begin(&mut self, lock: &str) -> Result<(), LedgerError> {
        let millis = self.timeout.as_millis();
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL lock_timeout = {millis};
             SET LOCAL idle_in_transaction_session_timeout = {};
             SELECT set_config('synchronous_commit', 'on', true)
                 WHERE current_setting('synchronous_commit') = 'off';
             SELECT {lock}({SCHEMA_LOCK})",
            millis * 2
        );
        self.batch(&begin).await
    }

    /// Zero in a database that has no ledger yet.
    async fn version_if_any(&mut self) -> Result<i32, LedgerError> {
        // `to_regclass` asks a cache, which may not show what was committed while we waited for a lock.
        let exists = "SELECT 1 FROM pg_tables
            WHERE tablename = 'exeunt_schema' AND schemaname = ANY(current_schemas(false))";
        if self.query(exists, &[]).await?.is_empty() { Ok(0) } else { self.version().await }
    }

    async fn version(&mut self) -> Result<i32, LedgerError> {
        match &self.query("SELECT version FROM exeunt_schema", &[]).await?[..] {
            [only] => only.try_get(0).map_err(damaged),
            _ => Err(LedgerFault::Damaged.because("its schema has no one version")),
        }
    }

    async fn batch(&mut self, statements: &str) -> Result<(), LedgerError> {
        drive(&mut self.connection, self.timeout, self.client.batch_execute(statements)).await
    }

    async fn query(&mut self, statement: &str, params: &Params<'_>) -> Result<Rows, LedgerError> {
        drive(&mut self.connection, self.timeout, self.client.query_typed(statement, params)).await
    }
}

pub(super) async fn drive<T>(
    connection: impl Future<Output = Result<(), Error>>,
    timeout: Duration,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, LedgerError> {
    // Longer than the server's lock timeout, so that a lock is reported as one.
    let limit = timeout * 2;
    tokio::select! {
        biased;
        answer = tokio::time::timeout(limit, request) => answer.map_err(|_| timed_out(limit))?.map_err(fault),
        ended = connection => Err(ended.map_or_else(fault, |()| {
            LedgerFault::Unreachable.because("the server hung up")
        })),
    }
}

#[async_trait]
impl Ledger for Postgres {
    async fn insert(&self, dispatch: &Dispatch) -> Result<bool, LedgerError> {
        let row = Row::of(dispatch)?;
        let params: &Params = &[
            (&row.incarnation, Type::TEXT),
            (&row.name, Type::TEXT),
            (&row.host, Type::TEXT),
            (&row.host_identity, Type::TEXT),
            (&row.held_key, Type::TEXT),
            (&row.state, Type::TEXT),
            (&row.due, Type::BOOL),
            (&row.revision, Type::INT8),
            (&row.body, Type::TEXT),
        ];
        Ok(!self.query(&format!("{} RETURNING 1", schema::INSERT), params).await?.is_empty())
    }

    async fn replace(&self, dispatches: &[Dispatch]) -> Result<Vec<Incarnation>, LedgerError> {
        fn column<'a, T>(rows: &'a [Row], field: fn(&'a Row) -> T) -> Vec<T> {
            rows.iter().map(field).collect()
        }
        let rows = dispatches.iter().map(Row::of).collect::<Result<Vec<_>, _>>()?;
        let params: &Params = &[
            (&column(&rows, |row| &row.incarnation), Type::TEXT_ARRAY),
            (&column(&rows, |row| &row.held_key), Type::TEXT_ARRAY),
            (&column(&rows, |row| row.state), Type::TEXT_ARRAY),
            (&column(&rows, |row| row.due), Type::BOOL_ARRAY),
            (&column(&rows, |row| row.revision), Type::INT8_ARRAY),
            (&column(&rows, |row| &row.body), Type::TEXT_ARRAY),
        ];
        let won = self.query(REPLACE, params).await?;
        won.iter().map(|row| schema::incarnation(row.try_get(0).map_err(damaged)?)).collect()
    }

    async fn select(&self, selection: Selection) -> Result<Vec<Dispatch>, LedgerError> {
        let rows = match selection {
            Selection::These(incarnations) => {
                let incarnations: Vec<String> = incarnations.into_iter().map(Into::into).collect();
                self.query(THESE, &[(&incarnations, Type::TEXT_ARRAY)]).await
            }
            Selection::Holding(key) => self.query(schema::HOLDING, &[(&key, Type::TEXT)]).await,
            Selection::Newest(host, name) => {
                let (host, name) = (host.as_str(), name.as_str());
                self.query(schema::NEWEST, &[(&host, Type::TEXT), (&name, Type::TEXT)]).await
            }
            Selection::Due { host, after, limit } => {
                let params: &Params = &[
                    (&host.name.as_str(), Type::TEXT),
                    (&host.identity.as_str(), Type::TEXT),
                    (&schema::cursor(after), Type::TEXT),
                    (&i64::from(limit), Type::INT8),
                ];
                self.query(schema::DUE, params).await
            }
            Selection::All { after, limit } => {
                let (after, limit) = (schema::cursor(after), i64::from(limit));
                self.query(schema::ALL, &[(&after, Type::TEXT), (&limit, Type::INT8)]).await
            }
        };
        let dispatch = |row| texts(row).and_then(|(id, body)| schema::dispatch(id, body));
        let dispatches: Result<_, _> = rows?.iter().map(dispatch).collect();
        dispatches.map_err(|error| error.at(&self.connector.server))
    }

    async fn due_hosts(&self) -> Result<Vec<HostRef>, LedgerError> {
        let host = |row| texts(row).map(|(name, id)| schema::host(name.into(), id.into()));
        self.query(schema::DUE_HOSTS, &[]).await?.iter().map(host).collect()
    }
}

fn texts(row: &tokio_postgres::Row) -> Result<(&str, &str), LedgerError> {
    Ok((row.try_get(0).map_err(damaged)?, row.try_get(1).map_err(damaged)?))
}

pub(super) fn fault(error: Error) -> LedgerError {
    let fault = match error.code() {
        Some(&SqlState::LOCK_NOT_AVAILABLE) => LedgerFault::Locked,
        Some(&SqlState::DISK_FULL) => LedgerFault::Full,
        Some(
            &SqlState::DATA_CORRUPTED
            | &SqlState::INDEX_CORRUPTED
            | &SqlState::UNDEFINED_TABLE
            | &SqlState::UNDEFINED_COLUMN,
        ) => LedgerFault::Damaged,
        // Class 08 is the connection's, and 57P is a server that is starting or going down.
        Some(state) if !["08", "57P"].iter().any(|class| state.code().starts_with(class)) => {
            LedgerFault::Refused
        }
        Some(_) | None => LedgerFault::Unreachable,
    };
    LedgerError::new(fault, &error)
}

fn damaged(error: Error) -> LedgerError {
    LedgerError::new(LedgerFault::Damaged, &error)
}

pub(super) fn timed_out(limit: Duration) -> LedgerError {
    LedgerFault::Unreachable.because(format!("it was silent for {limit:?}"))
}

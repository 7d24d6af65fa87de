//! What both databases share: the table, its versions, and a dispatch's stored form.

use std::fmt::Display;

use exeunt_exit_evidence::Incarnation;

use crate::{Dispatch, HostIdentity, HostName, HostRef, LedgerError, LedgerFault};

/// Each takes the schema one version on, and is never edited once released. `{bytewise}` stands for
/// the collation under which incarnations sort by age.
///
/// `body` is the dispatch. The other columns repeat parts of it, for the indexes and for people.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE exeunt_dispatches (
        incarnation   TEXT COLLATE {bytewise} NOT NULL PRIMARY KEY,
        name          TEXT NOT NULL,
        host          TEXT NOT NULL,
        host_identity TEXT NOT NULL,
        held_key      TEXT UNIQUE,
        state         TEXT NOT NULL,
        due           BOOLEAN NOT NULL,
        revision      BIGINT NOT NULL,
        body          TEXT NOT NULL
    );
    CREATE INDEX exeunt_dispatches_by_name ON exeunt_dispatches (name, incarnation);
    CREATE INDEX exeunt_dispatches_due ON exeunt_dispatches (host, host_identity, incarnation)
        WHERE due;
"];

pub(super) const VERSION: i32 = MIGRATIONS.len() as i32;

pub(super) const INSERT: &str = "
    INSERT INTO exeunt_dispatches
        (incarnation, name, host, host_identity, held_key, state, due, revision, body)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING";
pub(super) const HOLDING: &str =
    "SELECT incarnation, body FROM exeunt_dispatches WHERE held_key = $1";
pub(super) const NEWEST: &str = "
    SELECT incarnation, body FROM exeunt_dispatches WHERE host = $1 AND name = $2
    ORDER BY state = 'not_started', incarnation DESC LIMIT 1";
pub(super) const DUE: &str = "
    SELECT incarnation, body FROM exeunt_dispatches
    WHERE due AND host = $1 AND host_identity = $2 AND incarnation > $3
    ORDER BY incarnation LIMIT $4";
pub(super) const ALL: &str = "
    SELECT incarnation, body FROM exeunt_dispatches WHERE incarnation > $1
    ORDER BY incarnation LIMIT $2";
pub(super) const DUE_HOSTS: &str =
    "SELECT DISTINCT host, host_identity FROM exeunt_dispatches WHERE due";

/// The statements that bring a schema of that version up to ours.
pub(super) fn migrate_from(version: i32, bytewise: &str) -> Result<String, LedgerError> {
    match usize::try_from(version).map(|done| MIGRATIONS.get(done..)) {
        Ok(Some(rest)) => Ok(rest.concat().replace("{bytewise}", bytewise)),
        Ok(None) | Err(_) => Err(wrong_version(version)),
    }
}

/// Every transaction checks, since another coordinator may have migrated the ledger under us.
pub(super) fn require_ours(version: i32) -> Result<(), LedgerError> {
    if version == VERSION { Ok(()) } else { Err(wrong_version(version)) }
}

fn wrong_version(version: i32) -> LedgerError {
    let fault = if version > VERSION { LedgerFault::Newer } else { LedgerFault::Damaged };
    fault.because(format!("its schema has version {version}, and ours is {VERSION}"))
}

/// The columns of one dispatch.
pub(super) struct Row {
    pub(super) incarnation: String,
    pub(super) name: String,
    pub(super) host: String,
    pub(super) host_identity: String,
    pub(super) held_key: Option<String>,
    pub(super) state: &'static str,
    pub(super) due: bool,
    pub(super) revision: i64,
    pub(super) body: String,
}

impl Row {
    pub(super) fn of(dispatch: &Dispatch) -> Result<Self, LedgerError> {
        let body = serde_json::to_string(dispatch);
        Ok(Self {
            incarnation: dispatch.incarnation().to_string(),
            name: dispatch.id().name().to_string(),
            host: dispatch.host().name.to_string(),
            host_identity: dispatch.host().identity.to_string(),
            held_key: dispatch.held_key().map(str::to_owned),
            state: dispatch.state().as_str(),
            due: dispatch.is_due(),
            revision: dispatch.revision().into(),
            body: body.map_err(|error| LedgerError::new(LedgerFault::Refused, &error))?,
        })
    }
}

pub(super) fn dispatch(incarnation: &str, body: &str) -> Result<Dispatch, LedgerError> {
    let dispatch: Dispatch =
        serde_json::from_str(body).map_err(|error| damaged_row(incarnation, error))?;
    let receipt_of = dispatch.receipt().map(|receipt| receipt.exit().of());
    let filed_under = self::incarnation(incarnation)?;
    match dispatch.incarnation() == filed_under && receipt_of.is_none_or(|of| of == filed_under) {
        true => Ok(dispatch),
        false => Err(damaged_row(incarnation, "it is about another worker")),
    }
}

pub(super) fn incarnation(text: &str) -> Result<Incarnation, LedgerError> {
    text.parse().map_err(|error| damaged_row(text, error))
}

pub(super) fn host(name: String, identity: String) -> HostRef {
    HostRef { name: HostName::new(name), identity: HostIdentity::new(identity) }
}

/// Where a page begins. Every incarnation sorts after the empty text.
pub(super) fn cursor(after: Option<Incarnation>) -> String {
    after.map(String::from).unwrap_or_default()
}

fn damaged_row(incarnation: &str, why: impl Display) -> LedgerError {
    let why = exeunt_detached::escaped(&why.to_string()).to_string();
    LedgerFault::Damaged.because(format!("the row of {incarnation:?}: {why}"))
}

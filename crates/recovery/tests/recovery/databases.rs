//! Ledgers that are locked, full, damaged or too new.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use exeunt_recovery::{Database, LedgerFault};

use crate::rig::{Rig, order};
use crate::storage::{Engine, Scratch};

async fn refusal(database: Database) -> LedgerFault {
    database.open().await.err().expect("it was opened").fault()
}

on_both! {
    async fn a_locked_ledger_defers_and_loses_no_receipt(engine) {
        let rig = Rig::on(engine).await;
        let (id, scratch) = (rig.ended("a", 7).await, rig.scratch.clone().unwrap());
        let mut short_timeout = rig.clone();
        short_timeout.ledger = scratch.database().with_timeout(Duration::from_secs(3)).open().await.unwrap();

        let mut holder = scratch.sql(match engine {
            Engine::Sqlite => "BEGIN IMMEDIATE",
            Engine::Postgres => "BEGIN; LOCK exeunt_dispatches IN EXCLUSIVE MODE",
        }).await;
        assert_eq!(short_timeout.sweep().await, ["a deferred ledger_locked"]);
        assert!(rig.near().lock().records.contains(&id));
        holder.sql("ROLLBACK").await;
        assert_eq!(rig.sweep().await, ["a settled exited"]);
    }

    async fn a_damaged_row_is_named_and_loses_no_receipt(engine) {
        let rig = Rig::on(engine).await;
        let (id, scratch) = (rig.ended("a", 7).await, rig.scratch.clone().unwrap());
        scratch.sql("UPDATE exeunt_dispatches SET body = '!' || body").await;
        let error = rig.coordinator().sweep(drop).await.unwrap_err();
        assert_eq!(error.fault(), LedgerFault::Damaged);
        assert!(error.to_string().contains(&id.incarnation().to_string()), "{error}");

        scratch.sql("UPDATE exeunt_dispatches SET body = substr(body, 2)").await;
        assert_eq!(rig.sweep().await, ["a settled exited"]);
    }

    async fn a_newer_schema_is_refused_untouched(engine) {
        let rig = Rig::on(engine).await;
        let scratch = rig.scratch.clone().unwrap();
        rig.ended("a", 7).await;
        let (before, set_version) = (rig.all().await, async |version| drop(scratch.sql(&match engine {
            Engine::Sqlite => format!("PRAGMA user_version = {version}"),
            Engine::Postgres => format!("UPDATE exeunt_schema SET version = {version}"),
        }).await));

        set_version(2).await;
        assert_eq!(refusal(scratch.database()).await, LedgerFault::Newer);
        // This one was open already.
        assert_eq!(rig.coordinator().sweep(drop).await.unwrap_err().fault(), LedgerFault::Newer);
        rig.submit(order("near", "b")).await.unwrap_err();
        set_version(1).await;
        assert_eq!(rig.all().await, before);
    }
}

#[tokio::test]
async fn a_full_server_defers_and_loses_no_receipt() {
    let Some(()) = crate::postgres::installed() else { return };
    let rig = Rig::on(Engine::Postgres).await;
    let scratch = rig.scratch.clone().unwrap();
    rig.ended("a", 7).await;
    let refuse_writes = "
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE TRIGGER no_room BEFORE UPDATE ON exeunt_dispatches EXECUTE FUNCTION no_room()";
    scratch.sql(refuse_writes).await;
    assert_eq!(rig.sweep().await, ["a deferred ledger_full"]);
    scratch.sql("DROP FUNCTION no_room CASCADE").await;
    assert_eq!(rig.sweep().await, ["a settled exited"]);
}

#[tokio::test]
async fn a_commit_waits_for_the_disk_whatever_the_server_prefers() {
    let Some(()) = crate::postgres::installed() else { return };
    let scratch = Scratch::new(Engine::Postgres).await;
    let lax: Database = format!("{}%20-csynchronous_commit%3Doff", scratch.url).parse().unwrap();
    let rig = Rig::over(lax.open().await.unwrap());
    let check =
        "ALTER TABLE exeunt_dispatches ADD CHECK (current_setting('synchronous_commit') = 'on')";
    scratch.sql(check).await;
    rig.ended("a", 0).await;
    assert_eq!(rig.sweep().await, ["a settled exited"]);
}

#[tokio::test]
async fn a_file_that_is_no_ledger_is_left_as_it_is() {
    let (garbage, foreign) =
        (Scratch::new(Engine::Sqlite).await, Scratch::new(Engine::Sqlite).await);
    std::fs::write(&garbage.url, [b'x'; 4096]).unwrap();
    foreign.sql("CREATE TABLE theirs (x)").await;
    for scratch in [garbage, foreign] {
        let before = std::fs::read(&scratch.url).unwrap();
        assert_eq!(refusal(scratch.database()).await, LedgerFault::Damaged);
        assert_eq!(std::fs::read(&scratch.url).unwrap(), before);
    }
}

#[tokio::test]
async fn a_new_file_is_private_and_needs_its_directory() {
    let scratch = Scratch::new(Engine::Sqlite).await;
    assert_eq!(
        refusal(Database::sqlite(format!("{}/x", scratch.url))).await,
        LedgerFault::Unreachable
    );
    assert!(scratch.database().is_absent());
    scratch.open().await;
    assert_eq!(std::fs::metadata(&scratch.url).unwrap().permissions().mode() & 0o777, 0o600);
}

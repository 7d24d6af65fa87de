//! `exeunt dispatch`, `exeunt recover` and `exeunt ledger`

pub(super) mod dispatch;
pub(super) mod entry;
mod lazy;
pub(super) mod operate;
mod recover;
mod routes;
mod settled;
pub(super) mod show;

use std::env;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use exeunt_exit_evidence::{Name, WorkerId};
use exeunt_recovery::{Coordinator, Database, Dispatch, HostName, LedgerError};

pub(super) use self::dispatch::Dispatching;
pub(super) use self::lazy::LazyLedger;
pub(super) use self::operate::{Ledger, operator};
pub(super) use self::recover::Recover;
use self::routes::Routes;
pub(crate) use self::settled::Settled;
use super::duration;
use crate::app::App;
use crate::fault::{Class, Fault};
use crate::hosts::LOCAL;
use crate::settings;
use crate::target::{FullId, Target};

const VARIABLE: &str = "EXEUNT_LEDGER";

#[derive(Debug, Default, Args)]
struct Patience {
    /// Give up on a host or a ledger that is silent for that long [default: 30s and 15s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
}

impl Patience {
    async fn coordinator(&self, app: &App) -> Result<Coordinator, Fault> {
        self.coordinator_over(app, Routes::of(app)).await
    }

    async fn coordinator_over(&self, app: &App, routes: Routes) -> Result<Coordinator, Fault> {
        let database = self.timeout.into_iter().fold(database(app)?, Database::with_patience);
        let coordinator = Coordinator::new(database.open().await?, Arc::new(routes));
        Ok(self.timeout.into_iter().fold(coordinator, Coordinator::with_patience))
    }
}

/// Says how the ledger is, without making one.
pub(super) async fn examine(app: &App) -> Result<&'static str, Fault> {
    let database = database(app)?;
    if database.is_absent() {
        return Ok("none yet; the first dispatch makes it");
    }
    database.open().await?;
    Ok("it opens, and its schema is this build's")
}

/// No message repeats the text that names it, which may hold a password.
fn database(app: &App) -> Result<Database, Fault> {
    let bad = |source: &str, why: &dyn std::fmt::Display| {
        Fault::new(Class::Failed, "bad_settings", format!("cannot use {source}: {why}"))
    };
    match (env::var_os(VARIABLE).filter(|text| !text.is_empty()), &app.settings.ledger) {
        (Some(text), _) => {
            let text = text.to_str().ok_or_else(|| bad(VARIABLE, &"it is not UTF-8"))?;
            text.parse().map_err(|why| bad(VARIABLE, &why))
        }
        (None, Some(text)) => text.parse().map_err(|why| bad("the setting `ledger`", &why)),
        (None, None) => Ok(Database::sqlite(settings::state_dir()?.join("ledger.sqlite"))),
    }
}

fn host_name(on: Option<&Name>) -> HostName {
    HostName::new(on.map_or(LOCAL, Name::as_str))
}

/// The way back from [`host_name`].
fn host_of(dispatch: &Dispatch) -> Option<Name> {
    Some(dispatch.host().name.as_str()).filter(|&name| name != LOCAL)?.parse().ok()
}

fn about(fault: Fault, dispatch: &Dispatch) -> Fault {
    fault.about(FullId { on: host_of(dispatch).as_ref(), id: dispatch.id() })
}

/// A bare name stands for its newest dispatch on that host.
async fn find(coordinator: &Coordinator, target: &Target) -> Result<Option<Dispatch>, LedgerError> {
    match target.incarnation {
        Some(run) => coordinator.find(&WorkerId::new(target.name.clone(), run)).await,
        None => coordinator.newest(&host_name(target.on.as_ref()), &target.name).await,
    }
}

impl From<LedgerError> for Fault {
    fn from(error: LedgerError) -> Self {
        Self::new(Class::Failed, error.code(), error.to_string())
    }
}

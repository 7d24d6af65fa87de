//! `exeunt host add`, `ls` and `rm`

use std::time::Duration;

use anstyle::Style;
use clap::{ArgGroup, Args, Subcommand};
use exeunt_exit_evidence::Name;
use exeunt_relay::Peer;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;

use super::install::install;
use crate::app::App;
use crate::commands::duration;
use crate::fault::Fault;
use crate::report::table::{Cell, table};
use crate::settings::{self, Remote, Written};
use crate::status::Status;

/// Name other machines, for `--on HOST` and `HOST/WORKER`
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  exeunt host add box --ssh me@box.example
  exeunt host install box
  exeunt run -d --on box --name build --cwd project -- make")]
pub(crate) struct Manage {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    Add(Add),
    /// List the hosts in the settings
    Ls {
        /// Connect to each. The status is 3 unless all answer
        #[arg(long)]
        check: bool,
    },
    /// Copy this build to a host that is reached by ssh. Its workers are not disturbed
    Install {
        name: Name,
    },
    /// Take a host out of the settings. Its workers go on
    Rm {
        name: Name,
    },
}

/// Put a host in the settings. This does not connect to it
#[derive(Debug, Args)]
#[command(group = ArgGroup::new("way").required(true), after_help = "\
Examples:
  exeunt host add box --ssh me@box.example
  exeunt host add ci -- docker exec -i ci exeunt relay")]
struct Add {
    name: Name,
    /// Reach it with your own ssh: an alias in its config, USER@HOST or ssh://USER@HOST:PORT
    #[arg(long, value_name = "DEST", group = "way")]
    ssh: Option<String>,
    /// Take a link for lost once it has been silent for that long [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    patience: Option<Duration>,
    /// Give up on a link that takes that long to make [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    connect_timeout: Option<Duration>,
    /// Try for that long to mend a lost link [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    reconnect_for: Option<Duration>,
    /// Or a command whose stdin and stdout lead to `exeunt relay`
    #[arg(value_name = "CMD", last = true, group = "way")]
    command: Option<Vec<String>>,
}

/// From `host add` and `host ls`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct HostLine<'a> {
    name: &'a Name,
    #[serde(flatten)]
    written: &'a Written,
    #[serde(skip_serializing_if = "Option::is_none")]
    relay: Option<&'a Peer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'a Fault>,
}

/// From `host rm`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct HostRemovedLine<'a> {
    name: &'a Name,
    removed: bool,
}

impl Manage {
    pub(crate) async fn run(self, app: &App) -> Result<Status, Fault> {
        match self.verb {
            Verb::Add(add) => add.run(app),
            Verb::Ls { check } => list(app, check).await,
            Verb::Install { name } => install(app, &name).await,
            Verb::Rm { name } => {
                settings::remove_host(&name)?;
                let line = HostRemovedLine { name: &name, removed: true };
                app.out.say(&line, || format!("{name}: removed")).map(|()| Status::DONE)
            }
        }
    }
}

impl Add {
    fn run(self, app: &App) -> Result<Status, Fault> {
        let Self { name, ssh, command, patience, connect_timeout, reconnect_for } = self;
        let written = Written { ssh, command, patience, connect_timeout, reconnect_for };
        let remote = Remote::try_from(written).map_err(Fault::usage)?;
        settings::add_host(&name, &remote)?;
        let line = HostLine { name: &name, written: &remote.written, relay: None, cause: None };
        app.out.say(&line, || format!("{name}: {remote}")).map(|()| Status::DONE)
    }
}

async fn list(app: &App, check: bool) -> Result<Status, Fault> {
    let greet = async |name| {
        app.hosts.remote(name)?.peer().await.map_err(|error| Fault::of_host(Some(name), error))
    };
    let hosts = app.settings.hosts.iter().map(async |(name, remote)| {
        (name, remote, if check { Some(greet(name).await) } else { None })
    });
    let hosts = app.hosts.desk.busy("calling each host", join_all(hosts)).await;

    let heading = ["NAME", "WAY"].into_iter().chain(check.then_some("RELAY"));
    let mut rows = vec![heading.map(|word| Cell::new(word.into(), Style::new().bold())).collect()];
    let mut lines = Vec::new();
    for (name, remote, greeted) in &hosts {
        let (relay, cause) =
            greeted.as_ref().map_or((None, None), |it| (it.as_ref().ok(), it.as_ref().err()));
        let state = relay.map(|relay| format!("{} on {}", relay.version, relay.platform));
        let state = state.or(cause.map(|cause| cause.code().replace('_', " ")));
        let cells = [name.to_string(), remote.to_string()].into_iter().chain(state);
        rows.push(cells.map(Cell::from).collect());
        lines.push(HostLine { name, written: &remote.written, relay, cause });
    }
    if app.out.is_json() {
        app.out.json_lines(&lines)?;
    } else if !lines.is_empty() {
        app.out.words(table(rows))?;
    }
    let causes = Vec::from_iter(lines.iter().filter_map(|line| line.cause));
    causes.iter().for_each(|cause| app.out.note(cause.message()));
    Ok(if causes.is_empty() { Status::DONE } else { Status::UNSURE })
}

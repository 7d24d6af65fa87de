//! `exeunt group`

use clap::{Args, Subcommand};
use exeunt_client::attach::Name as GroupName;
use exeunt_client::{GroupChange, GroupReport, Result};
use exeunt_exit_evidence::Name;

use crate::app::App;
use crate::status::Status;
use crate::table::{Cell, headed};

/// Limit how many tasks run at once. `task spawn --group` queues a task in a group
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  exeunt group set agents --parallel 3
  exeunt task spawn --group agents --agent claude 'fix the build'")]
pub(crate) struct Group {
    /// The host whose groups these are
    #[arg(long, value_name = "HOST", global = true)]
    on: Option<Name>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    /// Make a group, or change its limit. A lower limit stops no task
    #[command(after_help = "Example:\n  exeunt group set agents --parallel 3")]
    Set {
        /// The group's name
        group: GroupName,
        /// How many of its tasks may run at once
        #[arg(long, value_name = "N")]
        parallel: u32,
    },
    /// List the groups, with how many tasks of each run and wait
    #[command(after_help = "Example:\n  exeunt group ls --on box")]
    Ls,
    /// Start no more of a group's tasks. Those that run go on
    #[command(after_help = "Example:\n  exeunt group pause agents")]
    Pause(Named),
    /// Start a paused group's tasks again
    #[command(after_help = "Example:\n  exeunt group resume agents")]
    Resume(Named),
    /// Remove a group that has no unfinished task
    #[command(after_help = "Example:\n  exeunt group rm agents")]
    Rm(Named),
}

#[derive(Debug, Args)]
struct Named {
    /// The group's name
    group: GroupName,
}

impl Group {
    pub(super) async fn run(self, App { client, out, .. }: &App) -> Result<Status> {
        let (name, change) = match self.verb {
            Verb::Ls => return out.list(&client.groups(self.on.as_ref()).await?, table),
            Verb::Set { group, parallel } => (group, GroupChange::Parallel(parallel)),
            Verb::Pause(it) => (it.group, GroupChange::Pause),
            Verb::Resume(it) => (it.group, GroupChange::Resume),
            Verb::Rm(it) => (it.group, GroupChange::Remove),
        };
        out.json(&client.change_group(self.on.as_ref(), name, change).await?).map(|()| Status::DONE)
    }
}

fn table(groups: &[GroupReport]) -> String {
    let row = |GroupReport { group, running, queued, .. }: &GroupReport| {
        let state = if group.paused { "paused" } else { "open" };
        let [parallel, running, queued] =
            [group.parallel as usize, *running, *queued].map(|it| it.to_string());
        [group.name.to_string(), state.to_owned(), parallel, running, queued].map(Cell::from)
    };
    headed(&["NAME", "STATE", "PARALLEL", "RUNNING", "QUEUED"], groups.iter().map(row))
}

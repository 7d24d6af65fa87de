//! The verbs on all kinds of work: `ps`, `diff`, `prune`, `resume` and `restart`

use std::io::{self, IsTerminal};
use std::time::Duration;

use anstyle::AnsiColor;
use clap::Subcommand;
use exeunt_client::words::count;
use exeunt_client::{
    Diff, PruneFilter, Pruned, Result, Resumed, Scope, TaskTarget, Work, WorkFilter, WorkKind,
};
use exeunt_detached::escaped;
use exeunt_exit_evidence::Name;

use super::task::{note_environment, printable};
use super::{LabelArgs, ScopeArgs, WorkerArg, duration, ledger};
use crate::app::App;
use crate::out::note;
use crate::status::Status;
use crate::table::{Cell, headed};
use crate::words::{self, age, or_dash};

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Verb {
    /// List workers, dispatches and tasks in one table, with what needs you first
    ///
    /// It leaves out what finished over an hour ago, and the workers that serve tasks. Each host or task
    /// that cannot be read is named, and the status is then 3.
    #[command(after_help = "Example:\n  exeunt ps --all-hosts --needs-me")]
    Ps {
        #[command(flatten)]
        scope: ScopeArgs,
        /// Only what needs you, each with the command that deals with it
        #[arg(long)]
        needs_me: bool,
        #[command(flatten)]
        labels: LabelArgs,
        /// Leave nothing out
        #[arg(short, long)]
        all: bool,
    },
    /// Show a task's or a worker's worktree against its base: commits, unstaged changes and new files
    #[command(after_help = "Example:\n  exeunt diff auth --stat")]
    Diff {
        /// A task or a worker that was given --worktree
        name: TaskTarget,
        /// The host that it is on
        #[arg(long, value_name = "HOST")]
        on: Option<Name>,
        /// Only say how much each file has changed
        #[arg(long)]
        stat: bool,
    },
    /// Remove the workers and tasks that have ended, with their worktrees
    ///
    /// What is pinned, or needed by an unfinished task, stays. So does a worktree that holds unsaved work,
    /// with its tasks and workers. Each of those is named, and the status is then 3.
    #[command(after_help = "Example:\n  exeunt prune --older-than 7d")]
    Prune {
        /// Only what ended at least that long ago
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        older_than: Option<Duration>,
        #[command(flatten)]
        labels: LabelArgs,
        /// Prune that host
        #[arg(long, value_name = "HOST")]
        on: Option<Name>,
    },
    /// After a reboot: sweep the ledger, put each unfinished task back to work, and list the workers that ended
    ///
    /// The tasks get this command's environment. No worker is run again: `restart` does that.
    #[command(after_help = "Example:\n  exeunt resume --all-hosts")]
    Resume(ScopeArgs),
    /// Start a worker that has ended again, with its name, its whole command and its options
    ///
    /// It gets this command's environment, and no value that it was given with --env.
    #[command(after_help = "Example:\n  exeunt restart server")]
    Restart(WorkerArg),
}

impl Verb {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        match self {
            Self::Ps { scope, needs_me, labels, all } => {
                let (scope, filter) =
                    (scope.into(), WorkFilter { needs_me, labels: labels.label, all });
                let listing =
                    app.terminal.progress("listing", client.list_work(&scope, &filter)).await?;
                out.list(&listing.rows, if needs_me { needs } else { table })?;
                listing
                    .warnings
                    .iter()
                    .for_each(|warning| note(format_args!("warning: {warning}")));
                Ok(out.partial(&listing.errors))
            }
            Self::Diff { name, on, stat } => {
                diff(app, &client.diff(&name.on(on.as_ref())?, stat).await?).await
            }
            Self::Prune { older_than, labels, on } => {
                let filter = PruneFilter { older_than, labels: labels.label };
                pruned(
                    app,
                    &app.terminal.progress("pruning", client.prune(on.as_ref(), filter)).await?,
                )
            }
            Self::Resume(scope) => {
                let scope: Scope = scope.into();
                resumed(app, &app.terminal.progress("resuming", client.resume(&scope)).await?)
            }
            Self::Restart(worker) => {
                let worker =
                    client.restart(&worker.target()?).await.map_err(|it| out.id_if_in_doubt(it))?;
                note_environment(&worker.target.to_string(), worker.target.on.as_ref());
                out.say(&worker, || &worker.target)
            }
        }
    }
}

/// A name with its host, or else the id.
fn called(work: &Work) -> Cell {
    let host = work.id.split_once('/').map(|(host, _)| format!("{host}/")).unwrap_or_default();
    work.name.as_ref().map_or(work.id.clone(), |name| format!("{host}{name}")).into()
}

fn table(rows: &[Work]) -> String {
    let row = |work: &Work| {
        let colour = match (&work.needs_me, work.ended_at, work.state.as_str()) {
            (Some(_), ..) | (_, _, "unverifiable") => Some(AnsiColor::Yellow),
            (None, None, "queued") | (None, Some(_), _) => None,
            (None, None, _) => Some(AnsiColor::Cyan),
        };
        let state =
            Cell::new(work.state.clone(), colour.map(AnsiColor::on_default).unwrap_or_default());
        let detail = match &work.needs_me {
            Some(it) => format!("{}: {}", it.reason, it.detail).trim_end_matches(": ").to_owned(),
            None => work.summary.clone(),
        };
        [
            called(work),
            work.kind.to_string().into(),
            state,
            or_dash(work.started_at.map(age)),
            or_dash(Some(detail)),
        ]
    };
    headed(&["NAME", "KIND", "STATE", "AGE", "DETAIL"], rows.iter().map(row))
}

/// What needs the user, with the command for each.
pub(super) fn needs(rows: &[Work]) -> String {
    let row = |work: &Work| {
        let it = work.needs_me.as_ref()?;
        let reason = Cell::new(it.reason.to_string(), AnsiColor::Yellow.on_default());
        Some([called(work), reason, it.command.clone().into(), or_dash(Some(it.detail.clone()))])
    };
    headed(&["NAME", "WHY", "COMMAND", "DETAIL"], rows.iter().filter_map(row))
}

async fn diff(App { out, .. }: &App, diff: &Diff) -> Result<Status> {
    if out.is_json {
        out.json(diff)?;
    } else if io::stdout().is_terminal() {
        let coloured = diff.text.lines().map(|line| {
            let style = match line.as_bytes() {
                [b'+', ..] => AnsiColor::Green.on_default(),
                [b'-', ..] => AnsiColor::Red.on_default(),
                [b'@', b'@', ..] => AnsiColor::Cyan.on_default(),
                _ => anstyle::Style::new(),
            };
            format!("{style}{}{style:#}\n", printable(line))
        });
        out.styled(&String::from_iter(coloured))?;
    } else {
        out.bulk(diff.bytes()).await?;
    }
    Ok(Status::DONE)
}

fn pruned(App { out, .. }: &App, pruned: &[Pruned]) -> Result<Status> {
    let mut status = Status::DONE;
    for it in pruned {
        out.json(it)?;
        if let Some(reason) = &it.reason {
            note(format_args!("{} {} is kept: {}", it.kind, it.id, reason));
            status = Status::UNSURE;
        }
    }
    let removed = |kind| pruned.iter().filter(|it| it.removed && it.kind == kind).count();
    if !out.is_json {
        let (workers, tasks) = (removed(WorkKind::Worker), removed(WorkKind::Task));
        out.words(format_args!(
            "removed {} and {}",
            count(workers, "worker"),
            count(tasks, "task")
        ))?;
    }
    Ok(status)
}

fn resumed(App { out, .. }: &App, resumed: &Resumed) -> Result<Status> {
    for swept in &resumed.dispatches {
        out.say(swept, || ledger::words::swept(swept))?;
    }
    for task in &resumed.tasks {
        out.say(task, || format!("task {}: resumed", task.title()))?;
    }
    for tasks in resumed.tasks.chunk_by(|a, b| a.id.on == b.id.on) {
        note_environment(
            &count(tasks.len(), "task"),
            tasks.first().and_then(|task| task.id.on.as_ref()),
        );
    }
    for worker in &resumed.workers {
        let name = exeunt_client::Target { incarnation: None, ..worker.target.clone() };
        let advice = escaped(&format!("`exeunt restart {name}` runs it again")).to_string();
        out.say(worker, || format!("{}, before a reboot; {advice}", words::line(worker)))?;
    }
    Ok(out.partial(&resumed.errors))
}

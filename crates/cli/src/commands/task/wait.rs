//! `exeunt task wait`, and the waiting that `spawn --wait` and `ask` share with it.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use exeunt_client::attach::{MessageId, State, StoppedBy, Usage};
use exeunt_client::{Error, ErrorCode, Result, TaskRef, TaskReport, TaskWait, TimedOut};
use exeunt_detached::{escaped, ignore};

use super::transcript::{Live, printable};
use super::user::User;
use super::{TasksArg, words};
use crate::app::App;
use crate::commands::duration;
use crate::out::note;
use crate::session::Signals;
use crate::status::{Convention, Status};

/// Have a task executed, unless it already is, and print its result
///
/// The turns are shown on stderr, and on a terminal you are asked their questions. Exits with 0 if it
/// succeeded, 1 if it failed or was cancelled, and 124 at the timeout. Leaving, by that or by Ctrl-C,
/// ends no turn: `task interrupt` and `task cancel` do.
///
/// Of several tasks, a line says how each has ended, and no turn or result is shown.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task wait \"$id\" --timeout 10m > answer.md")]
pub(crate) struct Wait {
    #[command(flatten)]
    tasks: TasksArg,
    /// Return with the first that finishes
    #[arg(long, conflicts_with = "message")]
    any: bool,
    /// Wait only for the reply to this message, as `task send` named it
    #[arg(long)]
    message: Option<MessageId>,
    #[command(flatten)]
    waiting: WaitArgs,
}

impl Wait {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let tasks = Result::<Vec<_>>::from_iter(self.tasks.resolve(&app.client).await?)?;
        let is_one = self.tasks.label.is_empty() && !self.any;
        match (&tasks[..], self.message) {
            ([], _) => Err(Error::new(ErrorCode::NoSuchTask, "there is nothing to wait for")),
            // A background worker has no user. Its waiters read the task's files.
            ([task], message) if app.client.execute_if_asked(task, message).await? => {
                Ok(Status::DONE)
            }
            ([task], Some(message)) => self.waiting.reply(app, task, message).await,
            ([task], None) if is_one => self.waiting.outcome(app, task, Results::Stdout).await,
            (_, Some(_)) => Err(Error::usage("--message goes with one task")),
            (_, None) => self.waiting.outcomes(app, &tasks, self.any).await,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Args)]
pub(crate) struct WaitArgs {
    /// Give up after that long. A turn that is running goes on
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Do not show the turns on stderr. Warnings and questions still go there
    #[arg(short, long)]
    quiet: bool,
}

/// Where a result goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Results {
    Stdout,
    /// Standard output has the id, and nothing else.
    Stderr,
}

impl WaitArgs {
    pub(super) async fn outcome(self, app: &App, id: &TaskRef, results: Results) -> Result<Status> {
        let live = Live::new(app.out.is_json);
        let wait = app.client.wait_for_task(id, self.wait(&live, true));
        let task = until_signalled(app, id, &live, wait).await?;
        app.out.json(&task)?;
        if !task.is_finished() {
            return Ok(timed_out(id, task.timed_out));
        } else if task.state != State::Succeeded {
            note_denials(task.usage);
            note(&task);
            return Ok(Status::FAILED);
        }
        let result = task.result.as_deref().unwrap_or_default();
        // A journal that is full, or a timeout, can end the transcript before the last turn.
        let was_shown = live.ended_turn() == Some(task.inherited_turns + task.turns);
        match results {
            Results::Stdout if !(was_shown && is_one_screen()) => print(app, result)?,
            Results::Stderr if !(was_shown || self.quiet || app.out.is_json) => {
                let shown = live.write(&printable(result)).map(|()| live.end_line());
                ignore(shown, "the result is in the task's record");
            }
            Results::Stdout | Results::Stderr => {}
        }
        Ok(qualified(task.stopped_by, task.truncated, task.usage))
    }

    /// A timeout decides the status, and then the first task that has not succeeded.
    async fn outcomes(self, app: &App, tasks: &[TaskRef], any: bool) -> Result<Status> {
        let (live, mut statuses) = (Live::new(app.out.is_json), vec![Status::DONE; tasks.len()]);
        let print = |task: TaskReport| {
            app.out.say(&task, || {
                format!("{}: {}", task.title(), escaped(&words::state_and_error(&task)))
            })?;
            Ok(match task.state {
                State::Succeeded => Status::DONE,
                State::Failed | State::Cancelled => Status::FAILED,
                State::Queued | State::Resumable | State::Running => Status::TIMED_OUT,
            })
        };
        let each = |index: usize, waited: Result<TaskReport>| {
            statuses[index] = app.out.conclude(waited.and_then(print), Convention::PLAIN);
        };
        let wait = self.wait(&live, false);
        until_signalled(app, &tasks[0], &live, app.client.wait_for_tasks(tasks, &wait, any, each))
            .await?;
        let is_late = statuses.contains(&Status::TIMED_OUT);
        let first_bad = statuses.into_iter().find(|&status| status != Status::DONE);
        Ok(if is_late { Status::TIMED_OUT } else { first_bad.unwrap_or(Status::DONE) })
    }

    pub(super) async fn reply(self, app: &App, id: &TaskRef, message: MessageId) -> Result<Status> {
        let live = Live::new(app.out.is_json);
        let wait = self.wait(&live, !app.out.is_json && io::stderr().is_terminal());
        let reply =
            until_signalled(app, id, &live, app.client.wait_for_reply(id, message, wait)).await?;
        app.out.json(&reply)?;
        let Some(result) = &reply.result else {
            note(&reply);
            return Ok(reply.timed_out.map_or(Status::FAILED, |it| timed_out(id, Some(it))));
        };
        if !(live.ended_turn() == reply.turn && is_one_screen()) {
            print(app, result)?;
        }
        Ok(qualified(reply.stopped_by, reply.truncated, reply.usage.unwrap_or_default()))
    }

    fn wait(self, live: &Live, shows_turns: bool) -> TaskWait {
        let approver = Some(Arc::new(User::new(live.clone())) as _);
        let wait = TaskWait { timeout: self.timeout, approver, ..TaskWait::default() };
        live.showing(wait, shows_turns && !self.quiet)
    }
}

async fn until_signalled<T>(
    app: &App,
    id: &TaskRef,
    live: &Live,
    wait: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut signals = Signals::listen()?;
    let waited = tokio::select! {
        waited = wait => waited,
        why = signals.leaving(app, None) => {
            let message = format!(
                "{why}; a turn that is running goes on. `exeunt task wait {id}` resumes waiting, \
                 `task interrupt` ends the turn, and `task cancel` the task"
            );
            Err(Error::new(ErrorCode::Detached, message).about(id))
        }
    };
    live.end_line();
    waited
}

fn is_one_screen() -> bool {
    io::stdout().is_terminal() && io::stderr().is_terminal()
}

fn print(app: &App, result: &str) -> Result<()> {
    if app.out.is_json || result.is_empty() {
        return Ok(());
    }
    let text = if io::stdout().is_terminal() { &printable(result) } else { result };
    app.out.bytes(format!("{}\n", text.strip_suffix('\n').unwrap_or(text)).as_bytes())
}

/// The status for a turn's result. Whatever makes that less than whole goes to stderr.
fn qualified(stopped_by: Option<StoppedBy>, truncated: bool, usage: Usage) -> Status {
    note_denials(usage);
    if truncated {
        note("the result is truncated");
    }
    if let Some(failure) = stopped_by.and_then(StoppedBy::failure) {
        note(failure);
        return Status::FAILED;
    }
    if let Some(bound) = stopped_by {
        note(format_args!("the turn was ended by {}", words::bound(bound)));
    }
    Status::DONE
}

fn note_denials(usage: Usage) {
    match usage.denials {
        0 => {}
        1 => note("1 request for permission was denied"),
        denials => note(format_args!("{denials} requests for permission were denied")),
    }
}

fn timed_out(id: &TaskRef, timed_out: Option<TimedOut>) -> Status {
    let who =
        if timed_out.is_some_and(|it| it.attached) { "an executor is" } else { "no executor is" };
    note(format_args!("timed out; {who} attached to task {id}"));
    Status::TIMED_OUT
}

//! `exeunt task wait`, and the waiting that `spawn --wait` and `ask` share with it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use exeunt_client::attach::{self, Ending, MessageId, StoppedBy, TaskId, Usage};
use exeunt_client::executors::InWorker;
use exeunt_client::{Error, ErrorCode, Result, TimedOut};
use exeunt_detached::ignore;

use super::transcript::{Live, printable};
use super::user::User;
use super::{TaskArg, words};
use crate::app::App;
use crate::commands::duration;
use crate::out::note;
use crate::session::Signals;
use crate::status::Status;

/// Have a task executed, unless it already is, and print its result
///
/// The turns are shown on stderr, and on a terminal you are asked their questions. Exits with 0 if it
/// succeeded, 1 if it failed or was cancelled, and 124 at the timeout. Leaving, by that or by Ctrl-C,
/// ends no turn: `task interrupt` and `task cancel` do.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task wait \"$id\" --timeout 10m > answer.md")]
pub(crate) struct Wait {
    #[command(flatten)]
    task: TaskArg,
    /// Wait only for the reply to this message, as `task send` named it
    #[arg(long)]
    message: Option<MessageId>,
    #[command(flatten)]
    waiting: WaitArgs,
}

impl Wait {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let (id, wait) = (self.task.id, attach::Wait::new());
        match (self.message, InWorker::is_this_process()) {
            (Some(message), false) => return self.waiting.reply(app, id, message).await,
            (None, false) => return self.waiting.outcome(app, id, Results::Stdout).await,
            // A background worker has no user. Its waiters read the task's files.
            (Some(message), true) => drop(app.client.wait_for_reply(id, message, wait).await?),
            (None, true) => drop(app.client.wait_for_task(id, wait).await?),
        }
        Ok(Status::DONE)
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
    pub(super) async fn outcome(self, app: &App, id: TaskId, results: Results) -> Result<Status> {
        let live = Live::new(app.out.is_json);
        let wait = app.client.wait_for_task(id, self.wait(&live, true));
        let task = until_signalled(app, id, &live, wait).await?;
        app.out.json(&task)?;
        let Some(outcome) = &task.status.outcome else { return Ok(timed_out(id, task.timed_out)) };
        if outcome.ending != Ending::Succeeded {
            note_denials(outcome.usage);
            note(&task);
            return Ok(Status::FAILED);
        }
        let result = outcome.result.as_deref().unwrap_or_default();
        // A journal that is full, or a timeout, can end the transcript before the last turn.
        let was_shown = live.ended_turn() == Some(task.status.inherited_turns + task.status.turns);
        match results {
            Results::Stdout if !(was_shown && is_one_screen()) => print(app, result)?,
            Results::Stderr if !(was_shown || self.quiet || app.out.is_json) => {
                let shown = live.write(&printable(result)).map(|()| live.end_line());
                ignore(shown, "the result is in the task's record");
            }
            Results::Stdout | Results::Stderr => {}
        }
        Ok(qualified(outcome.stopped_by, outcome.truncated, outcome.usage))
    }

    pub(super) async fn reply(self, app: &App, id: TaskId, message: MessageId) -> Result<Status> {
        let live = Live::new(app.out.is_json);
        let wait = self.wait(&live, !app.out.is_json && io::stderr().is_terminal());
        let reply =
            until_signalled(app, id, &live, app.client.wait_for_reply(id, message, wait)).await?;
        app.out.json(&reply)?;
        let Some(turn) = reply.turn() else {
            note(&reply);
            return Ok(reply.timed_out.map_or(Status::FAILED, |it| timed_out(id, Some(it))));
        };
        if !(live.ended_turn() == Some(turn.number) && is_one_screen()) {
            print(app, &turn.result)?;
        }
        Ok(qualified(turn.stopped_by, turn.truncated, turn.usage))
    }

    fn wait(self, live: &Live, shows_turns: bool) -> attach::Wait {
        let wait = attach::Wait::new().timeout(self.timeout.unwrap_or(Duration::MAX));
        live.showing(wait.approver(User::new(live.clone())), shows_turns && !self.quiet)
    }
}

async fn until_signalled<T>(
    app: &App,
    id: TaskId,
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

fn timed_out(id: TaskId, timed_out: Option<TimedOut>) -> Status {
    let who =
        if timed_out.is_some_and(|it| it.attached) { "an executor is" } else { "no executor is" };
    note(format_args!("timed out; {who} attached to task {id}"));
    Status::TIMED_OUT
}

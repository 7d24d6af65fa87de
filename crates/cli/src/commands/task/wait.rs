//! `exeunt task wait`, and the waiting that `spawn --wait` and `ask` share with it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use exeunt_attach::{
    Ending, Error, MessageId, Outcome, Reply, StoppedBy, TaskId, Tasks, Usage, Wait, Waited,
};
use exeunt_detached::ignore;
use exeunt_executors::InWorker;

use super::json::{MessageLine, TaskLine};
use super::transcript::{Live, printable};
use super::user::User;
use super::{Named, about, words};
use crate::app::App;
use crate::commands::duration;
use crate::fault::{Class, Fault};
use crate::session::Signals;
use crate::status::Status;

/// Have a task executed, unless it already is, and print its result
///
/// The turns are shown on stderr, and on a terminal you are asked their questions. Exits with 0 if it
/// succeeded, 1 if it failed or was cancelled, and 124 at the timeout. Leaving, by that or by Ctrl-C,
/// ends no turn: `task interrupt` and `task cancel` do.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task wait \"$id\" --timeout 10m > answer.md")]
pub(super) struct Waiting {
    #[command(flatten)]
    task: Named,
    /// Wait only for the reply to this message, as `task send` named it
    #[arg(long)]
    message: Option<MessageId>,
    #[command(flatten)]
    manner: Manner,
}

impl Waiting {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        if InWorker::is_this_process() {
            return self.execute(tasks).await.map_err(about(self.task.id));
        }
        match self.message {
            Some(message) => self.manner.reply(app, tasks, self.task.id, message).await,
            None => self.manner.outcome(app, tasks, self.task.id, Results::Stdout).await,
        }
    }

    /// A background worker has no user. Its waiters read the task's files, and replace it if a signal
    /// ends it.
    async fn execute(&self, tasks: &Tasks) -> Result<Status, Error> {
        let id = self.task.id;
        let is_done = match self.message {
            Some(message) => tasks.reply(id, message, Wait::new()).await?.done().is_some(),
            None => tasks.wait(id, Wait::new()).await?.done().is_some(),
        };
        Ok(if is_done { Status::DONE } else { Status::TIMED_OUT })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Args)]
pub(super) struct Manner {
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

impl Manner {
    pub(super) async fn outcome(
        self,
        app: &App,
        tasks: &Tasks,
        id: TaskId,
        results: Results,
    ) -> Result<Status, Fault> {
        let live = Live::new(app.out.is_json());
        let wait = live.showing(self.wait(&live), !self.quiet);
        let waited = until_signalled(app, id, tasks.wait(id, wait)).await;
        live.end_line();
        let waited = waited?;
        if app.out.is_json() {
            let status = tasks.status(id).await.map_err(about(id))?;
            app.out.json(&TaskLine::of(&status).after(&waited))?;
        }
        let outcome = match waited {
            Waited::Done(outcome) => outcome,
            Waited::TimedOut { attached } => return Ok(timed_out(app, id, attached)),
        };
        let Outcome { ending: Ending::Succeeded, result, stopped_by, truncated, usage, .. } =
            outcome
        else {
            note_denials(app, outcome.usage);
            app.out.note(words::sentence(id, &outcome));
            return Ok(Status::FAILED);
        };
        let result = result.unwrap_or_default();
        // A journal that is full, or a timeout, can end the transcript before the last turn.
        let is_last = |turn, task: exeunt_attach::Status| turn == task.inherited_turns + task.turns;
        let was_shown = match live.ended_turn() {
            Some(turn) => tasks.status(id).await.is_ok_and(|task| is_last(turn, task)),
            None => false,
        };
        match results {
            Results::Stdout if !(was_shown && is_one_screen()) => print(app, &result)?,
            Results::Stderr if !(was_shown || self.quiet || app.out.is_json()) => {
                let shown = live.write(&printable(&result)).map(|()| live.end_line());
                ignore(shown, "the result is in the task's record");
            }
            Results::Stdout | Results::Stderr => {}
        }
        Ok(qualified(app, stopped_by, truncated, usage))
    }

    pub(super) async fn reply(
        self,
        app: &App,
        tasks: &Tasks,
        id: TaskId,
        message: MessageId,
    ) -> Result<Status, Fault> {
        let live = Live::new(app.out.is_json());
        let is_shown = !self.quiet && !app.out.is_json() && io::stderr().is_terminal();
        let wait = live.showing(self.wait(&live), is_shown);
        let waited = until_signalled(app, id, tasks.reply(id, message, wait)).await;
        live.end_line();
        let waited = waited?;
        if app.out.is_json() {
            app.out.json(&MessageLine::awaited(id, message, &waited))?;
        }
        match waited {
            Waited::Done(Reply::Answered(turn)) => {
                if !(live.ended_turn() == Some(turn.number) && is_one_screen()) {
                    print(app, &turn.result)?;
                }
                Ok(qualified(app, turn.stopped_by, turn.truncated, turn.usage))
            }
            Waited::Done(Reply::Unanswered { outcome, .. }) => {
                let why = words::sentence(id, &outcome);
                app.out.note(format_args!("message {message} is unanswered: {why}"));
                Ok(Status::FAILED)
            }
            Waited::Done(Reply::Withdrawn) => {
                app.out.note(format_args!("message {message} was withdrawn"));
                Ok(Status::FAILED)
            }
            Waited::TimedOut { attached } => {
                app.out.note(format_args!("message {message} has no reply yet"));
                Ok(timed_out(app, id, attached))
            }
        }
    }

    fn wait(self, live: &Live) -> Wait {
        self.timeout.into_iter().fold(Wait::new().approver(User::new(live.clone())), Wait::timeout)
    }
}

async fn until_signalled<T>(
    app: &App,
    id: TaskId,
    wait: impl Future<Output = Result<T, Error>>,
) -> Result<T, Fault> {
    let mut signals = Signals::listen()?;
    tokio::select! {
        waited = wait => waited.map_err(about(id)),
        why = signals.leaving(app, None) => {
            let message = format!(
                "{why}; a turn that is running goes on. `exeunt task wait {id}` resumes waiting, \
                 `task interrupt` ends the turn, and `task cancel` the task"
            );
            Err(Fault::new(Class::Always(Status::OURS), "detached", message).about(id))
        }
    }
}

fn is_one_screen() -> bool {
    io::stdout().is_terminal() && io::stderr().is_terminal()
}

fn print(app: &App, result: &str) -> Result<(), Fault> {
    if app.out.is_json() || result.is_empty() {
        return Ok(());
    }
    let text = if io::stdout().is_terminal() { &printable(result) } else { result };
    app.out.bytes(format!("{}\n", text.strip_suffix('\n').unwrap_or(text)).as_bytes())
}

/// The status for a turn's result. Whatever makes that less than whole goes to stderr.
fn qualified(app: &App, stopped_by: Option<StoppedBy>, truncated: bool, usage: Usage) -> Status {
    note_denials(app, usage);
    if truncated {
        app.out.note("the result is truncated");
    }
    if let Some(failure) = stopped_by.and_then(StoppedBy::failure) {
        app.out.note(failure);
        return Status::FAILED;
    }
    if let Some(bound) = stopped_by {
        app.out.note(format_args!("the turn was ended by {}", words::bound(bound)));
    }
    Status::DONE
}

fn note_denials(app: &App, usage: Usage) {
    match usage.denials {
        0 => {}
        1 => app.out.note("1 request for permission was denied"),
        denials => app.out.note(format_args!("{denials} requests for permission were denied")),
    }
}

fn timed_out(app: &App, id: TaskId, attached: bool) -> Status {
    let who = if attached { "an executor is" } else { "no executor is" };
    app.out.note(format_args!("timed out; {who} attached to task {id}"));
    Status::TIMED_OUT
}

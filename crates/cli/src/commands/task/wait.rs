//! `exeunt task wait`, and the waiting that `spawn --wait` and `ask` share with it.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use exeunt_attach::{
    Ending, Error, MessageId, Outcome, Reply, StoppedBy, TaskId, Tasks, Wait, Waited,
};
use exeunt_detached::ignore;

use super::json::{MessageLine, TaskLine};
use super::transcript::{Live, printable};
use super::user::User;
use super::{Named, about, words};
use crate::app::App;
use crate::commands::duration;
use crate::fault::{Class, Fault};
use crate::session::Signals;
use crate::status::Status;

/// Execute a task, or wait for whoever does, and print its result
///
/// While this command executes it, the turns are shown on stderr. Exits with 0 if it succeeded, 1 if it
/// failed or was cancelled, and 124 at the timeout. Leaving, by that or by Ctrl-C, settles nothing.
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
        match self.message {
            Some(message) => self.manner.reply(app, tasks, self.task.id, message).await,
            None => self.manner.outcome(app, tasks, self.task.id, Results::Stdout).await,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Args)]
pub(super) struct Manner {
    /// Give up after that long. A turn that is running goes on
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Do not show the turns on stderr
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
        let wait = if self.quiet { self.wait(&live) } else { live.showing(self.wait(&live)) };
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
        let Outcome { ending: Ending::Succeeded, result, stopped_by, truncated, .. } = outcome
        else {
            app.out.note(words::sentence(id, &outcome));
            return Ok(Status::FAILED);
        };
        let (result, was_shown) = (result.unwrap_or_default(), live.showed_last_turn());
        let is_one_screen = io::stdout().is_terminal() && io::stderr().is_terminal();
        match results {
            Results::Stdout if !(was_shown && is_one_screen) => print(app, &result)?,
            Results::Stderr if !(was_shown || self.quiet || app.out.is_json()) => {
                let shown = live.write(&printable(&result)).map(|()| live.end_line());
                ignore(shown, "the result is in the task's record");
            }
            Results::Stdout | Results::Stderr => {}
        }
        Ok(qualified(app, stopped_by, truncated))
    }

    pub(super) async fn reply(
        self,
        app: &App,
        tasks: &Tasks,
        id: TaskId,
        message: MessageId,
    ) -> Result<Status, Fault> {
        let wait = self.wait(&Live::new(app.out.is_json()));
        let waited = until_signalled(app, id, tasks.reply(id, message, wait)).await?;
        if app.out.is_json() {
            app.out.json(&MessageLine::awaited(id, message, &waited))?;
        }
        match waited {
            Waited::Done(Reply::Answered(turn)) => {
                print(app, &turn.result)?;
                Ok(qualified(app, turn.stopped_by, turn.truncated))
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
            let message = format!("{why}; `exeunt task wait {id}` resumes the task, and `task cancel` ends it");
            Err(Fault::new(Class::Always(Status::OURS), "detached", message).about(id))
        }
    }
}

fn print(app: &App, result: &str) -> Result<(), Fault> {
    if app.out.is_json() || result.is_empty() {
        return Ok(());
    }
    let text = if io::stdout().is_terminal() { &printable(result) } else { result };
    app.out.bytes(format!("{}\n", text.strip_suffix('\n').unwrap_or(text)).as_bytes())
}

/// A success, and on stderr whatever makes its result less than whole.
fn qualified(app: &App, stopped_by: Option<StoppedBy>, truncated: bool) -> Status {
    if let Some(bound) = stopped_by {
        app.out.note(format_args!("the turn was ended by {}", words::bound(bound)));
    }
    if truncated {
        app.out.note("the result is truncated");
    }
    Status::DONE
}

fn timed_out(app: &App, id: TaskId, attached: bool) -> Status {
    let who = if attached { "an executor is" } else { "no executor is" };
    app.out.note(format_args!("timed out; {who} attached to task {id}"));
    Status::TIMED_OUT
}

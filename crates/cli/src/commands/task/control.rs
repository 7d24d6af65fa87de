//! The verbs that change a task.

use clap::{Args, ValueEnum};
use exeunt_client::attach::{self, Decision, ForkOutcome, MessageId, QuestionId, Response, TaskId};
use exeunt_client::{Error, MessageReport, Result};
use exeunt_detached::escaped;

use super::wait::WaitArgs;
use super::{TaskArg, text_or_stdin, words};
use crate::app::App;
use crate::out::note;
use crate::status::{Convention, Status};

/// Put a message in a task's inbox, and print the message's id. Each gets a turn of its own, in order
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  m=$(exeunt task send \"$id\" 'and the docs'); exeunt task wait \"$id\" --message \"$m\"")]
pub(crate) struct Send {
    #[command(flatten)]
    task: TaskArg,
    /// The message, or - for standard input
    #[arg(default_value = "-", allow_hyphen_values = super::hyphens::has_text_with_hyphen())]
    text: String,
}

impl Send {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let sent = self.send(app).await?;
        app.out.say(&sent, || sent.id).map_err(was_sent(sent.id))
    }

    async fn send(self, app: &App) -> Result<MessageReport> {
        app.client.send_to_task(self.task.id, text_or_stdin(self.text).await?).await
    }
}

fn was_sent(message: MessageId) -> impl FnOnce(Error) -> Error {
    move |error| error.and(format_args!("message {message} was sent"))
}

/// Send a message, and print its reply as soon as that exists
///
/// It has the task executed that far, and leaves it open. Exits with 1 if the task ends without a reply.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  git diff | exeunt task ask \"$id\" --timeout 5m")]
pub(crate) struct Ask {
    #[command(flatten)]
    sending: Send,
    #[command(flatten)]
    waiting: WaitArgs,
}

impl Ask {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let sent = self.sending.send(app).await?;
        self.waiting.reply(app, sent.task, sent.id).await.map_err(was_sent(sent.id))
    }
}

/// Answer a request for permission, which `task show` lists
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task answer \"$id\" allow --question q1
  exeunt task answer \"$id\" deny --say 'use the staging database'")]
pub(crate) struct Answer {
    #[command(flatten)]
    task: TaskArg,
    /// It holds for this request alone, unless --always is given
    decision: Deciding,
    /// Allow that exact call whenever this task makes it again
    #[arg(long)]
    always: bool,
    /// Also send the task this message. With deny, the turn ends there and the message is next
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    say: Option<String>,
    /// Which request [default: the only one that is open]
    #[arg(long)]
    question: Option<QuestionId>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Deciding {
    #[value(alias = "yes")]
    Allow,
    #[value(alias = "no")]
    Deny,
}

impl Answer {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let (mut response, done) = match (self.decision, self.always) {
            (Deciding::Allow, false) => (Decision::Allow.into(), "allowed"),
            (Deciding::Allow, true) => (Response::always(), "allowed"),
            (Deciding::Deny, false) => (Decision::Deny.into(), "denied"),
            (Deciding::Deny, true) => return Err(Error::usage("--always goes only with allow")),
        };
        if let Some(text) = self.say {
            response = response.saying(text_or_stdin(text).await?);
        }
        let answered = app.client.answer(self.task.id, self.question, response).await?;
        let question = &answered.question;
        app.out.say(&answered, || format!("{done} {}: {}", question.id, escaped(&question.title)))
    }
}

/// End the running turn, which is recorded as interrupted. The task goes on with its inbox
#[derive(Debug, Args)]
#[command(after_help = "\
Example, to steer:
  exeunt task send \"$id\" 'leave the tests alone'; exeunt task interrupt \"$id\"")]
pub(crate) struct Interrupt {
    #[command(flatten)]
    task: TaskArg,
    /// Only if the turn is this message's. The prompt is m0
    #[arg(long)]
    message: Option<MessageId>,
}

impl Interrupt {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let done = app.client.interrupt(self.task.id, self.message).await?;
        app.out.say(&done, || format!("interrupted the turn of message {}", done.message))
    }
}

/// Cancel a task and its descendants, other than detached ones
///
/// Its executor ends the running turn and settles it. If it has none, this command does.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task cancel \"$id\"; exeunt task wait \"$id\"")]
pub(crate) struct Cancel {
    #[command(flatten)]
    task: TaskArg,
}

impl Cancel {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let task = app.client.cancel_task(self.task.id).await?;
        app.out.say(&task, || format!("{}: {}", self.task.id, words::state(&task.status)))
    }
}

/// Copy a conversation into a new, finished task, and print its id
///
/// The source never changes, and no file is rolled back. Exits with 1 if the fork is rejected. With 3,
/// the id that is printed exists despite an error, or may exist: look for it, and do not try again.
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  exeunt task spawn --wait --continue \"$(exeunt task fork \"$id\" --at 2)\" 'try another way'")]
pub(crate) struct Fork {
    #[command(flatten)]
    task: TaskArg,
    /// Keep the turns up to this one, as `task turns` numbers them [default: all]
    #[arg(long, value_name = "TURN")]
    at: Option<u32>,
}

impl Fork {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let whole = attach::Fork::of(self.task.id)?;
        fork(app, if let Some(turn) = self.at { whole.at(turn) } else { whole }).await
    }
}

/// Fork a conversation without its last turns
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task rewind \"$id\" --turns 2")]
pub(crate) struct Rewind {
    #[command(flatten)]
    task: TaskArg,
    /// How many turns to leave out
    #[arg(long, value_name = "N", default_value = "1")]
    turns: u32,
}

impl Rewind {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        fork(app, attach::Fork::of(self.task.id)?.rewound(self.turns)).await
    }
}

async fn fork(app: &App, fork: attach::Fork) -> Result<Status> {
    let forked = app.terminal.progress("forking", app.client.fork(fork)).await?;
    // Said first, so that the id survives a failure to print it.
    let id = forked.id().map(|id| format!(": task {id}")).unwrap_or_default();
    let reason = forked.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
    note(format_args!("{}{id}{reason}", forked.outcome.name()));
    match forked.id() {
        Some(id) if !app.out.is_json => app.out.words(id)?,
        _ => app.out.json(&forked)?,
    }
    Ok(match forked.outcome {
        ForkOutcome::Forked { .. } => Status::DONE,
        ForkOutcome::Rejected { .. } => Status::FAILED,
        ForkOutcome::PublishedWithError { .. } | ForkOutcome::Indeterminate { .. } => {
            Status::UNSURE
        }
    })
}

/// Remove finished tasks. A conversation goes with the last task that shares it
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt task rm \"$id\"")]
pub(crate) struct Remove {
    /// Their ids
    #[arg(value_name = "TASK", required = true)]
    ids: Vec<TaskId>,
    /// Even one that is unreadable or unfinished, unless it is being executed. What runs for it is ended
    #[arg(long)]
    force: bool,
}

impl Remove {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let mut removed = 0;
        for &id in &self.ids {
            match app.client.remove_task(id, self.force).await {
                Ok(done) => removed += app.out.json(&done).map(|()| 1)?,
                Err(error) => drop(app.out.error(&error, Convention::PLAIN)),
            }
        }
        Ok(match removed {
            0 => Status::FAILED,
            all if all == self.ids.len() => Status::DONE,
            _ => Status::UNSURE,
        })
    }
}

//! `exeunt task send`, `ask` and `answer`

use clap::{Args, ValueEnum};
use exeunt_attach::{Decision, Error, MessageId, QuestionId, Response, Tasks};
use exeunt_detached::escaped;

use super::json::{AnswerLine, MessageLine};
use super::wait::Manner;
use super::{Named, about, text_or_stdin};
use crate::app::App;
use crate::fault::Fault;
use crate::status::Status;

/// Put a message in a task's inbox, and print the message's id. Each gets a turn of its own, in order
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  m=$(exeunt task send \"$id\" 'and the docs'); exeunt task wait \"$id\" --message \"$m\"")]
pub(super) struct Sending {
    #[command(flatten)]
    task: Named,
    /// The message, or - for standard input
    #[arg(default_value = "-", allow_hyphen_values = super::hyphens::has_text_with_hyphen())]
    text: String,
}

impl Sending {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.task.id;
        let message = self.send(tasks).await?;
        let printed = app.out.say(&MessageLine::pending(id, message), || message);
        printed.map_err(|fault| fault.and(format_args!("message {message} was sent")))?;
        Ok(Status::DONE)
    }

    async fn send(self, tasks: &Tasks) -> Result<MessageId, Fault> {
        let id = self.task.id;
        tasks.send(id, text_or_stdin(self.text).await?).await.map_err(|error| match error {
            Error::Unconfirmed { message: Some(message), .. } => {
                Fault::from(error).and(format_args!("it is message {message}"))
            }
            other => about(id)(other),
        })
    }
}

/// Send a message, and print its reply as soon as that exists
///
/// It has the task executed that far, and leaves it open. Exits with 1 if the task ends without a reply.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  git diff | exeunt task ask \"$id\" --timeout 5m")]
pub(super) struct Asking {
    #[command(flatten)]
    sending: Sending,
    #[command(flatten)]
    manner: Manner,
}

impl Asking {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let id = self.sending.task.id;
        let message = self.sending.send(tasks).await?;
        let replied = self.manner.reply(app, tasks, id, message).await;
        replied.map_err(|fault| fault.and(format_args!("message {message} was sent")))
    }
}

/// Answer a request for permission, which `task show` lists
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt task answer \"$id\" allow --question q1
  exeunt task answer \"$id\" deny --say 'use the staging database'")]
pub(super) struct Answering {
    #[command(flatten)]
    task: Named,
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

impl Answering {
    pub(super) async fn run(self, app: &App, tasks: &Tasks) -> Result<Status, Fault> {
        let (decision, done) = match self.decision {
            Deciding::Allow => (Decision::Allow, "allowed"),
            Deciding::Deny => (Decision::Deny, "denied"),
        };
        let id = self.task.id;
        let mut response = match (decision, self.always) {
            (_, false) => Response::from(decision),
            (Decision::Allow, true) => Response::always(),
            (Decision::Deny, true) => return Err(Fault::usage("--always goes only with allow")),
        };
        if let Some(text) = self.say {
            response = response.saying(text_or_stdin(text).await?);
        }
        let question = &tasks.answer(id, self.question, response).await.map_err(about(id))?;
        let words = || format!("{done} {}: {}", question.id, escaped(&question.title));
        app.out.say(&AnswerLine { question, decision }, words)?;
        Ok(Status::DONE)
    }
}

//! The verbs that change a task.

use clap::{Args, Subcommand, ValueEnum};
use exeunt_client::attach::{Decision, MessageId, QuestionId, Response};
use exeunt_client::{Error, ForkPoint, ForkResult, MessageReport, Result, TaskRef};
use exeunt_detached::escaped;
use futures_util::future::join_all;

use super::wait::WaitArgs;
use super::{TaskArg, TasksArg, note_environment, text_or_stdin, words};
use crate::app::App;
use crate::commands::combine;
use crate::out::note;
use crate::status::Status;

#[derive(Debug, Subcommand)]
pub(crate) enum Steering {
    /// Put a message in a task's inbox, and print the message's id. Each gets a turn of its own, in order
    ///
    /// If TASK is the name of one that has finished, a new task of that name continues its conversation.
    #[command(after_help = "\
Example:
  m=$(exeunt task send \"$id\" 'and the docs'); exeunt task wait \"$id\" --message \"$m\"")]
    Send(Message),
    /// Send a message, and print its reply as soon as that exists
    ///
    /// It has the task executed that far, and leaves it open. Exits with 1 if the task ends without a reply.
    #[command(after_help = "Example:\n  git diff | exeunt task ask \"$id\" --timeout 5m")]
    Ask {
        #[command(flatten)]
        message: Message,
        #[command(flatten)]
        waiting: WaitArgs,
    },
    /// Answer a request for permission, which `task show` lists
    #[command(after_help = "\
Examples:
  exeunt task answer \"$id\" allow --question q1
  exeunt task answer \"$id\" deny --say 'use the staging database'")]
    Answer {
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
    },
    /// End the running turn, which is recorded as interrupted. The task goes on with its inbox
    #[command(after_help = "\
Example, to steer:
  exeunt task send \"$id\" 'leave the tests alone'; exeunt task interrupt \"$id\"")]
    Interrupt {
        #[command(flatten)]
        task: TaskArg,
        /// Only if the turn is this message's. The prompt is m0
        #[arg(long)]
        message: Option<MessageId>,
    },
    /// Cancel a task and its descendants, other than detached ones
    ///
    /// Its executor ends the running turn and settles it. If it has none, this command does.
    #[command(after_help = "Example:\n  exeunt task cancel \"$id\"; exeunt task wait \"$id\"")]
    Cancel(TasksArg),
    /// Spawn new tasks, under the same names, for one that failed and for those that it held up
    ///
    /// They run in the background, with this command's environment. Their ids are printed.
    #[command(after_help = "Example:\n  exeunt task retry auth")]
    Retry(TasksArg),
    /// Put a task that no process attends to back to work, or in its queue, with this command's environment
    #[command(after_help = "Example:\n  exeunt task resume auth")]
    Resume(TasksArg),
}

impl Steering {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        match self {
            Self::Send(message) => {
                let sent = message.send(app).await?;
                out.say(&sent, || sent.id).map_err(was_sent(sent.id))
            }
            Self::Ask { message, waiting } => {
                let sent = message.send(app).await?;
                waiting.reply(app, &sent.task, sent.id).await.map_err(was_sent(sent.id))
            }
            Self::Answer { task, decision, always, say, question } => {
                let (mut response, done) = match (decision, always) {
                    (Deciding::Allow, false) => (Decision::Allow.into(), "allowed"),
                    (Deciding::Allow, true) => (Response::always(), "allowed"),
                    (Deciding::Deny, false) => (Decision::Deny.into(), "denied"),
                    (Deciding::Deny, true) => {
                        return Err(Error::usage("--always goes only with allow"));
                    }
                };
                if let Some(text) = say {
                    response = response.saying(text_or_stdin(text).await?);
                }
                let answered =
                    client.answer(&task.resolve(client).await?, question, response).await?;
                let asked = &answered.question;
                out.say(&answered, || format!("{done} {}: {}", asked.id, escaped(&asked.title)))
            }
            Self::Interrupt { task, message } => {
                let done = client.interrupt(&task.resolve(client).await?, message).await?;
                out.say(&done, || format!("interrupted the turn of message {}", done.message))
            }
            Self::Cancel(tasks) => {
                let cancel = async |task: Result<TaskRef>| {
                    let task = client.cancel_task(&task?).await?;
                    out.say(&task, || format!("{}: {}", task.id, words::state(&task)))
                };
                Ok(combine(
                    out,
                    join_all(tasks.resolve(client).await?.into_iter().map(cancel)).await,
                ))
            }
            Self::Retry(tasks) => each(app, &tasks, retry).await,
            Self::Resume(tasks) => each(app, &tasks, resume).await,
        }
    }
}

/// Does `verb` to one task after another, whatever becomes of each.
async fn each(
    app: &App,
    tasks: &TasksArg,
    verb: impl AsyncFn(&App, TaskRef) -> Result<Status>,
) -> Result<Status> {
    let mut results = Vec::new();
    for task in tasks.resolve(&app.client).await? {
        results.push(async { verb(app, task?).await }.await);
    }
    Ok(combine(&app.out, results))
}

async fn retry(App { client, out, .. }: &App, task: TaskRef) -> Result<Status> {
    client
        .retry_task(&task)
        .await?
        .iter()
        .try_fold(Status::DONE, |_, copy| out.say(copy, || &copy.id))
}

async fn resume(App { client, out, .. }: &App, task: TaskRef) -> Result<Status> {
    let Some(resumed) = client.resume_task(&task).await? else {
        note(format_args!("there is nothing to resume: {}", client.task(&task).await?));
        return Ok(Status::DONE);
    };
    note_environment(&format!("task {}", resumed.title()), task.on.as_ref());
    out.json(&resumed).map(|()| Status::DONE)
}

#[derive(Debug, Args)]
pub(crate) struct Message {
    #[command(flatten)]
    task: TaskArg,
    /// The message, or - for standard input
    #[arg(default_value = "-", allow_hyphen_values = crate::usage::has_text_with_hyphen())]
    text: String,
}

impl Message {
    async fn send(self, app: &App) -> Result<MessageReport> {
        let sent =
            app.client.write_to_task(&self.task.target()?, text_or_stdin(self.text).await?).await?;
        if sent.id == MessageId::PROMPT {
            note(format_args!(
                "{} had finished, so task {} continues it",
                self.task.task, sent.task
            ));
        }
        Ok(sent)
    }
}

fn was_sent(message: MessageId) -> impl FnOnce(Error) -> Error {
    move |error| error.and(format_args!("message {message} was sent"))
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Deciding {
    #[value(alias = "yes")]
    Allow,
    #[value(alias = "no")]
    Deny,
}

#[derive(Debug, Subcommand)]
pub(crate) enum History {
    /// Copy a conversation into a new, finished task, and print its id
    ///
    /// The source never changes, and no file is rolled back. Exits with 1 if the fork is rejected. With 3,
    /// the id that is printed exists despite an error, or may exist: look for it, and do not try again.
    #[command(after_help = "\
Example:
  exeunt task spawn --wait --continue \"$(exeunt task fork \"$id\" --at 2)\" 'try another way'")]
    Fork {
        #[command(flatten)]
        task: TaskArg,
        /// Keep the turns up to this one, as `task turns` numbers them [default: all]
        #[arg(long, value_name = "TURN")]
        at: Option<u32>,
    },
    /// Fork a conversation without its last turns
    #[command(after_help = "Example:\n  exeunt task rewind \"$id\" --turns 2")]
    Rewind {
        #[command(flatten)]
        task: TaskArg,
        /// How many turns to leave out
        #[arg(long, value_name = "N", default_value = "1")]
        turns: u32,
    },
    /// Remove finished tasks. A conversation goes with the last task that shares it
    #[command(after_help = "Example:\n  exeunt task rm \"$id\"")]
    Rm {
        #[command(flatten)]
        tasks: TasksArg,
        /// Also remove its worktree and branch, unless they hold uncommitted or unmerged work
        #[arg(long)]
        worktree: bool,
        /// Even one that is unreadable, needed or unfinished, unless it is being executed, and even unsaved work
        #[arg(long)]
        force: bool,
    },
}

impl History {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        match self {
            Self::Fork { task, at } => {
                fork(app, &task, at.map_or(ForkPoint::Back(0), ForkPoint::At)).await
            }
            Self::Rewind { task, turns } => fork(app, &task, ForkPoint::Back(turns)).await,
            Self::Rm { tasks, worktree, force } => {
                // What keeps the store from opening is the whole command's error, and not each task's.
                app.client.tasks().await?;
                let remove = async |app: &App, task: TaskRef| {
                    app.out
                        .json(&app.client.remove_task(&task, force, worktree).await?)
                        .map(|()| Status::DONE)
                };
                each(app, &tasks, remove).await
            }
        }
    }
}

async fn fork(app: &App, source: &TaskArg, point: ForkPoint) -> Result<Status> {
    let source = source.resolve(&app.client).await?;
    let forked = app.terminal.progress("forking", app.client.fork(&source, point)).await?;
    // Said first, so that the id survives a failure to print it.
    let id = forked.id.as_ref().map(|id| format!(": task {id}")).unwrap_or_default();
    let reason = forked.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    note(format_args!("{}{id}{reason}", forked.outcome));
    match &forked.id {
        Some(id) if !app.out.is_json => app.out.words(id)?,
        _ => app.out.json(&forked)?,
    }
    Ok(match forked.outcome {
        ForkResult::Forked => Status::DONE,
        ForkResult::Rejected => Status::FAILED,
        ForkResult::PublishedWithError | ForkResult::Indeterminate => Status::UNSURE,
    })
}

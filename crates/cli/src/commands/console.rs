//! `exeunt console`

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, IsTerminal, Write};

use async_trait::async_trait;
use clap::{Args, Parser};
use exeunt_client::attach::{Plan, TaskId};
use exeunt_client::{Client, Error, ErrorCode, Result, Target};
use exeunt_console::{Farewell, Surroundings};
use exeunt_detached::{BoxError, Owner, describe, escaped, ignore};
use tokio::sync::{mpsc, oneshot};

use super::attach;
use super::task::PlanArgs;
use crate::app::App;
use crate::out::note;
use crate::session::End;
use crate::status::Status;

/// One screen for every worker and task, on every host. It is also where to talk to an agent
///
/// Its last row shows the keys. CMD is the agent of new conversations, as for `task spawn`.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt console
  exeunt console --agent claude
  exeunt console --task \"$id\"")]
pub(crate) struct Console {
    /// Begin in that task's conversation
    #[arg(long, value_name = "TASK")]
    task: Option<TaskId>,
    #[command(flatten)]
    agent: Agent,
}

#[derive(Debug, Clone, Args)]
#[command(mut_arg("approve", |it| it.help("Who answers an agent's requests for permission [default: prompt]")))]
struct Agent {
    #[command(flatten)]
    plan: PlanArgs,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<String>,
}

/// The words after `/new`.
#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct New {
    #[command(flatten)]
    agent: Agent,
}

/// A worker to attach to, and where to say how that ended.
type AttachRequest = (Target, oneshot::Sender<Result<String>>);

struct Wiring {
    client: Client,
    agent: Agent,
    attach: mpsc::Sender<AttachRequest>,
}

impl Console {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            let error = Error::new(ErrorCode::NoTerminal, "the console needs a terminal");
            return Err(error.and("`exeunt ls` and `exeunt task ls` need none"));
        }
        let ((attach, requests), owner) = (mpsc::channel(1), Owner::new("console"));
        let mut console = exeunt_console::Console::of_client(owner, &app.client)
            .surroundings(Wiring { client: app.client.clone(), agent: self.agent, attach });
        if let Some(id) = self.task {
            console = console.open(app.client.task(id).await?.status.id);
        }
        app.sink.mute_stderr(true);
        let farewell = tokio::select! {
            farewell = console.users_editor().run() => farewell,
            never = serve_attaches(app, requests) => match never {},
        };
        app.sink.mute_stderr(false);
        Ok(summarise(&farewell.map_err(|error| match error {
            exeunt_console::Error::Client(error) => error,
            other => Error::new(ErrorCode::NoTerminal, describe(&other).to_string()),
        })?))
    }
}

#[async_trait]
impl Surroundings for Wiring {
    fn detach_key(&self) -> Option<String> {
        Some(self.client.settings().detach_key.to_string())
    }

    async fn attach(&self, worker: &Target) -> Result<String, BoxError> {
        let (end, ended) = oneshot::channel();
        self.attach.send((worker.clone(), end)).await?;
        Ok(ended.await??)
    }

    async fn plan(&self, words: Vec<String>) -> Result<Option<Plan>, BoxError> {
        let first_line = |refusal: clap::Error| {
            let words = refusal.render().to_string();
            words.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
        };
        let Agent { plan, command } = match words.is_empty() {
            true => self.agent.clone(),
            false => New::try_parse_from(words).map_err(first_line)?.agent,
        };
        Ok(self.client.attended_plan(&plan.into_options(command)).await?)
    }
}

/// A session borrows the [`App`], so it runs beside the console, on the command's own task.
async fn serve_attaches(app: &App, mut requests: mpsc::Receiver<AttachRequest>) -> Infallible {
    while let Some((id, end)) = requests.recv().await {
        let ended = attach::join(app, &id, false).await.map(|end| match end {
            End::Exited(worker) => worker.to_string(),
            End::Left(why) => why.error(&id).to_string(),
        });
        // A session lets diagnostics back on the terminal as it ends.
        app.sink.mute_stderr(true);
        ignore(end.send(ended).map_err(|_| "nobody waits"), "the console is leaving");
    }
    pending().await
}

fn summarise(farewell: &Farewell) -> Status {
    farewell.notices.iter().for_each(note);
    farewell.failures.iter().for_each(|failure| note(describe(failure)));
    for text in &farewell.unsent {
        note("this text may not have been sent, and is kept nowhere else:");
        let lines = String::from_iter(text.lines().map(|line| format!("  {}\n", escaped(line))));
        ignore(io::stderr().write_all(lines.as_bytes()), "there is nowhere else to say it");
    }
    for task in &farewell.resumable {
        let what = "a task is unfinished, and its running turn goes on";
        note(format_args!("{what}; to resume it: exeunt task wait {task}"));
    }
    let shown = farewell.shown.map(|task| format!(" --task {task}")).unwrap_or_default();
    note(format_args!("workers go on; to come back: exeunt console{shown}"));
    match farewell.signal {
        _ if !farewell.failures.is_empty() => Status::FAILED,
        Some(signal) => Status(u8::try_from(signal).map_or(u8::MAX, |it| it.saturating_add(128))),
        None => Status::DONE,
    }
}

//! `exeunt console`

use std::io::{self, IsTerminal, Write};

use async_trait::async_trait;
use clap::{Args, Parser};
use exeunt_client::attach::Plan;
use exeunt_client::{Error, ErrorCode, Launch, Result, Target, TaskRequest, TaskTarget};
use exeunt_console::{Farewell, Surroundings};
use exeunt_detached::{BoxError, Owner, describe, escaped, ignore};

use super::launch::LaunchArgs;
use super::task::{PlacementArgs, PlanArgs};
use super::terminal;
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
    task: Option<TaskTarget>,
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
    placement: PlacementArgs,
    #[command(flatten)]
    agent: Agent,
}

/// The words after `/run`.
#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Run {
    #[command(flatten)]
    launch: LaunchArgs,
}

struct Wiring {
    app: App,
    agent: Agent,
}

impl Console {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            let error = Error::new(ErrorCode::NoTerminal, "the console needs a terminal");
            return Err(error.and("`exeunt ls` and `exeunt task ls` need none"));
        }
        let mut console = exeunt_console::Console::of_client(Owner::new("console"), &app.client)
            .surroundings(Wiring { app: app.clone(), agent: self.agent });
        if let Some(target) = &self.task {
            console =
                console.open(app.client.task(&app.client.resolve_task(target).await?).await?.id);
        }
        app.sink.mute_stderr(true);
        let farewell = console.users_editor().run().await;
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
        Some(self.app.client.settings().detach_key.to_string())
    }

    async fn attach(&self, worker: &Target) -> Result<String, BoxError> {
        let end = terminal::join(&self.app, worker, false).await;
        // A session lets diagnostics back on the terminal as it ends.
        self.app.sink.mute_stderr(true);
        // A Ctrl-C that ended the worker must not end this command, which goes on.
        *self.app.interrupt.lock() = None;
        Ok(match end? {
            End::Exited(ended) => ended.to_string(),
            End::Left(why) => why.error(worker).to_string(),
        })
    }

    async fn task(&self, words: Vec<String>) -> Result<Option<(Plan, TaskRequest)>, BoxError> {
        let New { placement, agent } = New::try_parse_from(words).map_err(first_line)?;
        let mut options = agent.plan.into_options(agent.command);
        if options.agent.is_none() && options.command.is_empty() {
            let Agent { plan, command } = self.agent.clone();
            options.base = self.app.client.attended_plan(&plan.into_options(command)).await?;
            options.approve = options.approve.or(options.base.as_ref().map(|plan| plan.approve));
            options.options = options
                .base
                .iter()
                .flat_map(|plan| plan.options.clone())
                .chain(options.options)
                .collect();
        }
        Ok(self
            .app
            .client
            .attended_plan(&options)
            .await?
            .map(|plan| (plan, placement.into_request())))
    }

    async fn launch(&self, words: Vec<String>) -> Result<Launch, BoxError> {
        Ok(Run::try_parse_from(words).map_err(first_line)?.launch.into_launch(false))
    }
}

fn first_line(refusal: clap::Error) -> String {
    let words = refusal.render().to_string();
    let cause = words.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Vec::from_iter(cause.split_whitespace()).join(" ")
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

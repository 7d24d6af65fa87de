//! `exeunt console`

mod editor;
mod links;
mod memory;
mod surroundings;

use std::io::{self, IsTerminal, Write};

use clap::Args;
use exeunt_attach::TaskId;
use exeunt_console::{Editor, Error, Farewell};
use exeunt_detached::{Owner, describe, escaped, ignore};
use exeunt_recovery::HostName;

use self::links::Links;
use self::surroundings::{Agent, Wiring};
use super::task;
use crate::app::App;
use crate::fault::{Class, Fault};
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

impl Console {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Err(refused(Error::NoTerminal));
        }
        let tasks = task::open(app).await?;
        if let Some(id) = self.task {
            tasks.status(id).await?;
        }
        let links = Links::new(app);
        let hosts = links.hosts.clone();
        let (wiring, attaching) = Wiring::new(app, links, self.agent)?;
        let owner = Owner::new("console");
        let editor = Editor::new(owner.runner(), editor::edit);
        let mut console = exeunt_console::Console::new(owner, hosts.on(None)?.host, tasks);
        for name in app.settings.hosts.keys() {
            console = console.host(HostName::new(name.as_str()), hosts.on(Some(name))?.host);
        }
        console = self.task.into_iter().fold(console, exeunt_console::Console::open);

        app.sink.mute_stderr(true);
        let farewell = tokio::select! {
            farewell = console.surroundings(wiring).editor(editor).run() => farewell,
            never = attaching.serve(app) => match never {},
        };
        app.sink.mute_stderr(false);
        Ok(take_leave(app, &farewell.map_err(refused)?))
    }
}

fn refused(error: Error) -> Fault {
    let advice = "`exeunt ls` and `exeunt task ls` need none";
    match error {
        Error::NoTerminal => {
            Fault::new(Class::Failed, "no_terminal", error.to_string()).and(advice)
        }
        _ => Fault::new(Class::Failed, "no_terminal", describe(&error).to_string()),
    }
}

fn take_leave(app: &App, farewell: &Farewell) -> Status {
    farewell.notices.iter().for_each(|notice| app.out.note(notice));
    farewell.failures.iter().for_each(|failure| app.out.note(describe(failure)));
    for text in &farewell.unsent {
        app.out.note("this text may not have been sent, and is kept nowhere else:");
        let lines = String::from_iter(text.lines().map(|line| format!("  {}\n", escaped(line))));
        ignore(io::stderr().write_all(lines.as_bytes()), "there is nowhere else to say it");
    }
    for task in &farewell.resumable {
        let what = "a task is unfinished, and its running turn goes on";
        app.out.note(format_args!("{what}; to resume it: exeunt task wait {task}"));
    }
    let place = farewell.shown.map(|task| format!(" --task {task}")).unwrap_or_default();
    app.out.note(format_args!("workers go on; to come back: exeunt console{place}"));
    match farewell.signal {
        _ if !farewell.failures.is_empty() => Status::FAILED,
        Some(signal) => Status(u8::try_from(signal).map_or(u8::MAX, |it| it.saturating_add(128))),
        None => Status::DONE,
    }
}

//! `exeunt send` and `exeunt keys`

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use clap::Args;
use exeunt_client::{PromptOutcome, Result, Target};
use exeunt_host::Input;
use exeunt_screen::Key;

use super::{WorkerArg, duration};
use crate::app::App;
use crate::os;
use crate::out::note;
use crate::status::Status;

/// Type text into a worker, and print the offset of the log past which its response lies
///
/// With --wait the text is a prompt for an agent's UI. It is submitted once the agent is ready, and
/// never into a known dialog. When its turn is over the screen is printed, and the exit status is 0
/// if the turn finished, 1 if it failed, 3 if none was seen, 4 if it is blocked, 5 if the worker
/// ended, 124 on a timeout, and 125 if the prompt was refused.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt send agent 'fix the flaky test' --wait --timeout 30m
  at=$(exeunt send repl '6 * 7' --submit); exeunt wait repl --text '^42$' --after \"$at\"
  exeunt send sorter --eof < words")]
pub(crate) struct Text {
    #[command(flatten)]
    worker: WorkerArg,
    /// The text, as it is [default: standard input]
    text: Option<OsString>,
    /// Paste it if the program takes pastes, and press Enter once the program has read it
    #[arg(long)]
    submit: bool,
    /// Then close the stdin of a worker that was started with --stdin
    #[arg(long)]
    eof: bool,
    /// Submit it as a prompt, wait for that turn to end or block, and print the screen
    #[arg(long, conflicts_with = "eof")]
    pub(super) wait: bool,
    #[command(flatten)]
    timeout: InputTimeout,
}

/// Press keys in a worker, and print the offset of the log past which its response lies
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt keys editor Escape : q Enter
  exeunt keys agent Enter --wait")]
pub(crate) struct Keys {
    #[command(flatten)]
    worker: WorkerArg,
    /// Enter, Tab, Escape, Up, PageDown, F5, a character, or one of these after C-, M- or S-
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<Key>,
    /// Then wait for the agent's turn to end or block again, as `send --wait` does
    #[arg(long)]
    pub(super) wait: bool,
    #[command(flatten)]
    timeout: InputTimeout,
}

#[derive(Debug, Args)]
struct InputTimeout {
    /// Give up once the worker has taken no input for that long [default: 5s]. With --wait, also
    /// give up once that long has passed in all [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
}

impl Text {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let id = app.client.resolve(&self.worker.target()?).await?;
        let text = match self.text {
            Some(given) => given.into_vec(),
            None if self.eof && io::stdin().is_terminal() => Vec::new(),
            None => os::read_stdin(Input::MAX_LEN).await?,
        };
        let input = match self.wait {
            true => Input::prompt(text),
            false => Input::text(text).submit(self.submit).eof(self.eof),
        };
        self.timeout.deliver(app, &id, input, self.wait).await
    }
}

impl Keys {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        self.timeout.deliver(app, &self.worker.target()?, Input::keys(self.keys), self.wait).await
    }
}

impl InputTimeout {
    async fn deliver(
        self,
        app: &App,
        worker: &Target,
        mut input: Input,
        wait: bool,
    ) -> Result<Status> {
        if let Some(timeout) = self.timeout {
            input = input.patience(timeout);
        }
        if !wait {
            let delivered = app.client.send(worker, input).await?;
            return app.out.say(&delivered, || delivered.offset);
        }
        let turn = app.client.prompt(worker, input, self.timeout).await?;
        match &turn.screen {
            _ if app.out.is_json => app.out.json(&turn)?,
            Some(screen) => app.out.bytes(screen.as_bytes())?,
            None => note(format_args!("cannot read the screen of {}", turn.id)),
        }
        turn.explanation.iter().for_each(note);
        Ok(match turn.outcome {
            PromptOutcome::Finished => Status::DONE,
            PromptOutcome::Failed => Status::FAILED,
            PromptOutcome::Unverifiable => Status::UNSURE,
            PromptOutcome::Blocked => Status::BLOCKED,
            PromptOutcome::Exited => Status::EXITED,
            PromptOutcome::TimedOut => Status::TIMED_OUT,
        })
    }
}

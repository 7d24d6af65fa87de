//! `exeunt send` and `exeunt keys`

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use clap::Args;
use exeunt_detached::on_thread;
use exeunt_host::{Delivery, Input};
use exeunt_screen::Key;
use schemars::JsonSchema;
use serde::Serialize;

use super::{duration, turn};
use crate::app::{App, Located};
use crate::fault::Fault;
use crate::status::Status;
use crate::target::Target;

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
    worker: Target,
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
    patience: Patience,
}

/// Press keys in a worker, and print the offset of the log past which its response lies
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt keys editor Escape : q Enter
  exeunt keys agent Enter --wait")]
pub(crate) struct Keys {
    #[command(flatten)]
    worker: Target,
    /// Enter, Tab, Escape, Up, PageDown, F5, a character, or one of these after C-, M- or S-
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<Key>,
    /// Then wait for the agent's turn to end or block again, as `send --wait` does
    #[arg(long)]
    pub(super) wait: bool,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Debug, Args)]
struct Patience {
    /// Give up once the worker has taken no input for that long [default: 5s]. With --wait, also
    /// give up once that long has passed in all [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
}

impl Text {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let worker = app.locate(&self.worker).await?;
        let text = match self.text {
            Some(given) => given.into_vec(),
            None if self.eof && io::stdin().is_terminal() => Vec::new(),
            // However long this takes, a link must go on with its heartbeats.
            None => {
                on_thread("read", read_stdin).await.map_err(Fault::cannot("read standard input"))?
            }
        };
        let input = match self.wait {
            true => Input::prompt(text),
            false => Input::text(text).submit(self.submit).eof(self.eof),
        };
        deliver(app, &worker, input, self.patience, self.wait).await
    }
}

impl Keys {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let worker = app.locate(&self.worker).await?;
        deliver(app, &worker, Input::keys(self.keys), self.patience, self.wait).await
    }
}

/// One byte past the limit is enough for the host to refuse it.
fn read_stdin() -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    io::stdin().take(Input::MAX_LEN as u64 + 1).read_to_end(&mut text).map(|_| text)
}

/// From `send` and `keys`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SendLine {
    id: String,
    offset: u64,
    written: usize,
}

async fn deliver(
    app: &App,
    worker: &Located,
    input: Input,
    patience: Patience,
    wait: bool,
) -> Result<Status, Fault> {
    let input = patience.timeout.into_iter().fold(input, Input::patience);
    if wait {
        return turn::run(app, worker, input, patience.timeout).await;
    }
    let Delivery { offset, written, .. } =
        worker.ask(async |host, id| host.send(id, input).await).await?;
    app.out.say(&SendLine { id: worker.full().to_string(), offset, written }, || offset)?;
    Ok(Status::DONE)
}

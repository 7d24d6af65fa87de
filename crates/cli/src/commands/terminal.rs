//! `exeunt attach`, `screen` and `resize`

use std::io::{self, IsTerminal};

use clap::Subcommand;
use exeunt_client::{ErrorCode, Result, Target, WaitOptions};
use exeunt_host::View;
use exeunt_screen::Size;

use super::WorkerArg;
use crate::app::App;
use crate::os;
use crate::out::note;
use crate::session::{self, Colours, End, Interrupt, Leaving, Role, Signals};
use crate::status::Status;

/// How many of the lines that have scrolled off go into the user's own scrollback.
const HISTORY: usize = 2000;

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Verb {
    /// Join a worker's terminal. Ctrl-\ leaves it running
    ///
    /// If the worker ends meanwhile, this exits as `wait` would.
    #[command(after_help = "Examples:\n  exeunt attach agent\n  exeunt attach agent --read-only")]
    Attach {
        #[command(flatten)]
        worker: WorkerArg,
        /// Only watch: type nothing, and leave its size alone
        #[arg(long)]
        read_only: bool,
    },
    /// Show a worker's screen as it is now, or as it was at the exit
    #[command(
        after_help = "Examples:\n  exeunt screen agent --history 100\n  exeunt screen agent --json | jq .cursor"
    )]
    Screen {
        #[command(flatten)]
        worker: WorkerArg,
        /// Keep the colours
        #[arg(long)]
        ansi: bool,
        /// Add up to that many of the rows above it
        #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
        history: usize,
    },
    /// Resize a worker's terminal, until a viewer attaches or types
    #[command(after_help = "Example:\n  exeunt resize agent 200x50")]
    Resize {
        #[command(flatten)]
        worker: WorkerArg,
        #[arg(value_name = "COLSxROWS")]
        size: Size,
    },
}

impl Verb {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        match self {
            Self::Attach { worker, read_only } => {
                let id = client.resolve(&worker.target()?).await?;
                match join(app, &id, read_only).await? {
                    End::Exited(ended) => {
                        out.json(&*ended)?;
                        note(&ended);
                        Ok(Status::of(&ended))
                    }
                    End::Left(Leaving::Key | Leaving::Unread) => {
                        note(format_args!("detached from {id}"));
                        Ok(Status::DONE)
                    }
                    End::Left(why) => Err(why.error(&id)),
                }
            }
            Self::Screen { worker, ansi, history } => {
                let screen = client.screen_with_history(&worker.target()?, ansi, history).await?;
                match out.is_json {
                    true => out.json(&screen)?,
                    false => out.bytes(screen.ansi.unwrap_or(screen.text).as_bytes())?,
                }
                Ok(Status::DONE)
            }
            Self::Resize { worker, size } => {
                let resized = client.resize(&worker.target()?, size).await?;
                out.say(&resized, || format!("{}: resized to {size}", resized.id))
            }
        }
    }
}

pub(super) async fn join(app: &App, id: &Target, read_only: bool) -> Result<End> {
    let history = if io::stdout().is_terminal() { HISTORY } else { 0 };
    let colours = Colours::default();
    let mut view =
        View::default().read_only(read_only).history(history).appearance(colours.appearance());
    if let Some(size) = os::terminal_size() {
        view = view.size(size);
    }
    // Until there is a link, Ctrl-C ends us as it would any command.
    app.client.log_in(id.on.as_ref()).await.map_err(|error| error.about(id))?;
    let mut signals = Signals::listen()?;
    let attached = tokio::select! {
        attached = app.client.attach(id, view) => attached,
        why = signals.leaving(app, None) => return Ok(End::Left(why)),
    };
    if attached.as_ref().is_err_and(|error| error.code() == ErrorCode::Ended) {
        return Ok(End::Exited(app.client.wait(id, &WaitOptions::default()).await?.worker.into()));
    }
    let end = session::terminal(app, id, attached?, Role::Viewer, colours, &mut signals).await?;
    if let (End::Exited(ended), true) = (&end, signals.interrupt_typed) {
        *app.interrupt.lock() = Interrupt::after(ended, true);
    }
    Ok(end)
}

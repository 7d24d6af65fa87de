//! `exeunt attach` and `exeunt resize`

use std::io::{self, IsTerminal};

use clap::Args;
use exeunt_client::{ErrorCode, Result, Target, WaitOptions};
use exeunt_host::View;
use exeunt_screen::Size;

use crate::app::App;
use crate::os;
use crate::out::note;
use crate::session::{self, End, Interrupt, Leaving, Role, Signals};
use crate::status::Status;
use crate::target::WorkerArg;

/// How many of the lines that have scrolled off go into the user's own scrollback.
const HISTORY: usize = 2000;

/// Join a worker's terminal. Ctrl-\ leaves it running
///
/// If the worker ends meanwhile, this exits as `wait` would.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  exeunt attach agent\n  exeunt attach agent --read-only")]
pub(crate) struct Attach {
    #[command(flatten)]
    worker: WorkerArg,
    /// Only watch: type nothing, and leave its size alone
    #[arg(long)]
    read_only: bool,
}

impl Attach {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let id = app.client.resolve(&self.worker.target()?).await?;
        match join(app, &id, self.read_only).await? {
            End::Exited(ended) => {
                app.out.json(&*ended)?;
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
}

pub(super) async fn join(app: &App, id: &Target, read_only: bool) -> Result<End> {
    let history = if io::stdout().is_terminal() { HISTORY } else { 0 };
    let mut view = View::default().read_only(read_only).history(history);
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
    let end = session::terminal(app, id, attached?, Role::Viewer, &mut signals).await?;
    if let (End::Exited(ended), true) = (&end, signals.interrupt_typed) {
        app.interrupt.set(Interrupt::after(ended, true));
    }
    Ok(end)
}

/// Resize a worker's terminal, until a viewer attaches or types
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt resize agent 200x50")]
pub(crate) struct Resize {
    #[command(flatten)]
    worker: WorkerArg,
    #[arg(value_name = "COLSxROWS")]
    size: Size,
}

impl Resize {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let resized = app.client.resize(&self.worker.target()?, self.size).await?;
        app.out.say(&resized, || format!("{}: resized to {}", resized.id, resized.size))
    }
}

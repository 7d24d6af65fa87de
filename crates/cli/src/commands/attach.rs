//! `exeunt attach`

use std::io::{self, IsTerminal};
use std::{env, path};

use clap::Args;
use exeunt_host::{HostError, View};

use crate::app::{App, Located};
use crate::fault::{Class, Fault};
use crate::os;
use crate::report::Report;
use crate::session::{self, Interrupt, Leaving, Parting, Role, Signals};
use crate::status::Status;
use crate::target::Target;

/// How many of the lines that have scrolled off go into the user's own scrollback.
const HISTORY: usize = 2000;

/// Join a worker's terminal. Ctrl-\ leaves it running
///
/// If the worker ends meanwhile, this exits as `wait` would.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  exeunt attach agent\n  exeunt attach agent --read-only")]
pub(crate) struct Attach {
    #[command(flatten)]
    worker: Target,
    /// Only watch: type nothing, and leave its size alone
    #[arg(long)]
    read_only: bool,
}

impl Attach {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let worker = app.locate(&self.worker).await?;
        match join(app, &worker, self.read_only).await? {
            Parting::Ended(ended) => {
                let ended = Report::new(worker.route.on.as_ref(), *ended);
                if app.out.is_json() {
                    app.out.json(&ended)?;
                }
                app.out.note(ended.sentence());
                Ok(Status::of(ended.verdict.ending()))
            }
            Parting::Left(Leaving::Key | Leaving::Unread) => {
                app.out.note(format_args!("detached from {}", worker.full()));
                Ok(Status::DONE)
            }
            Parting::Left(why) => {
                let message = format!("{why}; {} goes on", worker.full());
                Err(Fault::new(Class::Failed, "detached", message).about(worker.full()))
            }
        }
    }
}

pub(super) async fn join(app: &App, worker: &Located, read_only: bool) -> Result<Parting, Fault> {
    let mut view = View::default().read_only(read_only);
    view = view.history(if io::stdout().is_terminal() { HISTORY } else { 0 });
    view = os::terminal_size().into_iter().fold(view, View::size);
    // An empty path has no absolute form.
    let agent = env::var_os("SSH_AUTH_SOCK").into_iter().flat_map(path::absolute);
    view = agent.fold(view, View::ssh_agent);

    // Until there is a link, Ctrl-C ends us as it would any command.
    worker.route.connect().await.map_err(|fault| fault.about(worker.full()))?;
    let mut signals = Signals::listen()?;
    let attached = tokio::select! {
        attached = worker.route.host.attach(&worker.id, view) => Ok(attached),
        why = signals.leaving(app, None) => Err(why),
    };
    Ok(match attached {
        Ok(Ok(attachment)) => {
            let parting =
                session::terminal(app, worker, attachment, Role::Viewer, &mut signals).await?;
            if let (Parting::Ended(ended), true) = (&parting, signals.interrupt_typed) {
                *app.interrupt.lock() = Interrupt::after(ended.verdict.ending(), true);
            }
            parting
        }
        Ok(Err(HostError::Ended(_))) => {
            Parting::Ended(worker.ask(async |host, id| host.wait(id).await).await?.into())
        }
        Ok(Err(error)) => return Err(worker.fault(error)),
        Err(why) => Parting::Left(why),
    })
}

//! `exeunt run` and `exeunt dispatch`

use std::io::{self, IsTerminal};

use clap::Args;
use exeunt_client::{Error, ErrorCode, Io, Launch, Result, Started};
use exeunt_host::View;
use rustix::fs::OFlags;

use super::launch::LaunchArgs;
use super::ledger::LedgerTimeout;
use super::pod::interruptibly;
use crate::app::App;
use crate::os;
use crate::out::note;
use crate::session::{self, Colours, End, Interrupt, Role, Signals};
use crate::status::Status;

/// Start a worker, which goes on if this command is killed or its terminal closed
///
/// Without -d it shows the output and exits as the worker does. It then uses a terminal if stdin and
/// stdout are one, and pipes otherwise. Ctrl-C and Ctrl-Z reach the worker, and Ctrl-\ detaches from it.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  exeunt run -d --name build -- cargo build
  exeunt run -d --name fixer --agent claude
  sort words | exeunt run --rm -- uniq -c
  exeunt run -d --key \"deploy-$commit\" --max-time 10m -- ./deploy")]
pub(crate) struct Run {
    /// Print the worker's id and return. It gets a terminal unless told otherwise
    #[arg(short, long)]
    pub(super) detach: bool,
    /// Remove its receipt and its log once it has ended
    #[arg(long)]
    rm: bool,
    /// If no keeper can be started, keep the worker in this process. It then ends with this command
    #[arg(long, conflicts_with_all = ["detach", "on"])]
    pub(super) degraded: bool,
    #[command(flatten)]
    launch: LaunchArgs,
}

/// Start a worker that the ledger answers for, and print its id
///
/// The dispatch is committed before the worker starts, and its receipt is kept until `recover` has
/// settled it. If it cannot be told whether the worker started, the id is printed all the same and the
/// status is 3.
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  exeunt dispatch --key \"review-$commit\" --label team=web -- ./review
  exeunt recover")]
pub(crate) struct Dispatch {
    /// A dispatch is always detached
    #[arg(short, long, hide = true)]
    detach: bool,
    /// Remove its log too, once it is settled
    #[arg(long)]
    rm: bool,
    #[command(flatten)]
    timeout: LedgerTimeout,
    #[command(flatten)]
    launch: LaunchArgs,
}

/// Gives a worker that gets a terminal the colours and cells of ours.
fn ask_for_colours(launch: &mut Launch) -> Colours {
    let colours =
        if matches!(launch.io, Io::Pty(_)) { Colours::probe() } else { Colours::default() };
    launch.appearance = colours.appearance();
    colours
}

impl Dispatch {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let mut launch = self.launch.into_launch(self.rm);
        drop(ask_for_colours(&mut launch));
        let client = self.timeout.client(app);
        let made = interruptibly(app, launch.on.as_ref(), client.dispatch(&launch)).await;
        let made = made.map_err(|error| app.out.id_if_in_doubt(error))?;
        let id = made.dispatch.id();
        app.out.say(&made, || &id).map_err(|error| error.and(format_args!("{id} is dispatched")))
    }
}

impl Run {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        if !self.detach {
            return self.foreground(app).await;
        }
        let mut launch = self.launch.into_launch(self.rm);
        drop(ask_for_colours(&mut launch));
        let started = interruptibly(app, launch.on.as_ref(), app.client.start(&launch, None)).await;
        let worker = started.map_err(|error| app.out.id_if_in_doubt(error))?.worker;
        let id = &worker.target;
        if id.on.is_none() && io::stderr().is_terminal() {
            app.client
                .logout_warning()
                .await
                .map_or_else(note, |warning| warning.iter().for_each(note));
        }
        app.out.say(&worker, || id).map_err(|error| error.and(format_args!("{id} has started")))
    }

    async fn foreground(self, app: &App) -> Result<Status> {
        let on_terminal = io::stdout().is_terminal() && !app.out.is_json;
        let own_size = os::terminal_size().filter(|_| self.launch.size.is_none());
        let is_job = os::own_terminal(OFlags::RDONLY).is_ok();
        let mut view = View::default().lossless(!on_terminal).foreground(is_job);
        if let Some(size) = own_size {
            view = view.size(size);
        }
        let can_have_pty = self.launch.needs_pty() || on_terminal && io::stdin().is_terminal();
        let mut launch = self.launch.into_launch(self.rm);
        launch.io = match launch.io {
            Io::Pty(_) if !can_have_pty => Io::PipesForPty,
            Io::Pipes => Io::OpenPipes,
            given => given,
        };

        // From here on, no signal ends us before we have named the worker.
        let mut signals = Signals::listen()?;
        if is_job {
            signals.catch_suspensions()?;
        }
        tokio::select! {
            biased;
            prepared = app.client.prepare(&launch) => prepared?,
            why = signals.leaving(app, None) => {
                return Err(Error::new(ErrorCode::NotStarted, format!("{why}; nothing was started")));
            }
        }
        let colours = ask_for_colours(&mut launch);
        let start = app.client.start(&launch, Some(view.appearance(launch.appearance)));
        let started = interruptibly(app, launch.on.as_ref(), start).await;
        let Started { worker, attachment, retried, .. } =
            started.map_err(|it| app.out.id_if_in_doubt(it))?;
        let (id, in_process) = (&worker.target, worker.has(|run| run.notes.in_process));
        signals.worker_suspends_first = !in_process && attachment.is_some();
        let end = match attachment {
            Some(attachment) if worker.has(|run| run.notes.pty) => {
                let role = Role::Starter { follow_size: own_size.is_some() };
                session::terminal(app, id, attachment, role, colours, &mut signals).await
            }
            Some(attachment) => {
                let feed = !matches!(launch.io, Io::PipesFrom(_));
                session::filter(app, id, attachment, feed, &mut signals).await
            }
            None => session::replay(app, id, &mut signals).await,
        };
        let ended = match end.map_err(|error| error.about(id))? {
            End::Exited(ended) => *ended,
            End::Left(why) if in_process && !retried => {
                let message = format!("{why}; {id} has no keeper of its own, and is stopped");
                return Err(Error::new(ErrorCode::Detached, message).about(id));
            }
            End::Left(why) => return Err(why.error(id)),
        };

        app.out.json(&ended)?;
        if !app.out.is_json && (ended.has(|run| run.notes.timed_out) || ended.ended_by().is_some())
        {
            note(&ended);
        }
        if ended.has(|run| run.notes.output_open) {
            let rest = match launch.remove {
                true => "what they write from here on is not kept".to_owned(),
                false => format!("`exeunt logs {id}` has what they write from here on"),
            };
            note(format_args!(
                "{id} has exited, but its output is still open in processes that it started; {rest}"
            ));
        }
        app.client.collect(&launch, &ended, retried).await.unwrap_or_else(note);
        *app.interrupt.lock() = Interrupt::after(&ended, signals.interrupt_typed);
        match Status::on_behalf_of(&ended) {
            Status::DONE if app.out.has_loss() => {
                note(format_args!(
                    "{id} exited with 0, but not all of its output or input was passed on"
                ));
                Ok(Status::OURS)
            }
            status => Ok(status),
        }
    }
}

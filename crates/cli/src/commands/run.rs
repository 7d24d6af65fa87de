//! `exeunt run`

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use exeunt_detached::ignore;
use exeunt_host::{HostError, Start, Started, View};
use tokio::time::timeout;

use super::launch::Launch;
use crate::app::{App, Located};
use crate::fault::{Class, Fault};
use crate::hosts::Route;
use crate::os;
use crate::report::Report;
use crate::session::{self, Interrupt, Parting, Role, Signals};
use crate::status::{Convention, Status};

/// How long a host gets to note that an exit was delivered.
const MARK_TIMEOUT: Duration = Duration::from_secs(2);
const KEPT_LONGER: &str = "the receipt is only kept for longer";

/// Start a worker, which goes on if this command is killed or its terminal closed
///
/// Without -d it shows the output and exits as the worker does. It then uses a terminal if stdin and
/// stdout are one, and pipes otherwise. Ctrl-C reaches the worker, and Ctrl-\ detaches from it.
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
    detach: bool,
    /// Remove its receipt and its log once it has ended
    #[arg(long)]
    rm: bool,
    #[command(flatten)]
    launch: Launch,
}

impl Run {
    pub(super) fn convention(&self) -> Convention {
        if self.detach { Convention::PLAIN } else { Convention::SHELL }
    }

    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let route = app.hosts.on(self.launch.on.as_ref())?;
        let ran = match self.detach {
            true => self.detached(app, route).await,
            false => self.foreground(app, route).await,
        };
        ran.map_err(|fault| self.launch.with_install_hint(app, fault))
    }

    async fn detached(&self, app: &App, route: Route) -> Result<Status, Fault> {
        let request = self.launch.start(app, self.launch.wants_pty(true), false)?;
        let worker = start(app, &route, request.remove_at_exit(self.rm)).await?.worker;
        let report = Report::new(route.on.as_ref(), worker);
        let printed = app.out.say(&report, || &report.target);
        printed.map_err(|fault| fault.and(format_args!("{} has started", report.target)))?;
        Ok(Status::DONE)
    }

    async fn foreground(&self, app: &App, route: Route) -> Result<Status, Fault> {
        let on_terminal = io::stdout().is_terminal() && !app.out.is_json();
        let pty = self.launch.wants_pty(on_terminal && io::stdin().is_terminal());
        let mut view = View::default().lossless(!on_terminal);
        let own_size = os::terminal_size().filter(|_| self.launch.size.is_none());
        view = own_size.into_iter().fold(view, View::size);
        let request = self.launch.start(app, pty, true)?.attached(view);

        // From here on, no signal ends us before we have named the worker.
        let mut signals = Signals::listen()?;
        tokio::select! {
            biased;
            connected = route.connect() => connected.map_err(Fault::certain)?,
            why = signals.leaving(app, None) => {
                return Err(Fault::new(Class::Failed, "not_started", format!("{why}; nothing was started")));
            }
        }
        let Started { worker, attachment, retried, .. } = start(app, &route, request).await?;
        let pty = worker.run.as_ref().map_or(pty, |run| run.notes.pty);
        let worker = Located { route, id: worker.id };
        let parting = match attachment {
            Some(attachment) if pty => {
                let role = Role::Starter { follow_size: own_size.is_some() };
                session::terminal(app, &worker, attachment, role, &mut signals).await
            }
            Some(attachment) => {
                let feed = self.launch.stdin_file.is_none();
                session::filter(app, &worker, attachment, feed, &mut signals).await
            }
            None => session::replay(app, &worker, &mut signals).await,
        };
        let ended = match parting.map_err(|fault| fault.about(worker.full()))? {
            Parting::Ended(ended) => Report::new(worker.route.on.as_ref(), *ended),
            Parting::Left(why) => {
                let message = format!("{why}; {} goes on", worker.full());
                return Err(Fault::new(Class::Failed, "detached", message).about(worker.full()));
            }
        };
        if app.out.is_json() {
            app.out.json(&ended)?;
        } else if ended.run.as_ref().is_some_and(|run| run.notes.timed_out) {
            app.out.note(ended.sentence());
        }
        let output_open = ended.run.as_ref().is_some_and(|run| run.notes.output_open);
        if output_open {
            let id = &ended.target;
            let rest = match self.rm {
                true => "what they write from here on is not kept".to_owned(),
                false => format!("`exeunt logs {id}` has what they write from here on"),
            };
            app.out.note(format_args!(
                "{id} has exited, but its output is still open in processes that it started; {rest}"
            ));
        }
        if self.rm && ended.has_exited() {
            if let Err(kept) = worker.ask(async |host, id| host.remove(id, false).await).await {
                app.out.note(kept.message());
            }
        } else if !retried && !output_open && ended.left_nothing() {
            let marked = timeout(MARK_TIMEOUT, worker.route.host.mark_delivered(&worker.id)).await;
            ignore(marked.map(|it| ignore(it, KEPT_LONGER)), KEPT_LONGER);
        }
        *app.interrupt.lock() = Interrupt::after(ended.verdict.ending(), signals.interrupt_typed);
        let status = ended.pass_on(&app.out);
        if status == Status::DONE && app.out.has_loss() {
            let why = "exited with 0, but not all of its output or input was passed on";
            app.out.note(format_args!("{} {why}", ended.target));
            return Ok(Status::OURS);
        }
        Ok(status)
    }
}

/// A start whose outcome is unknown still prints its id.
async fn start(app: &App, route: &Route, request: Start) -> Result<Started, Fault> {
    match route.host.start(request).await {
        Ok(started) => Ok(started),
        Err(error) => {
            let HostError::StartUnknown { id, .. } = &error else {
                return Err(route.fault(error).certain());
            };
            if !app.out.is_json() {
                app.out.words(route.full(id))?;
            }
            Err(route.fault(error))
        }
    }
}

//! `exeunt doctor`

mod agents;
pub(super) mod finding;
mod machine;
mod session;

use std::time::Duration;

use clap::Args;
use exeunt_exit_evidence::{Ending, Name};
use exeunt_host::Start;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use self::finding::{Check, Finding, Outcome};
use super::ledger;
use super::look::MAKE_ROOM;
use crate::app::{App, Located};
use crate::fault::Fault;
use crate::hosts::keeper_beside_us;
use crate::out::Out;
use crate::settings::{self, Settings};
use crate::status::Status;

const TRIAL_LIMIT: Duration = Duration::from_secs(20);

/// Check that workers can be run and kept here, and say how to fix what is wrong
///
/// It runs one trial worker, lists the agents that it finds, and calls each host and the ledger. It exits with 1 if a check fails,
/// and with 0 if there are only warnings.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt doctor --json | jq 'select(.outcome != \"ok\")'")]
pub(crate) struct Doctor {}

impl Doctor {
    pub(super) async fn run(self, out: &Out) -> Result<Status, Fault> {
        let mut status = Status::DONE;
        let mut tell = |finding: Finding| {
            if finding.outcome == Outcome::Failed {
                status = Status::FAILED;
            }
            out.say(&finding, || &finding)
        };
        tell(machine::kernel())?;
        tell(session::logout().await)?;
        tell(keeper())?;
        match open(out) {
            Err(finding) => tell(finding)?,
            Ok((app, state)) => {
                tell(Finding::ok(Check::Settings, settings_in_words()))?;
                tell(machine::disk(&state))?;
                tell(machine::locks(&state))?;
                tell(machine::reboots(&state))?;
                tell(receipts(&app).await)?;
                tell(trial(&app).await)?;
                agents::found(&app.settings.agents).into_iter().try_for_each(&mut tell)?;
                tell(ledger(&app).await)?;
                let hosts = app.settings.hosts.keys().map(|name| host(&app, name));
                let mut hosts: FuturesUnordered<_> = hosts.collect();
                while let Some(finding) = hosts.next().await {
                    tell(finding)?;
                }
            }
        }
        Ok(status)
    }
}

fn open(out: &Out) -> Result<(App, std::path::PathBuf), Finding> {
    let fix = "correct the file, or move it aside: no setting is needed";
    Settings::load().map_err(|fault| Finding::failed(Check::Settings, fault.message(), fix))?;
    let fix = "point EXEUNT_HOME at a directory that you own, and that only you can write to";
    let opened = settings::state_dir().and_then(|state| Ok((App::open(out.clone())?, state)));
    opened.map_err(|fault| Finding::failed(Check::State, fault.message(), fix))
}

fn settings_in_words() -> String {
    let file = settings::settings_file().filter(|file| file.exists());
    file.map_or("none, so the defaults hold".to_owned(), |file| file.display().to_string())
}

fn keeper() -> Finding {
    match keeper_beside_us() {
        Some(program) => Finding::ok(Check::Keeper, program.display()),
        None => Finding::warning(
            Check::Keeper,
            "exeunt-keeper is not beside exeunt, so each worker takes more memory",
            "copy it into the same directory; `cargo install` installs both",
        ),
    }
}

async fn receipts(app: &App) -> Finding {
    let held = match app.hosts.local().receipts_held().await {
        Ok(held) => held,
        Err(error) => {
            return Finding::failed(
                Check::Receipts,
                error,
                "mend the state directory's permissions",
            );
        }
    };
    let limits = app.settings.limits();
    let words = format!("{held} of at most {} receipts are held", limits.receipts);
    match limits.is_near_receipt_limit(held) {
        true => {
            Finding::warning(Check::Receipts, words + "; then the oldest are evicted", MAKE_ROOM)
        }
        false => Finding::ok(Check::Receipts, words),
    }
}

async fn trial(app: &App) -> Finding {
    let fix = "look at the limits on processes, open files and PTYs (ulimit -u, ulimit -n, \
               /proc/sys/kernel/pty/max), and that /dev/pts is mounted";
    match run_on_a_terminal(app).await {
        Ok(Some(Ending::Code(0))) => {
            Finding::ok(Check::Pty, "a trial worker had a terminal, and its exit was recorded")
        }
        Ok(_) => Finding::failed(Check::Pty, "a trial worker did not find its terminal", fix),
        Err(fault) => Finding::failed(Check::Pty, fault.message(), fix),
    }
}

async fn run_on_a_terminal(app: &App) -> Result<Option<Ending>, Fault> {
    let route = app.hosts.on(None)?;
    let start = Start::new("/bin/sh").map_err(|error| route.fault(error))?;
    let start = start.args(["-c", "test -t 0 && : </dev/tty"]).cwd("/");
    // Pinned, or its receipt could evict one of the user's.
    let start = start.pinned(true).max_time(TRIAL_LIMIT, Duration::ZERO);
    let id = route.host.start(start).await.map_err(|error| route.fault(error))?.worker.id;
    let worker = Located { route, id };
    let ended = worker.ask(async |host, id| host.wait(id).await).await?;
    worker.ask(async |host, id| host.remove(id, true).await).await?;
    Ok(ended.verdict.ending())
}

async fn ledger(app: &App) -> Finding {
    match ledger::examine(app).await {
        Ok(words) => Finding::ok(Check::Ledger, words),
        Err(fault) => Finding::failed(
            Check::Ledger,
            fault.message(),
            "bring the database back, or name another in EXEUNT_LEDGER or the setting `ledger`",
        ),
    }
}

async fn host(app: &App, name: &Name) -> Finding {
    let called = async {
        let route = app.hosts.on(Some(name))?;
        route.host.identity().await.map_err(|error| route.fault(error))
    };
    let fix = format!(
        "see that its command in `exeunt host ls` works by hand; `exeunt host install {name}` puts \
         exeunt there"
    );
    match called.await {
        Ok(identity) => Finding::ok(Check::Host, format!("{name} answers, as {identity}")),
        Err(fault) => Finding::failed(Check::Host, fault.message(), fix),
    }
}

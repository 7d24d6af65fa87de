//! Checking that workers can be run and kept here.

mod finding;
mod machine;
mod os;
mod session;

use std::time::Duration;

use exeunt_exit_evidence::{Ending, Name};
use exeunt_host::{Host, HostError, Start};
use exeunt_kubernetes::Pool;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

pub use self::finding::{Check, CheckOutcome, Finding};
use crate::client::{State, keeper_program};
use crate::workers::MAKE_ROOM;
use crate::{Client, Error, Settings, settings};

const TRIAL_LIMIT: Duration = Duration::from_secs(20);

/// Checks this machine, the ledger and each host, and calls `each` with every finding as it comes.
///
/// `opened` is what came of opening a client, since a failure to is a finding too. One trial worker is run.
pub async fn doctor(opened: Result<&Client, &Error>, mut each: impl FnMut(Finding)) {
    each(machine::kernel());
    each(session::logout().await);
    each(keeper());
    let (client, state) = match opened.map_err(Error::clone).and_then(|it| Ok((it, it.state()?))) {
        Ok(opened) => opened,
        Err(error) => return each(not_opened(error)),
    };
    each(Finding::ok(Check::Settings, settings_in_words()));
    each(machine::disk(&state.dir));
    each(machine::locks(&state.dir));
    each(machine::reboots(&state.dir));
    each(receipts(client, state).await);
    each(trial(state).await);
    machine::agents(&client.settings().agents).into_iter().for_each(&mut each);
    each(ledger(client).await);
    let mut hosts =
        FuturesUnordered::from_iter(client.hosts().names().skip(1).map(|it| host(client, it)));
    while let Some(finding) = hosts.next().await {
        each(finding);
    }
}

fn not_opened(error: Error) -> Finding {
    match Settings::load() {
        Err(error) => {
            let fix = "correct the file, or move it aside: no setting is needed";
            Finding::failed(Check::Settings, error, fix)
        }
        Ok(_) => {
            let fix =
                "point EXEUNT_HOME at a directory that you own, and that only you can write to";
            Finding::failed(Check::State, error, fix)
        }
    }
}

fn settings_in_words() -> String {
    let file = settings::settings_file().filter(|file| file.exists());
    file.map_or("none, so the defaults hold".to_owned(), |file| file.display().to_string())
}

fn keeper() -> Finding {
    match keeper_program() {
        Some(program) => Finding::ok(Check::Keeper, program.display()),
        None => Finding::warning(
            Check::Keeper,
            "exeunt-keeper is not beside exeunt, so each worker takes more memory",
            "copy it into the same directory; `cargo install` installs both",
        ),
    }
}

async fn receipts(client: &Client, state: &State) -> Finding {
    let held = match state.host.receipts_held().await {
        Ok(held) => held,
        Err(error) => {
            let fix = "mend the state directory's permissions";
            return Finding::failed(Check::Receipts, error, fix);
        }
    };
    let limits = client.settings().limits();
    let words = format!("{held} of at most {} receipts are held", limits.receipts);
    match limits.is_near_receipt_limit(held) {
        true => {
            Finding::warning(Check::Receipts, words + "; then the oldest are evicted", MAKE_ROOM)
        }
        false => Finding::ok(Check::Receipts, words),
    }
}

async fn trial(state: &State) -> Finding {
    let fix = "look at the limits on processes, open files and PTYs (ulimit -u, ulimit -n, \
               /proc/sys/kernel/pty/max), and that /dev/pts is mounted";
    match run_on_a_terminal(&state.host).await {
        Ok(Some(Ending::Code(0))) => {
            Finding::ok(Check::Pty, "a trial worker had a terminal, and its exit was recorded")
        }
        Ok(_) => Finding::failed(Check::Pty, "a trial worker did not find its terminal", fix),
        Err(error) => Finding::failed(Check::Pty, Error::from(error), fix),
    }
}

async fn run_on_a_terminal(host: &impl Host) -> Result<Option<Ending>, HostError> {
    let start = Start::new("/bin/sh")?.args(["-c", "test -t 0 && : </dev/tty"]).cwd("/");
    // Pinned, or its receipt could evict one of the user's.
    let id = host.start(start.pinned(true).max_time(TRIAL_LIMIT, Duration::ZERO)).await?.worker.id;
    let ended = host.wait(&id).await?;
    host.remove(&id, true).await?;
    Ok(ended.verdict.ending())
}

async fn ledger(client: &Client) -> Finding {
    let fix = "bring the database back, or name another in EXEUNT_LEDGER or the setting `ledger`";
    match client.coordinator_if_any().await {
        Ok(Some(_)) => Finding::ok(Check::Ledger, "it opens, and its schema is this build's"),
        Ok(None) => Finding::ok(Check::Ledger, "none yet; the first dispatch makes it"),
        Err(error) => Finding::failed(Check::Ledger, error, fix),
    }
}

async fn pool(pool: &Pool, name: &Name) -> Finding {
    let fix = "see that `kubectl get pods` works in its context and namespace; the manual's page \
               on Kubernetes has the Role that a pool needs";
    match async { pool.check().await.and(pool.identity().await) }.await {
        Ok(identity) => Finding::ok(Check::Host, format!("{name} would take a pod, as {identity}")),
        Err(error) => Finding::failed(Check::Host, Error::of_host(Some(name), error), fix),
    }
}

async fn host(client: &Client, name: &Name) -> Finding {
    if let Some(it) = client.hosts().pool(Some(name)) {
        return pool(it, name).await;
    }
    let called = async {
        let host = client.hosts().get(Some(name))?;
        host.identity().await.map_err(|error| Error::of_host(Some(name), error))
    };
    let fix = format!(
        "see that its command in `exeunt host ls` works by hand; `exeunt host install {name}` puts \
         exeunt there"
    );
    match called.await {
        Ok(identity) => Finding::ok(Check::Host, format!("{name} answers, as {identity}")),
        Err(error) => Finding::failed(Check::Host, error, fix),
    }
}

//! What `exeunt` does inside a pod. A pool calls these as `exeunt pod install` and `exeunt pod init`.
//!
//! ```text
//! /exeunt/bin/exeunt   the build. It appears last, and both containers wait for it
//! /exeunt/state/       the state directory of an ordinary local host
//! /exeunt/exit         a FIFO, through which the receipt reaches the reporter's termination message
//! /exeunt/news         while this is there the pod is not ready, which tells clients to ask it
//! /exeunt/closing      a pod for tasks is shutting down
//! ```
//!
//! It polls, and watches no file: all the pods of a node share one small limit on inotify.

use std::convert::Infallible;
use std::fs::{self, File};
use std::future::pending;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{ExitSource, Seal, Verdict, WorkerId};
use exeunt_host::screen::State;
use exeunt_host::{Host, HostError, LocalHost, Run, Worker};
use exeunt_sys::fs::{PrivateDir, unless_missing};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use rustix::process::{WaitOptions, wait};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep};

use crate::Result;
use crate::verdict::Report;

pub(crate) const DIR: &str = "/exeunt";
pub(crate) const PROGRAM: &str = "/exeunt/bin/exeunt";
pub(crate) const STATE: &str = "/exeunt/state";
pub(crate) const NEWS: &str = "/exeunt/news";
const EXIT: &str = "/exeunt/exit";
const CLOSING: &str = "/exeunt/closing";
pub(crate) const TERMINATION_LOG: &str = "/dev/termination-log";
pub(crate) const UID_VARIABLE: &str = "EXEUNT_POD_UID";

/// How often the kubelet looks for [`NEWS`], and for how long an event keeps it there.
pub(crate) const PROBE_PERIOD: Duration = Duration::from_secs(5);
pub(crate) const NEWS_TIME: Duration = Duration::from_secs(15);
/// A termination message holds 4 KiB, and less in a pod of many containers.
const MAX_SURVIVORS: usize = 4;
const POLL: Duration = Duration::from_millis(100);
const SLOW_POLL: Duration = Duration::from_secs(1);
/// How long viewers get to hear of a stop, before the container ends and their links with it.
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(1);

/// Puts this program in its place, if it arrived whole: `program_len` bytes, and then `settings_len` of settings.
pub fn install(program_len: u64, settings_len: usize) -> Result<()> {
    let install = || {
        check_in_pod()?;
        let (path, mut settings) = (std::env::current_exe()?, vec![0; settings_len]);
        let file = File::open(&path)?;
        if file.metadata()?.len() != program_len + settings_len as u64 {
            return Err(io::Error::other("the copy was cut short"));
        }
        file.read_exact_at(&mut settings, program_len)?;
        let state = PrivateDir::open(STATE).map_err(io::Error::other)?;
        state.write_new("config.toml", &settings).map_err(io::Error::other)?;
        fs::create_dir_all(Path::new(DIR).join("bin"))?;
        // Two starters may race, and a program that runs must keep its name.
        unless_there(make_fifo()).and_then(|()| unless_there(fs::hard_link(&path, PROGRAM)))?;
        fs::remove_file(path)
    };
    install().map_err(HostError::cannot("install in the pod"))
}

/// Is the container's first process. It reaps orphans, and reports the exit of `worker`.
///
/// At `SIGTERM` it stops all that runs, with that `grace`, reports, and returns. No earlier failure ends it,
/// since that would end the work too.
pub async fn init(host: &LocalHost, worker: Option<&WorkerId>, grace: Duration) -> Result<()> {
    check_in_pod().map_err(HostError::cannot("be a pod's first process"))?;
    let listen = |kind| signal(kind).map_err(HostError::cannot("listen for signals"));
    let (mut terminate, children) =
        (listen(SignalKind::terminate())?, listen(SignalKind::child())?);
    // It stays open, so that the reporter reads an end of file only if we die.
    let fifo = File::options().read(true).write(true).open(EXIT);
    let (fifo, mut unreported) = (fifo.map_err(HostError::cannot("open the FIFO"))?, worker);
    let report_exit = async {
        while let Some(id) = unreported {
            let exit = report(exit_of(host, id).await, "wait for the worker");
            match exit.and_then(|it| report(publish(&exited(it, false), &fifo), "report the exit"))
            {
                Some(()) => unreported = None,
                None => sleep(SLOW_POLL).await,
            }
        }
        pending().await
    };
    tokio::select! {
        _ = terminate.recv() => {}
        never = reap(children) => match never {},
        () = report_exit => {}
        never = keep_flagging(host, worker) => match never {},
    }
    if worker.is_none() {
        report(fs::write(CLOSING, ""), "end the relays");
        sleep(3 * POLL).await;
    }
    shut_down(host, unreported, grace, &fifo).await
}

/// Returns once a pod for tasks is shutting down, which must end its relays before anything is stopped.
///
/// Their clients would otherwise hear of a task that failed, where its pod was lost.
pub async fn shutdown_of_tasks() {
    while !Path::new(CLOSING).exists() {
        sleep(POLL).await;
    }
}

async fn shut_down(
    host: &LocalHost,
    unreported: Option<&WorkerId>,
    grace: Duration,
    fifo: &File,
) -> Result<()> {
    // After the seal, no start that is still on its way can follow the stop.
    let mut was_live = false;
    if let Some(id) = unreported {
        match host.seal(id).await? {
            Seal::Forbidden => return publish(&Report::NeverStarted(id.clone()), fifo),
            Seal::Started(verdict) => was_live = verdict.ending().is_none(),
            Seal::Unprovable => {}
        }
    }
    let mut running = host.list().await?;
    running.retain(|it| it.verdict.ending().is_none() || !it.survivors.is_empty());
    for stopped in join_all(running.iter().map(|it| host.stop(&it.id, grace))).await {
        report(stopped, "stop a worker");
    }
    if let Some(id) = unreported {
        publish(&exited(host.status(id).await?, was_live), fifo)?;
    }
    if !running.is_empty() {
        sleep(LAST_OUTPUT_TIME).await;
    }
    Ok(())
}

async fn exit_of(host: &LocalHost, id: &WorkerId) -> Result<Worker> {
    loop {
        match host.wait(id).await? {
            ended if ended.verdict.ending().is_some() => return Ok(ended),
            _ => sleep(POLL).await,
        }
    }
}

/// Leaves out what is long, and what the pool has known since the start.
pub(crate) fn exited(worker: Worker, at_shutdown: bool) -> Report {
    let mut worker = with_few_survivors(worker);
    if let Some(run) = &mut worker.run {
        let notes = &mut run.notes;
        (notes.command, notes.cwd, notes.labels, notes.notification, run.status) =
            Default::default();
    }
    Report::Exited { worker: worker.into(), at_shutdown }
}

pub(crate) fn with_few_survivors(mut worker: Worker) -> Worker {
    if let Verdict::Exited(receipt) = &mut worker.verdict {
        receipt.keep_survivors(MAX_SURVIVORS);
    }
    worker.survivors_unlisted |= worker.survivors.len() > MAX_SURVIVORS;
    worker.survivors.truncate(MAX_SURVIVORS);
    worker
}

/// Makes it the termination message of both containers.
fn publish(report: &Report, mut fifo: &File) -> Result<()> {
    let line = serde_json::to_string(report).map_err(HostError::cannot("encode the receipt"))?;
    let (ours, reporters) = (fs::write(TERMINATION_LOG, &line), writeln!(fifo, "{line}"));
    ours.and(reporters).map_err(HostError::cannot("write the termination message"))
}

/// Keeps [`NEWS`] there while the worker needs the user, and for a while after anything happens to a task.
async fn keep_flagging(host: &LocalHost, worker: Option<&WorkerId>) -> Infallible {
    let (mut cursor, mut until) = (None, Instant::now());
    loop {
        let flag = async {
            let has_news = match worker {
                Some(id) => host.status(id).await?.run.is_some_and(|run| needs_user(&run)),
                None => {
                    let mut events = host.events(cursor, false).await?;
                    while let Some(event) = events.try_next().await? {
                        (cursor, until) = (Some(event.cursor), Instant::now() + NEWS_TIME);
                    }
                    Instant::now() < until
                }
            };
            let flagged = match has_news {
                true => fs::write(NEWS, ""),
                false => unless_missing(fs::remove_file(NEWS)).map(drop),
            };
            flagged.map_err(HostError::cannot("flag the news"))
        };
        report(flag.await, "look for news");
        sleep(SLOW_POLL).await;
    }
}

fn needs_user(run: &Run) -> bool {
    run.notes.notification.is_some()
        || run.status.as_ref().is_some_and(|it| it.state == State::Blocked)
}

/// This process starts no child, so every one that it has is an orphan.
async fn reap(mut children: Signal) -> Infallible {
    loop {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        if children.recv().await.is_none() {
            return pending().await;
        }
    }
}

fn check_in_pod() -> io::Result<()> {
    let outside = || io::Error::other("this is only for the pods of a pool");
    std::env::var_os(UID_VARIABLE).map(drop).ok_or_else(outside)
}

fn unless_there(made: io::Result<()>) -> io::Result<()> {
    made.or_else(|why| if why.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(why) })
}

#[cfg(target_os = "linux")]
fn make_fifo() -> io::Result<()> {
    use rustix::fs::{CWD, Mode, mkfifoat};
    Ok(mkfifoat(CWD, EXIT, Mode::RUSR | Mode::WUSR)?)
}

#[cfg(not(target_os = "linux"))]
fn make_fifo() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

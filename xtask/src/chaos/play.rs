//! A round as its users live it: they start their jobs, and note all that they are told.

use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use super::arena::{Arena, Said, Site, wait_for};
use super::havoc::{self, Damage};
use super::job::{self, Job, Kind, Start, Then, Worker, id_in};

const USERS: usize = 8;

/// What the owner of one job was told while the faults lasted.
#[derive(Debug, Default)]
pub(super) struct Heard {
    /// Reports of its worker, dispatch, root task or queued tasks.
    pub reports: Vec<Value>,
    /// Its only start was said not to have happened.
    pub refused: bool,
    pub followed: Vec<Value>,
}

pub(super) fn round(arena: &Arena, jobs: &[Job], rng: Rng) -> Result<(Vec<Heard>, Damage)> {
    let is_over = AtomicBool::new(false);
    let is_over_now = || is_over.load(Ordering::Relaxed);
    thread::scope(|scope| {
        let havoc = scope.spawn(|| havoc::wreak(arena, rng, is_over_now));
        let watch = scope.spawn(|| keep_watch(arena, is_over_now));
        let heard = side_by_side(jobs, |job| play(arena, job).context(job.name.clone()));
        is_over.store(true, Ordering::Relaxed);
        joined(watch)?;
        Ok((heard?, joined(havoc)?))
    })
}

/// Gives the results in the order of the items.
pub(super) fn side_by_side<I: Sync, T: Send>(
    items: &[I],
    act: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let user = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(turns.map_while(|at| Some((at, act(items.get(at)?)))))
    };
    let mut done: Vec<_> = thread::scope(|scope| {
        [(); USERS].map(|()| scope.spawn(user)).into_iter().flat_map(joined).collect()
    });
    done.sort_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Has a `recover --watch` running, however often it dies.
fn keep_watch(arena: &Arena, is_over: impl Fn() -> bool) -> Result<()> {
    let start = || -> Result<Child> {
        let mut watch = arena.command(Site::Near, &["recover", "--watch"])?;
        Ok(watch.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?)
    };
    let mut watch = start()?;
    while !is_over() {
        thread::sleep(std::time::Duration::from_millis(100));
        if watch.try_wait()?.is_some() {
            watch = start()?;
        }
    }
    watch.kill()?;
    Ok(watch.wait().map(drop)?)
}

fn play(arena: &Arena, job: &Job) -> Result<Heard> {
    match &job.kind {
        Kind::Worker(worker) => play_worker(arena, &job.name, worker),
        Kind::Queue(queue) => queue.play(arena, &job.name),
        Kind::Tree { levels, in_background } => {
            let (name, prompt) = (&job.name, format!("{} {levels}", job.name));
            let how = if *in_background { "--background" } else { "--wait" };
            let spawn = ["task", "spawn", how, "--key", name, &prompt, "--", "sh", "turn.sh"];
            let mut heard = Heard::default();
            let id = insist(arena, name, &spawn, &mut heard)?;
            heard.note(
                arena,
                name,
                arena.attempt(Site::Near, &["task", "wait", "--quiet", &id])?,
            )?;
            Ok(heard)
        }
    }
}

fn play_worker(arena: &Arena, name: &str, worker: &Worker) -> Result<Heard> {
    if worker.reuses_name {
        let start = worker.predecessor(name);
        let start = Vec::from_iter(start.iter().map(String::as_str));
        let id = insist(arena, name, &start, &mut Heard::default())?;
        let has_ended = |said: Said| said.lines.iter().any(|line| !line["exit"].is_null());
        let ended =
            wait_for(|| Ok(has_ended(arena.attempt(Site::Near, &["wait", &id])?).then_some(())));
        ended?.with_context(|| format!("{id} never ends"))?;
    }
    let start = worker.arguments(name, &arena.dir.to_string_lossy());
    let start = Vec::from_iter(start.iter().map(String::as_str));
    let mut heard = Heard::default();
    let id = if worker.keyed {
        insist(arena, name, &start, &mut heard)?
    } else {
        let said = arena.attempt(Site::Near, &start)?;
        heard.refused = said.code == Some(1) && worker.start != Start::Foreground;
        match heard.note(arena, name, said)? {
            Some(id) => id,
            None => return Ok(heard),
        }
    };
    let then: &[&str] = match (worker.then, worker.start) {
        (Then::Leave, _) => return Ok(heard),
        (Then::Follow, _) => &["logs", "-f", &id],
        (Then::Wait, _) => &["wait", &id],
        (Then::Stop, Start::Dispatch) => &["ledger", "stop", &id],
        (Then::Stop, Start::Detached | Start::Foreground) => &["stop", &id],
    };
    let said = arena.attempt(Site::Near, then)?;
    match worker.then {
        Then::Follow => heard.followed = said.lines,
        Then::Leave | Then::Wait | Then::Stop => drop(heard.note(arena, name, said)?),
    }
    Ok(heard)
}

/// Repeats a start that has a key until it gives an id.
pub(super) fn insist(
    arena: &Arena,
    name: &str,
    start: &[&str],
    heard: &mut Heard,
) -> Result<String> {
    let mut complaint = String::new();
    let id = wait_for(|| {
        let said = arena.attempt(Site::Near, start)?;
        complaint.clone_from(&said.stderr);
        heard.note(arena, name, said)
    });
    id?.with_context(|| format!("it can never be started: {complaint}"))
}

impl Heard {
    /// Gives the id of the report that a command made, if it made one.
    fn note(&mut self, arena: &Arena, name: &str, said: Said) -> Result<Option<String>> {
        let mut id = None;
        for report in said.lines.into_iter().filter(|line| line["id"].is_string()) {
            // This alone cannot wait for the audit, by which time every worker has ended.
            for run in job::runs(arena, name) {
                let runs = run.owns(&run.pid);
                let has_exited = id_in(&report) == run.id && !report["exit"].is_null();
                ensure!(!(runs && has_exited), "false verdict: it still runs, after {report}");
            }
            id = report["id"].as_str().map(str::to_owned);
            self.reports.push(report);
        }
        Ok(id)
    }
}

//! What the tests share.
#![allow(dead_code, unused_imports, reason = "no one module of the suite needs all of this")]

mod home;
mod process;
pub(crate) mod schema;
mod sshd;
mod terminal;
mod transcript;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

pub(crate) use home::{BIN, Home};
pub(crate) use process::{Finish, Process, Ran, Running};
pub(crate) use sshd::Sshd;
pub(crate) use terminal::Terminal;

/// Only a test that is failing ever waits this long.
pub(crate) const DEADLINE: Duration = Duration::from_secs(90);

/// Waits until `found` gives something.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(1));
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Finds a system program. A test that lacks one returns, which is said loudly and fails in CI.
pub(crate) fn program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap();
    let found = env::split_paths(&path).map(|dir| dir.join(name)).find(|it| it.is_file());
    found.or_else(|| skip(&format!("{name} is not installed")))
}

/// Gives `None`, after saying past the harness's capture that something goes untested.
pub(crate) fn skip<T>(why: &str) -> Option<T> {
    use std::io::Write;
    assert!(
        env::var_os("CI").is_none_or(|ci| ci != "true"),
        "{why}, and CI=true allows no skipping"
    );
    writeln!(std::io::stderr(), "SKIPPED {}: {why}", thread::current().name().unwrap_or("a test"))
        .unwrap();
    None
}

/// Runs `job` for each of `0..count`, that many at once.
pub(crate) fn in_parallel<T: Send>(
    count: usize,
    at_once: usize,
    job: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    let job = &job;
    thread::scope(|scope| {
        let lane = |first| {
            scope.spawn(move || (first..count).step_by(at_once).map(job).collect::<Vec<_>>())
        };
        let lanes: Vec<_> = (0..at_once).map(lane).collect();
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    })
}

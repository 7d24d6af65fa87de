//! Whether a viewer runs inside the worker that it would show, whose output would then feed itself.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::os::unix::fs::MetadataExt;
use std::{env, fs, iter, process};

use exeunt_detached::ignore;
use exeunt_exit_evidence::{Verdict, WorkerId};
use exeunt_sys::process::probe;

use super::LocalHost;
use crate::protocol::{Reply, Request};
use crate::{HostError, WORKER_ID_VARIABLE};

/// The worker that this process runs in, if any.
///
/// The environment only says which to check. A server that was started in a worker, such as tmux, passes
/// that on to programs on other terminals.
pub(super) async fn enclosing_worker(host: &LocalHost) -> Result<Option<WorkerId>, HostError> {
    let Some(Ok(id)) = env::var(WORKER_ID_VARIABLE).ok().map(|id| id.parse()) else {
        return Ok(None);
    };
    Ok(runs_in(host, &id).await?.then_some(id))
}

/// Whether this process, which runs in `enclosing`, has its output come to the terminal of that worker.
pub(super) async fn is_inside(
    host: &LocalHost,
    id: &WorkerId,
    enclosing: Option<WorkerId>,
) -> Result<bool, HostError> {
    Ok(runs_in(host, id).await? || shows_on(host, enclosing, id).await)
}

/// Whether this process or one that it descends from is in a live worker's session, or it writes to that terminal.
async fn runs_in(host: &LocalHost, id: &WorkerId) -> Result<bool, HostError> {
    let worker = host.read_worker(id).await?;
    let (Some(run), Verdict::Live { .. }) = (worker.run, worker.verdict) else { return Ok(false) };
    let row = |pid| probe(pid).ok().flatten();
    // The keeper adopts daemons, and is in the session itself.
    let mut ancestry = iter::successors(row(process::id()), |child| row(child.parent))
        .take_while(|it| it.pid != run.keeper_pid);
    let is_its = |session| session == run.pid || !run.notes.in_process && session == run.keeper_pid;
    Ok(ancestry.any(|process| is_its(process.session)) || shares_terminal(run.pid))
}

fn shares_terminal(pid: u32) -> bool {
    let output_of = |process: &str| {
        fs::metadata(format!("/proc/{process}/fd/1")).ok().map(|it| (it.dev(), it.rdev()))
    };
    io::stdout().is_terminal()
        && output_of("self").is_some_and(|ours| Some(ours) == output_of(&pid.to_string()))
}

/// Whether the output of `inner` comes to the terminal of `outer`, through any chain of viewers.
async fn shows_on(host: &LocalHost, inner: Option<WorkerId>, outer: &WorkerId) -> bool {
    let (mut to_ask, mut asked) = (Vec::from_iter(inner), HashSet::new());
    while let Some(worker) = to_ask.pop() {
        if worker == *outer {
            return true;
        }
        if asked.insert(worker.clone()) {
            let ask = async { host.call(&worker, &Request::Viewers, &[]).await?.reply().await };
            match ask.await {
                Ok(Reply::Viewers(inside)) => to_ask.extend(inside),
                other => {
                    ignore(other, "it has ended or is another host's, so we know of no viewer")
                }
            }
        }
    }
    false
}

//! Getting a keeper into a scope of its own, without making its worker wait for a slow manager.

use std::io;
use std::time::{Duration, Instant};

use exeunt_detached::report;
use exeunt_pty_supervisor::{ProcessId, descendants};
use exeunt_sys::Backoff;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use tokio::time::{sleep, timeout};

use super::manager::Manager;
use super::{Cgroup, Unit};
use crate::{HostError, Start};

const KEEPER: &str = "keeper";
const WORKER: &str = "worker";
/// The longest that a start waits for the manager. If that answers later, the worker is moved then.
const START_WAIT: Duration = Duration::from_millis(80);
/// The same for a worker that cannot start without its limit.
const LIMIT_WAIT: Duration = Duration::from_secs(10);
/// After this long the worker stays where it is.
const GIVE_UP: Duration = Duration::from_secs(60);
/// The pauses between looks at whether the manager has moved us.
const POLL: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(100));

/// A scope that has been asked for.
pub(crate) struct PendingScope(MaybeDone<BoxFuture<'static, Option<Scope>>>);

struct Scope {
    name: String,
    worker: Cgroup,
}

impl PendingScope {
    /// Asks for a scope for this process and its holder, and waits for that as long as the start may.
    pub(crate) fn request(
        start: &Start,
        holder: Option<ProcessId>,
    ) -> impl Future<Output = Self> + use<> {
        let name = format!("exeunt-{}.scope", start.id.incarnation());
        let pids =
            Vec::from_iter(holder.map(|holder| holder.pid).into_iter().chain([std::process::id()]));
        let entering = timeout(
            GIVE_UP,
            enter(name, format!("exeunt worker {}", start.id.name()), pids),
        )
        .map(|entered| {
            report(entered.map_err(io::Error::from).flatten(), "leave the starter's unit").flatten()
        });
        let wait = if start.memory.is_some() { LIMIT_WAIT } else { START_WAIT };
        async move {
            let mut pending = Self(maybe_done(entering.boxed()));
            if timeout(wait, pending.finished()).await.is_err() {
                tracing::info!("the user's systemd manager is slow to give a scope");
            }
            pending
        }
    }

    /// Waits until this process is in the scope, or will not be. Cancel-safe.
    pub(crate) async fn finished(&mut self) {
        (&mut self.0).await;
    }

    pub(crate) fn is_finished(&self) -> bool {
        !matches!(self.0, MaybeDone::Future(_))
    }

    /// The cgroup for the worker, if this process is in a scope by now. A limit is set on it, or else refused.
    pub(crate) fn cgroup_for(
        scope: Option<&Self>,
        memory: Option<u64>,
    ) -> Result<Option<Cgroup>, HostError> {
        let refusal =
            |why: &str| HostError::Unsupported(format!("cannot limit the worker's memory: {why}"));
        match (scope.map(|scope| &scope.0), memory) {
            (Some(MaybeDone::Done(Some(scope))), Some(limit)) => {
                match scope.worker.limit_memory(limit) {
                    Ok(true) => Ok(Some(scope.worker.clone())),
                    Ok(false) => Err(refusal(
                        "the user's systemd manager has no memory controller of cgroup v2",
                    )),
                    Err(error) => Err(refusal(&error.to_string())),
                }
            }
            (Some(MaybeDone::Done(Some(scope))), None) => Ok(Some(scope.worker.clone())),
            (Some(MaybeDone::Future(_)), Some(_)) => {
                Err(refusal("the user's systemd manager does not answer"))
            }
            (_, Some(_)) => Err(refusal(
                "it gets no systemd scope of its own here; `exeunt doctor` says which unit it is in",
            )),
            (_, None) => Ok(None),
        }
    }

    /// Moves a worker that has started without the scope into it, once that is there.
    ///
    /// It gives the cgroup only if that holds the worker's tree and nothing else, since a stop kills all in it.
    pub(crate) async fn catch_up(
        mut self,
        spare: fn(ProcessId) -> bool,
    ) -> io::Result<Option<Cgroup>> {
        self.finished().await;
        let MaybeDone::Done(Some(Scope { name, worker })) = self.0 else { return Ok(None) };
        let mut manager = Manager::connect().await?.ok_or(io::ErrorKind::NotConnected)?;
        let keeper = ProcessId::of(std::process::id())?.ok_or(io::ErrorKind::NotFound)?;
        let (mut moved, mut pauses, began) = (Ok(()), POLL, Instant::now());
        while began.elapsed() < GIVE_UP {
            let inside = worker.processes()?;
            // What the worker has orphaned is ours by now.
            let tree = descendants(keeper, spare)?;
            let outside =
                Vec::from_iter(tree.iter().filter(|it| !inside.contains(it)).map(|it| it.pid));
            if !outside.is_empty() {
                // It fails if one of them has ended meanwhile.
                moved = manager.attach(&name, WORKER, &outside).await;
            } else if inside.iter().all(|process| tree.contains(process)) {
                return Ok(Some(worker));
            }
            // The tree may fork meanwhile, and an inner worker is here until it has a scope of its own.
            sleep(pauses.next_delay()).await;
        }
        moved.and(Err(io::Error::other("its processes change faster than they can be moved")))
    }
}

/// The connection is not kept, since the manager sends each one all its signals.
async fn enter(name: String, description: String, pids: Vec<u32>) -> io::Result<Option<Scope>> {
    let manager = if Unit::current()?.is_left() { Manager::connect().await? } else { None };
    let Some(mut manager) = manager else { return Ok(None) };
    manager.start_scope(&name, &description, &pids).await?;
    let mut pauses = POLL;
    loop {
        if let Some(scope) = Cgroup::current()?.filter(|it| it.path().ends_with(&name)) {
            // A cgroup that has processes of its own can pass no controller down.
            if scope.has_memory_controller()? {
                let ours = scope.create(KEEPER)?;
                let passed = pids
                    .iter()
                    .try_for_each(|&pid| ours.add(pid))
                    .and_then(|()| scope.pass_memory_controller_down());
                report(passed, "count a worker's memory");
            }
            return Ok(Some(Scope { worker: scope.create(WORKER)?, name }));
        }
        sleep(pauses.next_delay()).await;
    }
}

//! The two ways into a keeper: as a process, and as a thread.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io, process};

use exeunt_detached::{Root, guarded, report};
use exeunt_pty_supervisor::ProcessId;
use tokio::runtime::{Builder, Runtime};

use super::{Seat, keep};
use crate::link::Link;
use crate::protocol::Launch;
use crate::{HostError, os};

/// The first argument of every keeper. Keepers of all builds know each other by it.
pub(crate) const MARKER: &str = "--exeunt-keeper";

/// A keeper's status when the system has no process left for it: `EX_TEMPFAIL`.
pub(crate) const CANNOT_FORK: i32 = 75;

/// Long enough for a starter that has been suspended on its way, and no keeper is left for ever.
const ORDER_PATIENCE: Duration = Duration::from_secs(60 * 60);

static CAN_KEEP: AtomicBool = AtomicBool::new(false);

/// Lets this program be its own keeper. Call it first in `main`, before any thread or runtime.
///
/// In a process that was started as a keeper it never returns. There `set_up` is called with the
/// state directory before the worker starts, which is the place to install a `tracing` subscriber.
/// In any other process it returns at once.
pub fn become_keeper_if_asked(set_up: impl FnOnce(&Path)) {
    if env::args_os().nth(1).is_none_or(|first| first != MARKER) {
        return CAN_KEEP.store(true, Ordering::Relaxed);
    }
    let kept = as_process(set_up);
    let cannot_fork = kept.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    let failure = if cannot_fork { CANNOT_FORK } else { 1 };
    process::exit(report(kept, "start a keeper").map_or(failure, i32::from))
}

/// Whether running this program with the [`MARKER`] gives a keeper, and not a second run of it.
pub(crate) fn this_program_can_keep() -> bool {
    CAN_KEEP.load(Ordering::Relaxed)
}

/// A keeper that was started from inside a worker belongs to a worker of its own.
pub(crate) fn is_keeper(process: ProcessId) -> bool {
    os::first_argument(process.pid).is_some_and(|first| first == MARKER.as_bytes())
}

fn as_process(set_up: impl FnOnce(&Path)) -> io::Result<u8> {
    let os::Inheritance { socket, umask } = os::leave_caller()?;
    runtime()?.block_on(async {
        let Some((order, link)) = take_order(socket).await? else { return Ok(0) };
        set_up(Path::new(&order.home));
        let root = Root::start(format!("keeper of {}", order.start.id));
        let kept = guarded("keeper", Box::pin(keep(order, link, Seat::OwnProcess { umask }))).await;
        Ok(root.exit(u8::from(kept.is_err())).await.status())
    })
}

/// The worker is killed when this thread ends, and so when the program does.
pub(crate) fn as_thread(socket: UnixStream) -> Result<(), HostError> {
    let failed = || HostError::cannot("start a keeper");
    runtime().map_err(failed())?.block_on(async {
        match take_order(socket).await.map_err(failed())? {
            Some((order, link)) => Box::pin(keep(order, link, Seat::Thread)).await,
            None => Ok(()),
        }
    })
}

fn runtime() -> io::Result<Runtime> {
    // The default buffer of 1,024 events is three pages that one worker has no use for.
    Builder::new_current_thread().enable_all().max_io_events_per_tick(64).build()
}

/// `None` if the starter went away without one.
async fn take_order(socket: UnixStream) -> io::Result<Option<(Launch, Link)>> {
    let mut link = Link::from_std(socket)?;
    let order = tokio::time::timeout(ORDER_PATIENCE, link.inbox.message()).await??;
    Ok(order.map(|order| (order, link)))
}

//! The two ways into a keeper, as a process and as a thread, and the root that both run under.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io, process};

use exeunt_detached::{Root, guarded, report};
use exeunt_pty_supervisor::ProcessId;
use tokio::runtime::Builder;

use super::{KeeperMode, keep, standby};
use crate::connection::Connection;
use crate::protocol::Launch;
use crate::{HostError, os};

/// The first argument of every keeper. Keepers of all builds recognise each other by it.
pub(crate) const MARKER: &str = "--exeunt-keeper";

/// A keeper's exit status when it cannot fork: `EX_TEMPFAIL`.
pub(crate) const CANNOT_FORK: i32 = 75;

/// How long a new keeper waits for its launch request. Its client may have been suspended.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(60 * 60);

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
    let kept = os::daemonize()
        .and_then(|(socket, umask)| run(socket, KeeperMode::OwnProcess { umask }, set_up));
    let cannot_fork = kept.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    let failure = if cannot_fork { CANNOT_FORK } else { 1 };
    process::exit(report(kept, "start a keeper").map_or(failure, i32::from))
}

/// Whether running this program with the [`MARKER`] gives a keeper, and not a second run of it.
pub(crate) fn this_program_can_keep() -> bool {
    CAN_KEEP.load(Ordering::Relaxed)
}

/// Whether the process is a keeper. A stop spares one, since it has a worker of its own.
pub(crate) fn is_keeper(process: ProcessId) -> bool {
    os::first_argument(process.pid).is_some_and(|first| first == MARKER.as_bytes())
}

/// Runs a keeper on this thread. The worker is killed when the thread, or the program, ends.
pub(crate) fn as_thread(socket: UnixStream) -> Result<(), HostError> {
    match run(socket, KeeperMode::Thread, |_| {}).map_err(HostError::cannot("start a keeper"))? {
        0 => Ok(()),
        status => Err(HostError::Internal(format!("it ended with status {status}"))),
    }
}

/// Keeps the worker that is asked for on `socket`, and gives the keeper's exit status.
fn run(socket: UnixStream, mode: KeeperMode, set_up: impl FnOnce(&Path)) -> io::Result<u8> {
    // The default buffer of 1,024 events is three pages that one worker has no use for.
    let runtime = Builder::new_current_thread().enable_all().max_io_events_per_tick(64).build()?;
    runtime.block_on(async {
        let mut connection = Connection::from_std(socket)?;
        let request =
            tokio::time::timeout(LAUNCH_TIMEOUT, connection.reader.message::<Launch>()).await??;
        let Some(mut request) = request else { return Ok(0) };
        // The request says where the diagnostics go, so the root cannot start any earlier.
        set_up(Path::new(&request.home));
        let (_presence_lock, input) = standby::wait(&mut request, &mut connection).await?;
        let root = Root::start(format!("keeper of {}", request.start.id));
        let kept = guarded("keeper", Box::pin(keep(&root, request, input, connection, mode))).await;
        Ok(root.exit(u8::from(kept.is_err())).await.status())
    })
}

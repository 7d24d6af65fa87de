//! The ways into a keeper, as a process and as a thread, and the root that all run under.

use std::future::pending;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, process};

use exeunt_detached::{Owner, Root, guarded, report};
use exeunt_pty_supervisor::ProcessId;
use futures_util::future::OptionFuture;
use tokio::runtime::Builder;

use super::launch::{self, Launcher, Terminals};
use super::takeover::Inheritance;
use super::{Handover, KeeperMode, standby};
use crate::connection::{self, Connection};
use crate::holder::{self, Held, Link, Slot};
use crate::protocol::Launch;
use crate::role::Role;
use crate::systemd::PendingScope;
use crate::{HostError, os};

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
    let Some(role) = Role::of_this_process() else {
        return CAN_KEEP.store(true, Ordering::Relaxed);
    };
    os::name_process(c"exeunt-keeper");
    let kept = match role {
        Role::First => as_first(set_up),
        Role::Successor => as_successor(set_up),
        Role::Holder => {
            os::take_socket().and_then(|link| holder::run(Link(link), None)).map(|()| 0)
        }
    };
    let cannot_fork = kept.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    let failure = if cannot_fork { CANNOT_FORK } else { 1 };
    process::exit(report(kept, "start a keeper").map_or(failure, i32::from))
}

/// Whether running this program as a [`Role`] gives a keeper, and not a second run of it.
pub(crate) fn this_program_can_keep() -> bool {
    CAN_KEEP.load(Ordering::Relaxed)
}

/// Runs a keeper on this thread. The worker is killed when the thread, or the program, ends.
pub(crate) fn as_thread(socket: UnixStream) -> Result<(), HostError> {
    let run = || {
        let Some(request) = connection::read_blocking(&socket, LAUNCH_TIMEOUT)? else {
            return Ok(0);
        };
        block_on(start(request, socket, Launcher::default()))
    };
    match run().map_err(HostError::cannot("start a keeper"))? {
        0 => Ok(()),
        status => Err(HostError::Internal(format!("it ended with status {status}"))),
    }
}

/// Starts a session, opens its terminal, and forks into the holder, which leads it, and the keeper.
fn as_first(set_up: impl FnOnce(&Path)) -> io::Result<u8> {
    let (socket, umask) = os::daemonize()?;
    let Some(request) = connection::read_blocking::<Launch>(&socket, LAUNCH_TIMEOUT)? else {
        return Ok(0);
    };
    let terminals = Terminals::open(&request.start);
    let mut launcher =
        Launcher { mode: KeeperMode::First { umask }, terminals, ..Launcher::default() };
    if os::HAS_HOLDERS {
        os::become_subreaper()?;
        let (holder, (holder_end, keeper_end)) =
            (ProcessId::of(process::id())?, UnixStream::pair()?);
        // Where there is no room for a process, the worker's own start fails next, and says so.
        if let Ok(forked) = os::fork() {
            if let Some(keeper) = forked {
                drop((socket, request, launcher, keeper_end));
                return holder::run(Link(holder_end), Some(keeper)).map(|()| 0);
            }
            launcher.holder = holder;
            launcher.handover = Arc::new(Handover::new(Link(keeper_end), Held::default()));
        }
    }
    // The request says where the diagnostics go, so the root cannot start any earlier.
    set_up(Path::new(&request.home));
    block_on(start(request, socket, launcher))
}

fn as_successor(set_up: impl FnOnce(&Path)) -> io::Result<u8> {
    let inheritance = Inheritance::receive(Link(os::take_socket()?))?;
    let _open_home = Arc::clone(&inheritance.home);
    set_up(&inheritance.home_path());
    block_on(async {
        let handover = Arc::clone(&inheritance.handover);
        let root = Root::start(format!("successor for {}", inheritance.plan.id));
        let holders = Owner::new("holder");
        holders
            .runner()
            .run_detached("replace the holder", |_| Arc::clone(&handover).keep_holder(true));
        let kept = guarded("keeper", Box::pin(inheritance.take_over(&root))).await;
        Ok(exit(root, kept.is_ok(), &handover).await)
    })
}

/// Keeps the worker that is asked for, and gives the keeper's exit status.
async fn start(mut request: Launch, socket: UnixStream, mut launcher: Launcher) -> io::Result<u8> {
    let (mut connection, handover) =
        (Connection::from_std(socket)?, Arc::clone(&launcher.handover));
    let holders = Owner::new("holder");
    holders
        .runner()
        .run_detached("replace the holder", |_| Arc::clone(&handover).keep_holder(false));

    // A thread would take its whole program to the scope.
    let ask = || PendingScope::request(&request.start, launcher.holder);
    let mut scope = OptionFuture::from((launcher.mode != KeeperMode::Thread).then(ask)).await;
    let enter_scope = async {
        OptionFuture::from(scope.as_mut().map(PendingScope::finished)).await;
        pending().await
    };
    let (presence, input) = tokio::select! {
        biased;
        woken = standby::wait(&mut request, &mut connection) => woken?,
        never = enter_scope => never,
    };
    presence.iter().for_each(|lock| handover.hold_copy(Slot::Presence, lock.file()));
    (launcher.input, launcher.scope) = (input, scope);

    let root = Root::start(format!("keeper of {}", request.start.id));
    let kept = guarded("keeper", Box::pin(launch::run(&root, request, connection, launcher))).await;
    Ok(exit(root, kept.is_ok(), &handover).await)
}

/// A keeper that has failed is replaced, as one that is killed would be.
async fn exit(root: Root, has_succeeded: bool, handover: &Handover) -> u8 {
    let status = root.exit(u8::from(!has_succeeded)).await.status();
    if has_succeeded {
        handover.release(Slot::Shared);
    }
    status
}

fn block_on(keeper: impl Future<Output = io::Result<u8>>) -> io::Result<u8> {
    // The default buffer of 1,024 events is three pages that one worker has no use for.
    Builder::new_current_thread().enable_all().max_io_events_per_tick(64).build()?.block_on(keeper)
}

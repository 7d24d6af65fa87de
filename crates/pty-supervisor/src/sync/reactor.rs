//! The one thread that waits for the descriptors and timers of all synchronous processes.

use std::future::{pending, poll_fn};
use std::io;
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll};

use exeunt_detached::{Owner, Runner};
use nix::sys::signal::{SigSet, Signal::SIGCHLD};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::coop::unconstrained;

#[derive(Debug, Clone)]
pub(super) struct Reactor {
    handle: Handle,
    runner: Runner,
}

impl Reactor {
    /// Starts the thread unless it runs. A start that failed is tried again by the next call.
    pub(super) fn shared() -> io::Result<Self> {
        static SHARED: Mutex<Option<Reactor>> = Mutex::new(None);
        let mut shared = SHARED.lock();
        let reactor = shared.take().map_or_else(Self::start, Ok)?;
        Ok(shared.insert(reactor).clone())
    }

    fn start() -> io::Result<Self> {
        let (sender, started) = mpsc::channel();
        let serve = move |_| match runtime() {
            Ok(runtime) => runtime.block_on(async {
                let owner = Owner::new("synchronous processes");
                sender.send(Ok(Self { handle: Handle::current(), runner: owner.runner() }))?;
                pending().await
            }),
            Err(error) => sender.send(Err(error)),
        };
        Owner::new("synchronous processes").runner().run_thread("pty-supervisor", serve)?;
        started.recv().map_err(io::Error::other)?
    }

    /// Runs `work` on this thread, with the reactor as its runtime.
    pub(super) fn enter<T>(&self, work: impl FnOnce(&Runner) -> T) -> T {
        let _context = self.handle.enter();
        work(&self.runner)
    }

    /// Polls once. A caller inside some task never yields, so that task's budget must not apply.
    pub(super) fn poll<T>(
        &self,
        cx: &mut Context<'_>,
        poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.enter(|_| pin!(unconstrained(poll_fn(poll))).poll(cx))
    }
}

/// Also blocks signals on this thread, so that they reach the program's own `signalfd` or `poll`.
/// `SIGCHLD` is left as it was: without pidfds, it is how an exit is noticed.
fn runtime() -> io::Result<Runtime> {
    let mut signals = SigSet::all();
    signals.remove(SIGCHLD);
    signals.thread_block()?;
    Builder::new_current_thread().enable_all().build()
}

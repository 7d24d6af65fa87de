//! Many processes under one [`Supervisor`], with restarts and one ordered stream of notices.
//!
//! ```
//! use std::time::Duration;
//! use exeunt_detached::Owner;
//! use exeunt_pty_supervisor::supervisor::{News, Restart, Supervisor};
//! use exeunt_pty_supervisor::{Spec, StopOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let owner = Owner::new("services");
//! let (supervisor, mut notices) = Supervisor::new(owner.runner());
//! let restart = Restart::ON_FAILURE.backoff(Duration::from_millis(1), Duration::from_secs(1));
//! supervisor.start(Spec::new("false"), restart.at_most(2))?;
//!
//! while let Some(notice) = notices.next().await {
//!     if notice.news == News::RestartsExhausted {
//!         assert_eq!(notice.generation, 2);
//!         supervisor.shutdown(StopOptions::new()).await?;
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod child;
mod generation;
mod ledger;
mod notice;
mod restart;
mod stdin;
mod stopping;
mod task;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use exeunt_detached::{Runner, report};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, watch};

pub use self::child::Child;
use self::generation::Generation;
use self::ledger::Ledger;
pub use self::ledger::{MAX_REMNANTS, Remnant};
pub use self::notice::{ChildId, MAX_OUTPUT_CHUNK, MAX_QUEUED_NOTICES, News, Notice, Notices};
use self::notice::{Outbox, Queued};
pub use self::restart::Restart;
pub use self::stdin::{InputError, MAX_QUEUED_INPUT};
pub use self::stopping::{StopError, StopFailure};
use self::task::ChildTask;
use crate::leader::Leader;
use crate::stop::Batch;
use crate::{Control, LaunchError, LeaderState, Spec, StopOptions};

/// Runs any number of children, each on a task of its runner.
///
/// **Dropping it** kills the tree of every leader that is still running, at once, and restarts
/// nothing. Cancelling, aborting or dropping the runner's owner does the same. Each child's last
/// output and exit are still delivered, and then the notices end. What is in the ledger is sent
/// nothing; a [`shutdown`](Self::shutdown) ends that too.
#[derive(Debug)]
pub struct Supervisor {
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    runner: Runner,
    /// The places in the queue of notices.
    room: Arc<Semaphore>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// Keeps the notices from ending, until the shutdown.
    open: Option<mpsc::UnboundedSender<Queued>>,
    notices: mpsc::WeakUnboundedSender<Queued>,
    started: u64,
    /// Those whose tasks have not ended.
    children: BTreeMap<ChildId, Slot>,
    ledger: Ledger,
}

#[derive(Debug)]
struct Slot {
    running: Option<Running>,
    stopped: watch::Sender<bool>,
}

#[derive(Debug)]
struct Running {
    generation: u64,
    control: Control,
    input: Option<mpsc::Sender<Vec<u8>>>,
    /// Closes once the leader has been reaped.
    reaped: watch::Receiver<()>,
}

impl State {
    fn running(&mut self, child: ChildId) -> Option<&mut Running> {
        self.children.get_mut(&child)?.running.as_mut()
    }
}

/// Why [`Supervisor::start`] ran nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The program could not be started. A first launch is not tried again.
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// A shutdown has begun.
    #[error("the supervisor has been shut down")]
    ShutDown,
    /// The owner of its runner has been cancelled or dropped.
    #[error("the supervisor's owner has been cancelled or dropped")]
    OwnerGone,
}

impl Supervisor {
    /// A supervisor with no children, and the notices of those to come.
    pub fn new(runner: Runner) -> (Self, Notices) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (notices, open) = (sender.downgrade(), Some(sender));
        let (children, ledger) = Default::default();
        let state = Mutex::new(State { open, notices, started: 0, children, ledger });
        let room = Arc::new(Semaphore::new(MAX_QUEUED_NOTICES));
        let shared = Arc::new(Shared { runner: runner.clone(), room, state });
        let notices = Notices { receiver, runner, supervisor: Arc::downgrade(&shared) };
        (Self { shared }, notices)
    }

    /// Starts a child. As with [`Spec::spawn`], its program has been loaded when this returns.
    ///
    /// # Errors
    /// If the program did not start, a shutdown has begun or the owner has gone. There is then no
    /// child and no notice.
    pub fn start(&self, spec: Spec, restart: Restart) -> Result<Child, StartError> {
        let shared = &self.shared;
        // Held across the spawn, so that a shutdown either refuses this child or finds it.
        let mut state = shared.state.lock();
        if shared.runner.is_cancelled() {
            return Err(StartError::OwnerGone);
        }
        let outbox = Outbox::new(state.open.clone().ok_or(StartError::ShutDown)?, &shared.room);
        let (first, running) = Generation::new(spec.spawn(&shared.runner)?, 0);
        let (id, (stop, stopped)) = (ChildId(state.started), watch::channel(false));
        state.started += 1;
        state.children.insert(id, Slot { running: Some(running), stopped: stop });
        drop(state);

        let child = Child { id, shared: Arc::clone(shared) };
        ChildTask::new(child.clone(), outbox, spec, restart, stopped).start(first);
        Ok(child)
    }

    /// Probes and lists what exited leaders have left running, oldest first.
    ///
    /// Nothing is sent to a remnant until its child is stopped. Those that are gone stay listed
    /// until the room is needed; past [`MAX_REMNANTS`] others, the oldest is [`News::Forgotten`].
    pub fn ledger(&self) -> Vec<Remnant> {
        self.shared.state.lock().ledger.list()
    }

    /// Stops every child and all that is in the ledger, under one grace, and refuses new children.
    ///
    /// It begins when called, and waits neither for the notices to be read nor for pipes to close.
    /// A second call joins the first, and tries again what that has given up on.
    ///
    /// # Errors
    /// Each tree that was not seen to be gone.
    pub fn shutdown(
        &self,
        options: StopOptions,
    ) -> impl Future<Output = Result<(), StopError>> + use<> {
        let open = self.shared.state.lock().open.take();
        let ending = self.shared.stop(None, &options);
        drop(open);
        ending.finish()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.open = None;
        let mut batch = None;
        for slot in state.children.values() {
            slot.stopped.send_replace(true);
            if let Some(Running { control, .. }) = &slot.running
                && control.look() == LeaderState::Live
            {
                let leader = Arc::<Leader>::clone(control.leader());
                batch.get_or_insert_with(Batch::default).begin_by_force(leader);
            }
        }
        drop(state);
        // Each child's task sees the exit, and reaps.
        let nothing = || Ok::<(), Infallible>(());
        if let Some(batch) = batch {
            let killing = batch.run_without_runtime(&self.shared.runner, nothing);
            report(killing, "kill dropped children");
        }
    }
}

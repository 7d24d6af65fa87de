//! The keeper: it logs one worker's output, serves its clients and records its exit.
//!
//! The first one [launches](launch) the worker, and a successor [takes it over](takeover). Both then
//! [supervise] it. Their tasks share one thread, and only the input's lock is held across an await.

mod claim;
pub(crate) mod entry;
mod environment;
mod fanout;
mod finish;
mod handover;
mod inference;
mod input;
mod launch;
mod linger;
mod notifications;
mod plan;
mod pump;
mod reporter;
mod serve;
mod shutdown;
mod ssh_agent;
mod standby;
mod starter;
mod status;
pub(crate) mod stopping;
mod supervise;
mod takeover;
mod tty;
mod viewing;

use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{Record, Verdict, WorkerId};
use exeunt_pty_supervisor::{Control, ControlError, Process, WindowSize};
use exeunt_screen::{Appearance, Size};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::fanout::{Fanout, ViewerId};
use self::handover::Handover;
use self::input::WorkerInput;
use self::plan::Plan;
use self::starter::Starter;
use crate::holder::Shared;
use crate::home::Home;
use crate::log::Intake;
use crate::protocol::Progress;
use crate::{Notes, Worker};

/// How long an ended worker's clients get to take their last frames, unless they are lossless.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

/// The time limit of each step of start-up and exit.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether a keeper is a process or a thread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum KeeperMode {
    /// In a process that exists for this worker, and whose caller had this umask.
    First { umask: u32 },
    /// In a process that replaces a dead keeper. It is not the worker's parent.
    Successor,
    /// On a thread of the program that asked for the worker.
    #[default]
    Thread,
}

#[derive(Debug)]
struct Keeper {
    home: Home,
    id: WorkerId,
    pty: bool,
    mode: KeeperMode,
    plan: Plan,
    record: Mutex<Record<Notes>>,
    control: Control,
    handover: Arc<Handover>,
    shared: Shared,
    log: Arc<Mutex<Intake>>,
    fanout: Mutex<Fanout>,
    worker_input: WorkerInput,
    starter: Mutex<Starter>,
    /// Wakes the pump when the viewers, or their backlogs, have changed.
    fanout_changed: Notify,
    /// Wakes the writer of the terminal's answers.
    query_seen: Notify,
    /// Wakes the reporter.
    status_changed: Notify,
    /// Wakes the recorder of notifications.
    notified: Notify,
    progress: watch::Sender<Progress>,
    /// Set once, when the receipt has been written.
    ended: watch::Sender<Option<Box<Worker>>>,
    /// Set once a lingering keeper has seen every descendant end, and logged their last output.
    tree_gone: watch::Sender<bool>,
}

/// What a keeper is made from.
struct Parts {
    home: Home,
    mode: KeeperMode,
    plan: Plan,
    record: Record<Notes>,
    handover: Arc<Handover>,
    shared: Shared,
    log: Intake,
    fanout: Fanout,
    starter: Starter,
}

impl Keeper {
    /// From here on, all that is read from `process` goes through the log.
    fn new(parts: Parts, process: &mut Process) -> Arc<Self> {
        let Parts { home, mode, plan, record, handover, shared, log, fanout, starter } = parts;
        let log = Arc::new(Mutex::new(log));
        pump::connect(process, &log);
        Arc::new(Self {
            home,
            id: plan.id.clone(),
            pty: plan.size.is_some(),
            mode,
            plan,
            record: Mutex::new(record),
            control: process.control(),
            worker_input: WorkerInput::new(process.take_input(), Arc::clone(&handover)),
            handover,
            shared,
            log,
            fanout: Mutex::new(fanout),
            starter: Mutex::new(starter),
            fanout_changed: Default::default(),
            query_seen: Default::default(),
            status_changed: Default::default(),
            notified: Default::default(),
            progress: Default::default(),
            ended: Default::default(),
            tree_gone: Default::default(),
        })
    }

    fn worker(&self) -> Box<Worker> {
        let record = self.record.lock().clone();
        let verdict =
            record.receipt().cloned().map_or(Verdict::Live { orphaned: false }, Verdict::Exited);
        Box::new(self.home.describe(self.id.clone(), verdict, Some(record)))
    }

    async fn ended(&self) -> Box<Worker> {
        let mut ended = self.ended.subscribe();
        let seen = ended.wait_for(Option::is_some).await.ok().and_then(|seen| seen.clone());
        // The sender is ours, so the wait cannot have failed.
        seen.unwrap_or_else(|| self.worker())
    }

    /// `window` is the viewer whose own terminal has just taken that size.
    fn resize(&self, size: Size, window: Option<ViewerId>) -> Result<(), ControlError> {
        let appearance = self.fanout.lock().appearance();
        self.control.resize(terminal_size(size, &appearance))?;
        self.fanout.lock().resize(size, window);
        Ok(())
    }

    /// Changes the notes, and stores them so that they outlast this keeper.
    fn note(&self, change: impl FnOnce(&mut Notes)) {
        let mut record = self.record.lock();
        if record.receipt().is_none() {
            change(&mut record.detail);
            report(self.home.store().amend(&mut record), "amend a record");
        }
    }
}

fn terminal_size(size: Size, appearance: &Appearance) -> WindowSize {
    let ((cols, rows), (width, height)) =
        ((size.cols(), size.rows()), appearance.cell.unwrap_or_default());
    exeunt_pty_supervisor::Size { cols, rows }
        .with_pixels(cols.saturating_mul(width), rows.saturating_mul(height))
}

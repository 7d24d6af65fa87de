//! The keeper: one worker's parent, from before its exec until the last of its descendants has ended.
//!
//! Its tasks share one thread. Only the input's lock is held across an await.

pub(crate) mod entry;
mod environment;
mod fanout;
mod finish;
mod inference;
mod input;
mod launch;
mod linger;
mod notifications;
mod pump;
mod reporter;
mod serve;
mod shutdown;
mod ssh_agent;
mod standby;
mod status;
pub(crate) mod stopping;
#[cfg_attr(not(feature = "emulator"), path = "no_terminal.rs")]
mod terminal;
mod tty;
mod viewing;

use std::convert::Infallible;
use std::fs::File;
use std::sync::{Arc, Weak};
use std::time::Duration;

use exeunt_detached::{Owner, Root, guarded, ignore, report};
use exeunt_exit_evidence::{Record, Verdict, WorkerId};
use exeunt_pty_supervisor::{Control, ControlError, WindowSize};
use exeunt_screen::{Appearance, Notification, ProgramStatus, Size};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::fanout::{Fanout, ViewerId};
use self::input::WorkerInput;
use self::launch::Launched;
use self::pump::Pump;
use crate::connection::Connection;
use crate::home::Home;
use crate::protocol::{Launch, Progress, Reply};
use crate::{Change, HostError, Notes, Worker, failpoint};

/// How long an ended worker's clients get to take their last frames, unless they are lossless.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

/// The time limit of each step of start-up and exit.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether a keeper is a process or a thread.
#[derive(Debug, Clone, Copy)]
pub(crate) enum KeeperMode {
    /// In a process that exists for this worker, and whose caller had this umask.
    OwnProcess { umask: u32 },
    /// On a thread of the program that asked for the worker.
    Thread,
}

#[derive(Debug)]
struct Keeper {
    home: Home,
    id: WorkerId,
    pty: bool,
    record: Mutex<Record<Notes>>,
    control: Control,
    fanout: Mutex<Fanout>,
    worker_input: WorkerInput,
    /// The `/dev/tty` of a worker on pipes, while the viewer that started it is there.
    tty: Weak<tty::Tty>,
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

impl Keeper {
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

/// The emulator's results for one read.
struct FeedResult<'a> {
    shown: &'a [u8],
    answers: &'a [u8],
    reports: &'a [ProgramStatus],
    notification: Option<&'a Notification>,
    /// The program asked where the cursor is on the main screen.
    row_asked: bool,
}

fn terminal_size(size: Size, appearance: &Appearance) -> WindowSize {
    let ((cols, rows), (width, height)) =
        ((size.cols(), size.rows()), appearance.cell.unwrap_or_default());
    exeunt_pty_supervisor::Size { cols, rows }
        .with_pixels(cols.saturating_mul(width), rows.saturating_mul(height))
}

/// Starts the worker, replies on `connection`, and supervises the worker until it has ended.
///
/// `input` takes the place of the standard input that the request names.
async fn keep(
    root: &Root,
    request: Launch,
    input: Option<File>,
    mut connection: Connection,
    mode: KeeperMode,
) -> Result<(), HostError> {
    let (clients, background) = (Owner::new("clients"), Owner::new("keeper"));
    // A refusal is no failure of the keeper's. After a panic no answer is sent, so the client seals.
    let launch =
        async { Ok::<_, Infallible>(launch::launch(&request, input, mode, &background.runner())) };
    let Launched { keeper, mut process, listener, tty } =
        match root.step("start the worker", STEP_TIMEOUT, launch).await? {
            Ok(launched) => launched,
            Err(refusal) => {
                let sent = connection.writer.send(&refusal).await;
                return sent.map_err(HostError::cannot("refuse a start"));
            }
        };
    let keeper = Arc::new(keeper);
    shutdown::register(root, &keeper);
    let Launch { start, home, limits, alert, .. } = request;
    tracing::info!(id = %keeper.id, pid = process.pid(), "worker started");
    let announce = async {
        failpoint::reach("announce");
        keeper.home.publish(&keeper.id, Change::Started);
        Ok::<_, Infallible>(())
    };
    let announced = root.step("announce the start", STEP_TIMEOUT, announce).await;
    ignore(announced, "the worker is kept anyway");
    let told = connection.writer.send(&Reply::Worker(keeper.worker())).await;
    ignore(told, "the worker outlives whoever started it");

    let runner = clients.runner().with_context(keeper.id.to_string());
    match &start.view {
        // It joins before the first read, so that it misses nothing.
        Some(view) => {
            let session = viewing::join_from_start(&keeper, view.clone(), tty, connection);
            runner.run_detached("attachment", |_| session);
        }
        None => drop(connection),
    }
    let spawner = background.runner().with_context(keeper.id.to_string());
    let accept_loop = spawner
        .run_detached("listener", |closing| listener.serve(Arc::clone(&keeper), runner, closing));
    let alert = Arc::new(reporter::Alert { home, limits, command: alert });
    let notifier = keeper.pty.then(|| {
        spawner.run_detached("notifications", |last| {
            notifications::run(Arc::clone(&keeper), Arc::clone(&alert), last)
        })
    });
    let reporter = spawner
        .run_detached("status reports", |last| reporter::run(Arc::clone(&keeper), alert, last));
    let answerer =
        spawner.run_detached("terminal answers", |_| input::answer_queries(Arc::clone(&keeper)));
    let inference = (!start.status_rules.is_empty())
        .then(|| spawner.run_detached("status rules", |_| inference::run(Arc::clone(&keeper))));
    let timer = start.max_time.map(|limit| {
        spawner.run_detached("time limit", |_| {
            stopping::after(limit, start.grace, Arc::clone(&keeper))
        })
    });
    let time_limit = start.max_time.and_then(|limit| Instant::now().checked_add(limit));
    let (kill_rest, remove_at_exit) = (start.kill_rest, start.remove_at_exit);
    launch::save(&keeper, start);

    let mut pump = Pump::new();
    let exit = pump.until_exit(&keeper, &mut process).await?;
    timer.iter().chain(&inference).for_each(|work| work.abort());
    let left = finish::end_output(&keeper, &mut pump, &mut process, time_limit, kill_rest);
    // The exit is recorded whatever happens here. Only its survivors are then in doubt.
    let left = guarded("read the output to its end", left).await.unwrap_or_else(|_logged| {
        keeper.record.lock().detail.scan_failed = true;
        None
    });
    answerer.abort();
    for work in notifier.into_iter().chain([reporter]) {
        work.cancel();
        work.finished().await;
    }

    // A thread has adopted nothing, and must not keep its program from ending.
    let stays = matches!(mode, KeeperMode::OwnProcess { .. })
        && left.as_ref().is_none_or(|left| !left.is_empty());
    let linger_listener = stays.then(|| linger::listen(&keeper, mode)).flatten();
    let record = async {
        Ok::<_, Infallible>(finish::record(&keeper, exit, left.unwrap_or_default()).await)
    };
    let recorded = guarded("record the exit", record).await;
    pump.note_verdict();
    report(process.reap_leader().await, "reap the worker");

    let descendants_gone = async {
        // It is moved here so that its streams are closed at once if the keeper does not stay.
        let process = process;
        if stays {
            Box::pin(linger::run(&keeper, pump, process, linger_listener)).await;
        }
    };
    let clients_gone = async {
        let stored = match recorded {
            Ok(recorded) => finish::until_stored(&keeper, recorded).await.map_err(HostError::from),
            Err(panicked) => Err(panicked.into()),
        };
        accept_loop.cancel();
        accept_loop.finished().await;
        viewing::wait_for_lossless(&keeper).await;
        ignore(clients.join(CLIENT_TIMEOUT).await, "a client that is slow finds the same on disk");
        clients.abort();
        if stays {
            // The flush at our own exit may be years away.
            report(keeper.home.settle_journal(), "settle the journal");
        }
        if remove_at_exit {
            keeper.home.remove(&keeper.id, true)?;
        }
        stored
    };
    tokio::join!(descendants_gone, clients_gone).1
}

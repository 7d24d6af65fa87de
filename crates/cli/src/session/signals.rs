//! The signals that a foreground client answers to, and the one that it may die of.

use exeunt_client::{Error, Exit, Result, Target, WorkerReport};
use exeunt_host::supervisor::Signal as Passed;
use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Leaving, note_unless_ended};
use crate::app::App;
use crate::os;

const TERMINATING: [SignalKind; 4] = [
    SignalKind::terminate(),
    SignalKind::alarm(),
    SignalKind::user_defined1(),
    SignalKind::user_defined2(),
];

pub(crate) struct Signals {
    interrupt: Signal,
    quit: Signal,
    /// Left to their defaults, these would end us with the terminal as the worker had it.
    terminate: Vec<Signal>,
    hangup: Option<Signal>,
    suspend: Option<Signal>,
    /// Ctrl-Z goes to the worker, and we are suspended only once that is.
    pub(crate) worker_suspends_first: bool,
    /// Ctrl-C has gone to the worker as a key, in place of a signal to our group.
    pub(crate) interrupt_typed: bool,
}

pub(super) fn listen_for(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(Error::cannot("listen for signals"))
}

impl Signals {
    pub(crate) fn listen() -> Result<Self> {
        Ok(Self {
            interrupt: listen_for(SignalKind::interrupt())?,
            quit: listen_for(SignalKind::quit())?,
            terminate: TERMINATING.into_iter().map(listen_for).collect::<Result<_, _>>()?,
            hangup: (!os::ignores_hangups())
                .then(|| listen_for(SignalKind::hangup()))
                .transpose()?,
            suspend: None,
            worker_suspends_first: false,
            interrupt_typed: false,
        })
    }

    /// Catches Ctrl-Z from now on. Call this before a link is made, so that its transport is spared that.
    pub(crate) fn catch_suspensions(&mut self) -> Result<()> {
        self.suspend = Some(listen_for(SignalKind::from_raw(libc::SIGTSTP))?);
        Ok(())
    }

    /// Waits for a signal that makes us leave. Interrupts go to `worker`, if one is given.
    pub(crate) async fn leaving(&mut self, app: &App, worker: Option<&Target>) -> Leaving {
        let Self { interrupt, quit, terminate, hangup, suspend, worker_suspends_first, .. } = self;
        let suspended = async {
            loop {
                suspend.as_mut()?.recv().await?;
                match worker.filter(|_| *worker_suspends_first) {
                    Some(worker) => {
                        note_unless_ended(app.client.signal(worker, Passed::TSTP).await)
                    }
                    None => os::suspend(false),
                }
            }
        };
        let interrupted = async {
            while interrupt.recv().await.is_some()
                && let Some(worker) = worker
            {
                note_unless_ended(app.client.signal(worker, Passed::INT).await);
            }
        };
        tokio::select! {
            () = interrupted => Leaving::Interrupted,
            Some(never) = suspended => never,
            // This is what Ctrl-\ becomes on a terminal that we have not made raw.
            _ = quit.recv() => Leaving::Key,
            _ = select_all(terminate.iter_mut().map(|it| Box::pin(it.recv()))) => Leaving::Terminated,
            Some(()) = async { hangup.as_mut()?.recv().await } => Leaving::HungUp,
        }
    }
}

/// Who is to get `SIGINT` once the command has cleaned up, where a foreground worker died of it.
///
/// A shell goes on with its script after Ctrl-C unless it got the signal itself and its command died
/// of it too. An exit with 130 would say that the command had handled it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Process,
    /// Ctrl-C was typed while we had the terminal raw, so the kernel sent our group nothing.
    Group,
}

impl Interrupt {
    pub(crate) fn after(worker: &WorkerReport, was_typed: bool) -> Option<Self> {
        let died_of_it = matches!(worker.exit(), Some(Exit::Signal { signal, .. }) if i32::from(signal) == libc::SIGINT);
        died_of_it.then_some(if was_typed { Self::Group } else { Self::Process })
    }

    /// Returns only where the signal cannot end us, as for pid 1.
    pub(crate) fn raise(self) {
        let is_foreground = || os::is_foreground_of(std::io::stdin()).unwrap_or(false);
        os::die_of_interrupt(self == Self::Group && is_foreground());
    }
}

//! The signals that a foreground client answers to.

use exeunt_pty_supervisor::Signal as Passed;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Leaving, mention};
use crate::app::{App, Located};
use crate::fault::Fault;
use crate::os;

pub(crate) struct Signals {
    interrupt: Signal,
    quit: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

pub(super) fn listen_for(kind: SignalKind) -> Result<Signal, Fault> {
    signal(kind).map_err(Fault::cannot("listen for signals"))
}

impl Signals {
    pub(crate) fn listen() -> Result<Self, Fault> {
        Ok(Self {
            interrupt: listen_for(SignalKind::interrupt())?,
            quit: listen_for(SignalKind::quit())?,
            terminate: listen_for(SignalKind::terminate())?,
            hangup: (!os::ignores_hangups())
                .then(|| listen_for(SignalKind::hangup()))
                .transpose()?,
        })
    }

    /// Waits for a signal that makes us leave. Interrupts go to `worker`, if one is given.
    pub(super) async fn leaving(&mut self, app: &App, worker: Option<&Located>) -> Leaving {
        let Self { interrupt, quit, terminate, hangup } = self;
        let interrupted = async {
            while interrupt.recv().await.is_some()
                && let Some(worker) = worker
            {
                mention(
                    app,
                    worker,
                    worker.route.host.signal(&worker.id, Passed::INT).await.map(drop),
                );
            }
        };
        tokio::select! {
            () = interrupted => Leaving::Interrupted,
            // This is what Ctrl-\ becomes on a terminal that we have not made raw.
            _ = quit.recv() => Leaving::Key,
            _ = terminate.recv() => Leaving::Terminated,
            Some(()) = async { hangup.as_mut()?.recv().await } => Leaving::HungUp,
        }
    }
}

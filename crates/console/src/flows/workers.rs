//! What the user does to a worker, and the pane that recovery keeps honest.

use std::sync::Arc;

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_host::DEFAULT_GRACE;
use exeunt_host::evidence::Incarnation;
use exeunt_recovery::{Abandoned, Coordinator, Dispatch, Outcome, Swept, View};
use rustix::process::{Signal, kill_current_process_group};

use super::Shell;
use crate::failpoint;
use crate::state::{Deed, Entry, Located, Pane, State, Tone};

impl Shell {
    /// `entry` is what was on the screen when the user was asked.
    pub(super) fn act(&self, deed: Deed, entry: Entry) {
        let (shell, name) = (self.clone(), entry.at.id.name().clone());
        let doing = async move {
            match deed {
                Deed::Stop => shell.stop(&entry).await,
                Deed::Remove => shell.remove(&entry).await,
                Deed::Abandon => shell.abandon(&entry).await,
            }
        };
        self.own(deed.verb(), doing, move |state, done| match done {
            Ok(words) => state.notify(Tone::Good, format!("{name}: {words}")),
            Err(fault) => state.failed(&format!("cannot {} {name}", deed.verb()), &fault),
        });
    }

    async fn stop(&self, Entry { at, dispatch, .. }: &Entry) -> Result<&'static str, Failure> {
        if let Some(dispatch) = dispatch.as_ref().filter(|it| it.state().is_open()) {
            let stopped = self.ledger().await?.stop(dispatch, DEFAULT_GRACE).await;
            let stopped = stopped.map_err(Failure::new)?;
            self.settled(stopped.swept)?;
            return stopped.failure.map_or(Ok("stopped"), Err);
        }
        let worker =
            self.host(&at.host)?.stop(&at.id, DEFAULT_GRACE).await.map_err(Failure::new)?;
        let (left, verdict) = (worker.survivors.len(), worker.verdict.clone());
        let is_whole = !worker.survivors_unlisted;
        self.update(|state| state.change_fleet(|fleet| fleet.seen(&at.host, worker)));
        match (verdict.ending(), left) {
            (Some(_), 0) if is_whole => Ok("stopped"),
            (Some(_), 0) => Err(Failure::new("it has ended, and may have left something running")),
            (Some(_), _) => Err(Failure::new(format!("it has ended, and left {left} running"))),
            (None, _) => Err(Failure::new("it is not known to have ended")),
        }
    }

    /// A dispatch is settled first, so that its receipt is never lost to the ledger.
    async fn remove(&self, Entry { at, dispatch, .. }: &Entry) -> Result<&'static str, Failure> {
        if let Some(dispatch) = dispatch.as_ref().filter(|it| it.state().is_open()) {
            self.settled(self.ledger().await?.sweep_one(dispatch).await)?;
        }
        self.host(&at.host)?.remove(&at.id, false).await.map_err(Failure::new)?;
        self.update(|state| state.change_fleet(|fleet| fleet.dismiss(&at.id)));
        Ok("removed")
    }

    async fn abandon(&self, entry: &Entry) -> Result<&'static str, Failure> {
        let dispatch = entry.dispatch.as_ref().ok_or_else(|| Failure::new("it is no dispatch"))?;
        let by = self.ports.surroundings.operator();
        let abandoned = self.ledger().await?.abandon(dispatch, by, None).await;
        let (dispatch, words) = match abandoned.map_err(Failure::new)? {
            Abandoned::Now(dispatch) => (dispatch, "abandoned; no signal was sent"),
            Abandoned::Already(dispatch) => (dispatch, "it was abandoned already"),
            Abandoned::Settled(dispatch) => (dispatch, "it is settled, so nothing was abandoned"),
        };
        self.update(|state| state.change_fleet(|fleet| fleet.stored(dispatch)));
        Ok(words)
    }

    fn settled(&self, Swept { dispatch, outcome, .. }: Swept) -> Result<(), Failure> {
        self.update(|state| state.change_fleet(|fleet| fleet.stored(dispatch)));
        match outcome {
            Outcome::Settled => Ok(()),
            Outcome::Adopted => Err(Failure::new("it is live")),
            Outcome::Deferred(why) => Err(Failure::new(why)),
        }
    }

    /// Lends the terminal to a worker, until the user detaches or the worker ends.
    pub(super) fn attach(&self, at: Located) {
        let Some(flight) = self.lending.try_launch() else { return };
        let (shell, name) = (self.clone(), at.id.name().clone());
        let attaching = async move {
            let loan = shell.stage.borrow().await.map_err(Failure::new)?;
            let parting =
                shell.ports.surroundings.attach(&at.host, &at.id).await.map_err(Failure::new);
            drop((loan, flight));
            parting
        };
        self.see_through("attach", attaching, move |state, parting| match parting {
            Ok(words) => state.notify(Tone::Plain, words),
            Err(fault) => state.failed(&format!("cannot attach to {name}"), &fault),
        });
    }

    /// Does what Ctrl-Z would on a terminal that was not raw.
    pub(super) fn suspend(&self) {
        let Some(flight) = self.lending.try_launch() else { return };
        let stage = self.stage.clone();
        self.detach("suspend", async move {
            let loan = stage.borrow().await.map_err(Failure::new)?;
            kill_current_process_group(Signal::TSTP).map_err(Failure::new)?;
            drop((loan, flight));
            Ok(())
        });
    }

    /// Has recovery prove the dispatch that a pane was opened for, and bind or settle that pane.
    pub(super) fn sweep(&self, dispatch: Dispatch) {
        let (shell, asked) = (self.clone(), dispatch.clone());
        let sweeping = async move {
            let coordinator = shell.ledger().await?.with_view(Arc::new(Panes(shell.clone())));
            Ok(coordinator.sweep_one(&dispatch).await)
        };
        self.own("open a pane", sweeping, move |state, swept| state.swept(&asked, swept));
    }

    async fn ledger(&self) -> Result<Coordinator, Failure> {
        self.coordinator().await?.ok_or_else(|| Failure::new("there is no ledger"))
    }
}

/// The console's side of recovery's view port.
struct Panes(Shell);

impl Panes {
    fn change(&self, change: impl FnOnce(&mut Pane)) -> Result<(), Failure> {
        self.0.update(|state: &mut State| state.pane.iter_mut().next().map(change));
        Ok(())
    }
}

#[async_trait]
impl View for Panes {
    async fn shown(&self, dispatch: &Dispatch) -> Result<Option<Incarnation>, Failure> {
        Ok(self.0.read(|state| state.pane.as_ref()?.shown(dispatch)))
    }

    async fn bind(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        self.change(|pane| pane.bind(dispatch))?;
        failpoint::reach("bind").await.map_err(Failure::new)
    }

    async fn unbind(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        self.change(|pane| pane.unbind(dispatch))
    }

    /// A pane does not outlast the console, so there is nothing to make durable. It keeps the log.
    async fn settle(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        self.change(|pane| pane.bind(dispatch))
    }
}

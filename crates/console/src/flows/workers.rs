//! What the user does to a worker, and the pane that a sweep binds to a dispatch.

use std::sync::Arc;

use async_trait::async_trait;
use exeunt_client::{Stopped, SweepOutcome, Swept};
use exeunt_detached::{BoxError, Failure};
use exeunt_host::DEFAULT_GRACE;
use exeunt_host::evidence::Incarnation;
use exeunt_recovery::{Dispatch, View};
use exeunt_sys::failpoint;
use rustix::process::{Signal, kill_current_process_group};

use super::Shell;
use crate::state::{Action, Entry, Located, Pane, State, Tone};

impl Shell {
    /// `entry` is what was on the screen when the user was asked.
    pub(super) fn act(&self, action: Action, entry: Entry) {
        let name = entry.at.id.name().clone();
        let doing = async move |shell: Shell| match action {
            Action::Stop => shell.stop(&entry).await,
            Action::Remove => shell.remove(&entry).await,
            Action::Abandon => shell.abandon(&entry).await,
        };
        self.run_cancellable(action.verb(), doing, move |state, done| match done {
            Ok(words) => state.notify(Tone::Good, format!("{name}: {words}")),
            Err(fault) => state.failed(&format!("cannot {} {name}", action.verb()), &fault),
        });
    }

    async fn stop(&self, Entry { at, .. }: &Entry) -> Result<&'static str, BoxError> {
        let Stopped { worker, dispatch, .. } =
            self.services.client.stop(&at.target(), DEFAULT_GRACE).await?;
        let is_settled = dispatch.map(|swept| self.settled(swept)).transpose()?.is_some();
        match (worker.exit(), worker.survivors.len()) {
            (None, _) if !is_settled => {
                Err(format!("it is not known to have ended: {}", worker.state()).into())
            }
            (_, 0) if !worker.survivors_unlisted => Ok("stopped"),
            (_, 0) => Err("it has ended, and may have left something running".into()),
            (_, left) => Err(format!("it has ended, and left {left} running").into()),
        }
    }

    /// A dispatch is settled first, so that its receipt is never lost to the ledger.
    async fn remove(&self, entry: &Entry) -> Result<&'static str, BoxError> {
        let (client, target) = (&self.services.client, entry.at.target());
        if entry.open_dispatch().is_some() {
            self.settled(client.recover_one(&target).await?)?;
        }
        client.remove(&target, false).await?;
        self.update(|state| state.change_fleet(|fleet| fleet.dismiss(&entry.at.id)));
        Ok("removed")
    }

    async fn abandon(&self, Entry { at, .. }: &Entry) -> Result<&'static str, BoxError> {
        let abandoned = self.services.client.abandon(&at.target(), None).await?;
        self.update(|state| state.change_fleet(|fleet| fleet.stored(abandoned.dispatch.0)));
        Ok(if abandoned.already {
            "it was abandoned already"
        } else {
            "abandoned; no signal was sent"
        })
    }

    fn settled(&self, swept: Swept) -> Result<(), BoxError> {
        let (outcome, detail) = (swept.outcome, swept.detail());
        self.update(|state| state.change_fleet(|fleet| fleet.stored(swept.dispatch.0)));
        match outcome {
            SweepOutcome::Settled => Ok(()),
            SweepOutcome::Adopted => Err("it is live".into()),
            SweepOutcome::Deferred => Err(detail.into()),
        }
    }

    /// Lends the terminal to a worker, until the user detaches or the worker ends.
    pub(super) fn attach(&self, at: Located) {
        let Some(flight) = self.tty_in_use.try_launch() else { return };
        let name = at.id.name().clone();
        let attaching = async move |shell: Shell| {
            let tty_guard = shell.tty.lend().await?;
            let parting = shell.services.surroundings.attach(&at.target()).await;
            drop((tty_guard, flight));
            parting
        };
        self.run_to_completion("attach", attaching, move |state, parting| match parting {
            Ok(words) => state.notify(Tone::Plain, words),
            Err(fault) => state.failed(&format!("cannot attach to {name}"), &fault),
        });
    }

    /// Sends what is typed into previews, each key after the one before.
    pub(super) fn pass_on_typing(&self) {
        let Some(mut typed) = self.typed.1.lock().take() else { return };
        self.detach("pass on keys", async move |shell: Shell| {
            while let Some((at, input)) = typed.recv().await {
                if let Err(error) = shell.host(&at.host)?.send(&at.id, input).await {
                    // The keys after a lost one could mean something else.
                    while typed.try_recv().is_ok() {}
                    shell.update(|state| state.failed("a key may be lost", &Failure::new(error)));
                }
            }
            Ok(())
        });
    }

    /// Does what Ctrl-Z would on a terminal that was not raw.
    pub(super) fn suspend(&self) {
        let Some(flight) = self.tty_in_use.try_launch() else { return };
        self.detach("suspend", async move |shell: Shell| {
            let tty_guard = shell.tty.lend().await?;
            kill_current_process_group(Signal::TSTP)?;
            drop((tty_guard, flight));
            Ok(())
        });
    }

    /// Has recovery prove the dispatch that a pane was opened for, and bind or settle that pane.
    pub(super) fn sweep(&self, dispatch: Dispatch) {
        let asked = dispatch.clone();
        let sweeping = async move |shell: Shell| {
            let coordinator = shell.services.client.coordinator_if_any().await?;
            let coordinator = coordinator.ok_or("there is no ledger")?;
            Ok(coordinator.with_view(Arc::new(Panes(shell))).sweep_one(&dispatch).await)
        };
        self.run_cancellable("open a pane", sweeping, move |state, swept| {
            state.swept(&asked, swept)
        });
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
        failpoint::reach_async("bind").await.map_err(Failure::new)
    }

    async fn unbind(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        self.change(|pane| pane.unbind(dispatch))
    }

    /// A pane does not outlast the console, so there is nothing to make durable. It keeps the log.
    async fn settle(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        self.change(|pane| pane.bind(dispatch))
    }
}

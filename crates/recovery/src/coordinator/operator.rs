//! What a person does to one dispatch: look at it, stop it, or give up on it.

use std::time::Duration;

use exeunt_detached::Failure;
use exeunt_exit_evidence::{Reason, Timestamp, Verdict};

use super::Coordinator;
use super::commit::vanished;
use super::hosts::within;
use crate::proof::Evidence;
use crate::{Abandonment, Deferral, Dispatch, HostName, LedgerError, Outcome, State, Swept};

/// A stored dispatch beside a fresh observation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Look {
    /// What the ledger holds.
    pub dispatch: Dispatch,
    /// What its host says now, or why it says nothing.
    pub observed: Result<Verdict, Deferral>,
    /// The name under which this coordinator found its host, which may not be the stored one.
    pub via: Option<HostName>,
}

/// The next step for a dispatch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Nothing is left to do.
    Nothing,
    /// Its worker runs.
    Wait,
    /// A sweep will decide it, or release its receipt.
    Sweep,
    /// A stop was ordered, and its worker still runs.
    Stop,
    /// Evidence may yet come, once its host can be asked: sweep then, or else abandon it.
    Retry,
    /// Its host has lost the evidence.
    Abandon,
}

impl Look {
    /// Why a sweep would defer it now, if one would.
    pub fn deferral(&self) -> Option<Deferral> {
        match self.evidence() {
            Evidence::Missing(why) if self.dispatch.state().is_open() && !self.awaits_seal() => {
                Some(why)
            }
            _ => None,
        }
    }

    /// What to do next.
    pub fn remedy(&self) -> Remedy {
        use Reason::{Damaged, HostGone, NameReused, NoRecord};
        match (self.dispatch.state(), self.evidence()) {
            _ if !self.dispatch.is_due() => Remedy::Nothing,
            _ if self.dispatch.is_proved() => Remedy::Sweep,
            (_, Evidence::Ended(_) | Evidence::NeverStarted) => Remedy::Sweep,
            (State::Abandoned, _) => Remedy::Nothing,
            (State::Stopping, Evidence::Started) => Remedy::Stop,
            (_, Evidence::Started) => Remedy::Wait,
            _ if self.awaits_seal() => Remedy::Sweep,
            (_, Evidence::Missing(why)) => match why {
                Deferral::Unverifiable(NoRecord | NameReused | Damaged | HostGone) => {
                    Remedy::Abandon
                }
                _ => Remedy::Retry,
            },
        }
    }

    fn evidence(&self) -> Evidence {
        Evidence::of_verdict(&self.dispatch, self.observed.clone())
    }

    /// Whether only a seal can decide it. A look never seals, since the start may still be in flight.
    fn awaits_seal(&self) -> bool {
        use Reason::{NameReused, NoRecord};
        !self.dispatch.is_confirmed()
            && matches!(self.observed, Ok(Verdict::Unverifiable(NoRecord | NameReused)))
    }
}

/// What came of a stop.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stopped {
    /// The dispatch, as the sweep after the stop left it.
    pub swept: Swept,
    /// The stop's own failure. The worker may have ended even so, and left something running.
    pub failure: Option<Failure>,
}

/// What came of giving up on a dispatch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Abandoned {
    /// This call abandoned it.
    Now(Dispatch),
    /// It was abandoned before, and that record stands.
    Already(Dispatch),
    /// It is settled, so there is nothing to give up on.
    Settled(Dispatch),
}

impl Coordinator {
    /// Asks the dispatch's host about it, and changes nothing.
    pub async fn look(&self, dispatch: &Dispatch) -> Result<Look, LedgerError> {
        let access = self.locate(dispatch.host()).await;
        let via = access.as_ref().ok().map(|verified| verified.name.clone());
        let observed = async { access?.inspect(&[dispatch]).await };
        let observed = observed.await.and_then(|mut one| one.remove(0));
        // Read last, so that a receipt which a sweep has just consumed is found in the ledger.
        let dispatch = self.find(dispatch.id()).await?.ok_or_else(|| vanished(dispatch))?;
        Ok(Look { dispatch, observed, via })
    }

    /// Records the intent, asks the host to stop the worker, and then sweeps that one dispatch.
    ///
    /// Anything but [`Outcome::Settled`] leaves it `stopping`, and stopping again is harmless. No
    /// signal is sent for a dispatch that is closed already.
    pub async fn stop(&self, dispatch: &Dispatch, grace: Duration) -> Result<Stopped, LedgerError> {
        let now = Timestamp::now();
        let (dispatch, _) = self.amend(dispatch, |stored| stored.stopping(now)).await?;
        if !dispatch.state().is_open() {
            let outcome = match dispatch.state().is_settled() {
                true => Outcome::Settled,
                false => Outcome::Deferred(Deferral::Abandoned),
            };
            return Ok(Stopped { swept: Swept { dispatch, outcome }, failure: None });
        }
        let mut access = self.locate(dispatch.host()).await;
        let mut failure = None;
        if let Ok(verified) = &access {
            // A start may still be on its way. After the seal it has either happened or never will.
            let sealed = match dispatch.is_confirmed() {
                true => Ok(()),
                false => within(self.timeout, verified.route.seal(dispatch.id())).await.map(drop),
            };
            let stopped = verified.route.stop(dispatch.id(), grace);
            failure = within(self.timeout.saturating_add(grace), stopped).await.and(sealed).err();
        }
        let mut swept = self.sweep_batch(&mut access, vec![dispatch]).await.remove(0);
        if swept.outcome == Outcome::Adopted {
            let cause =
                failure.as_ref().map_or("it outlasted the stop".to_owned(), |it| it.to_string());
            swept.outcome = Outcome::Deferred(Deferral::StopFailed(cause));
        }
        Ok(Stopped { swept, failure })
    }

    /// Gives up on an open dispatch. This asks no host, sends no signal and claims no death.
    ///
    /// Sweeps go on asking about its worker, and release the receipt if one turns up.
    pub async fn abandon(
        &self,
        dispatch: &Dispatch,
        by: impl Into<String>,
        reason: Option<String>,
    ) -> Result<Abandoned, LedgerError> {
        let abandonment = Abandonment { by: by.into(), at: Timestamp::now(), reason };
        Ok(match self.amend(dispatch, |stored| stored.abandoned(&abandonment)).await? {
            (dispatch, true) => Abandoned::Now(dispatch),
            (dispatch, false) if dispatch.state().is_settled() => Abandoned::Settled(dispatch),
            (dispatch, false) => Abandoned::Already(dispatch),
        })
    }
}

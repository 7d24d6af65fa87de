//! Changing the ledger: reread, decide, tell the view, and write if the revision is unchanged.

use std::collections::{HashMap, HashSet};

use exeunt_exit_evidence::{Incarnation, Timestamp};
use futures_util::stream::{self, StreamExt};

use super::Coordinator;
use super::hosts::{IN_FLIGHT, within};
use crate::proof::Evidence;
use crate::{Deferral, Dispatch, LedgerError, LedgerFault, Selection};

/// The most retries of a write. Each lost race means a new revision, and a dispatch has fewer than
/// this.
const MAX_RACES: usize = 8;

/// A dispatch, and the evidence that its host gave.
#[derive(Debug, Clone)]
pub(super) struct Case {
    pub(super) dispatch: Dispatch,
    pub(super) evidence: Evidence,
}

impl Coordinator {
    /// Stores what the evidence proves, and updates each case to what the ledger then holds.
    ///
    /// A case whose proof could not be written, to the view or to the ledger, loses that proof.
    pub(super) async fn commit(&self, cases: &mut [Case]) -> Result<(), LedgerError> {
        let now = Timestamp::now();
        let committed = self.try_commit(cases, now).await;
        if let Err(error) = &committed {
            let is_unwritten =
                |case: &&mut Case| case.dispatch.with_evidence(&case.evidence, now).is_some();
            for case in cases.iter_mut().filter(is_unwritten) {
                case.evidence = Evidence::Missing(Deferral::Ledger(error.clone()));
            }
        }
        committed
    }

    async fn try_commit(&self, cases: &mut [Case], now: Timestamp) -> Result<(), LedgerError> {
        let mut pending: Vec<&mut Case> = cases.iter_mut().collect();
        for _ in 0..MAX_RACES {
            // 1. We read a dispatch, and it is open.
            // 2. Another sweep settles it, and consumes its receipt.
            // 3. We ask its host, which has no record.
            // So even a dispatch on which there is no evidence is read again.
            let these = pending.iter().map(|case| case.dispatch.incarnation()).collect();
            let stored = self.ledger.select(Selection::These(these)).await?.into_iter();
            let mut stored: HashMap<_, _> = stored.map(|it| (it.incarnation(), it)).collect();
            let mut revisions = Vec::with_capacity(pending.len());
            for case in &mut pending {
                let stored = stored.remove(&case.dispatch.incarnation());
                revisions.push(self.next_revision(case, stored, now));
            }
            let revisions: Vec<_> = stream::iter(revisions).buffered(IN_FLIGHT).collect().await;
            let (mut racing, mut next) = (Vec::new(), Vec::new());
            for (case, next_revision) in pending.into_iter().zip(revisions) {
                if let Some(next_revision) = next_revision? {
                    racing.push(case);
                    next.push(next_revision);
                }
            }
            let won = self.replace(&next).await?;
            pending = Vec::new();
            for (case, next) in racing.into_iter().zip(next) {
                match won.contains(&next.incarnation()) {
                    true => case.dispatch = next,
                    false => pending.push(case),
                }
            }
            if pending.is_empty() {
                return Ok(());
            }
        }
        Err(too_many_races())
    }

    /// The revision to write for that case, if any. The view is told of a settlement first, whoever
    /// made it.
    async fn next_revision(
        &self,
        case: &mut Case,
        stored: Option<Dispatch>,
        now: Timestamp,
    ) -> Result<Option<Dispatch>, LedgerError> {
        let stored = stored.ok_or_else(|| vanished(&case.dispatch))?;
        let next = stored.with_evidence(&case.evidence, now);
        let latest = next.as_ref().unwrap_or(&stored);
        if let Some(view) = self.view.as_ref().filter(|_| latest.state().is_settled())
            && let Err(cause) = within(self.timeout, view.settle(latest)).await
        {
            case.evidence = Evidence::Missing(Deferral::View(cause.to_string()));
            return Ok(None);
        }
        case.dispatch = stored;
        Ok(next)
    }

    /// Applies `change` to a stored dispatch. Returns the stored result, and whether this call
    /// wrote it.
    pub(super) async fn amend(
        &self,
        dispatch: &Dispatch,
        change: impl Fn(&Dispatch) -> Option<Dispatch>,
    ) -> Result<(Dispatch, bool), LedgerError> {
        for _ in 0..MAX_RACES {
            let stored = self.find(dispatch.id()).await?.ok_or_else(|| vanished(dispatch))?;
            let Some(next) = change(&stored) else { return Ok((stored, false)) };
            if !self.replace(std::slice::from_ref(&next)).await?.is_empty() {
                return Ok((next, true));
            }
        }
        Err(too_many_races())
    }

    pub(super) async fn replace(
        &self,
        next: &[Dispatch],
    ) -> Result<HashSet<Incarnation>, LedgerError> {
        match next.is_empty() {
            true => Ok(HashSet::new()),
            false => Ok(self.ledger.replace(next).await?.into_iter().collect()),
        }
    }
}

pub(super) fn vanished(dispatch: &Dispatch) -> LedgerError {
    LedgerFault::Damaged.because(format!("it has lost {}", dispatch.id()))
}

fn too_many_races() -> LedgerError {
    LedgerFault::Damaged.because("it does not take a dispatch's next revision")
}

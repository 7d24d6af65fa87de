//! Changing the ledger: read afresh, decide, tell the view, and write unless somebody was quicker.

use std::collections::{HashMap, HashSet};

use exeunt_exit_evidence::{Incarnation, Timestamp};
use futures_util::stream::{self, StreamExt};

use super::Coordinator;
use super::contact::{IN_FLIGHT, within};
use crate::proof::Evidence;
use crate::{Deferral, Dispatch, LedgerError, LedgerFault, Selection};

/// Each lost race means that the dispatch moved on, which it can do fewer times than this.
const MAX_RACES: usize = 8;

/// A dispatch, and what is known of it beyond the ledger.
#[derive(Debug, Clone)]
pub(super) struct Case {
    pub(super) dispatch: Dispatch,
    pub(super) evidence: Evidence,
}

impl Coordinator {
    /// Writes down what the evidence proves, and leaves in each case what the ledger then holds.
    ///
    /// A case whose proof could not be written, to the view or to the ledger, loses that proof.
    pub(super) async fn commit(&self, cases: &mut [Case]) -> Result<(), LedgerError> {
        let now = Timestamp::now();
        let committed = self.race(cases, now).await;
        if let Err(error) = &committed {
            let is_unwritten =
                |case: &&mut Case| case.dispatch.given(&case.evidence, now).is_some();
            for case in cases.iter_mut().filter(is_unwritten) {
                case.evidence = Evidence::Lacking(Deferral::Ledger(error.clone()));
            }
        }
        committed
    }

    async fn race(&self, cases: &mut [Case], now: Timestamp) -> Result<(), LedgerError> {
        let mut pending: Vec<&mut Case> = cases.iter_mut().collect();
        for _ in 0..MAX_RACES {
            // 1. We read a dispatch, and it is open.
            // 2. Another sweep settles it, and consumes its receipt.
            // 3. We ask its host, which has no record.
            // So even a dispatch on which there is no evidence is read again.
            let mut stored = self
                .reread(pending.iter().map(|case| case.dispatch.incarnation()).collect())
                .await?;
            let mut drafts = Vec::with_capacity(pending.len());
            for case in &mut pending {
                let stored = stored.remove(&case.dispatch.incarnation());
                drafts.push(self.draft(case, stored, now));
            }
            let drafts: Vec<_> = stream::iter(drafts).buffered(IN_FLIGHT).collect().await;
            let (mut racing, mut next) = (Vec::new(), Vec::new());
            for (case, draft) in pending.into_iter().zip(drafts) {
                if let Some(draft) = draft? {
                    racing.push(case);
                    next.push(draft);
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
        Err(never_takes())
    }

    /// What to write for that case. The view hears of a settlement first, whoever made it.
    async fn draft(
        &self,
        case: &mut Case,
        stored: Option<Dispatch>,
        now: Timestamp,
    ) -> Result<Option<Dispatch>, LedgerError> {
        let stored = stored.ok_or_else(|| vanished(&case.dispatch))?;
        let next = stored.given(&case.evidence, now);
        let latest = next.as_ref().unwrap_or(&stored);
        if let Some(view) = self.view.as_ref().filter(|_| latest.state().is_settled())
            && let Err(cause) = within(self.patience, view.settle(latest)).await
        {
            case.evidence = Evidence::Lacking(Deferral::View(cause.to_string()));
            return Ok(None);
        }
        case.dispatch = stored;
        Ok(next)
    }

    /// Applies `change` to what is stored of one dispatch. Gives the result, and whether it is ours.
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
        Err(never_takes())
    }

    async fn reread(
        &self,
        incarnations: Vec<Incarnation>,
    ) -> Result<HashMap<Incarnation, Dispatch>, LedgerError> {
        let stored = self.ledger.select(Selection::These(incarnations)).await?;
        Ok(stored.into_iter().map(|dispatch| (dispatch.incarnation(), dispatch)).collect())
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
    LedgerError::saying(LedgerFault::Damaged, format!("it has lost {}", dispatch.id()))
}

fn never_takes() -> LedgerError {
    LedgerError::saying(LedgerFault::Damaged, "it does not take a dispatch's next revision")
}

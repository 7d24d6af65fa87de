//! The sweep: proof, the view, the commit, and only then the consume.

use std::pin::pin;

use exeunt_detached::report;
use exeunt_exit_evidence::{Reason, Verdict};
use futures_util::future::join_all;
use futures_util::stream::TryStreamExt;
use parking_lot::Mutex;

use super::commit::Case;
use super::hosts::VerifiedHost;
use super::{BATCH, Coordinator};
use crate::proof::Evidence;
use crate::{Deferral, Dispatch, HostRef, LedgerError, Outcome, Selection, State, Swept, Tally};

/// A host during one pass, or why it is unusable. Once it or the ledger fails, its remaining
/// dispatches are deferred without a request.
pub(super) type HostAccess = Result<VerifiedHost, Deferral>;

impl Coordinator {
    /// Gives each open dispatch one outcome, and releases the receipts that the ledger has copied.
    ///
    /// Hosts are swept side by side, and `each` is told of an outcome as soon as it is known. The error
    /// is that the ledger could not be read. One that cannot be written defers instead.
    pub async fn sweep(&self, each: impl FnMut(Swept)) -> Result<Tally, LedgerError> {
        let shared = Mutex::new((each, Tally::default()));
        let notify = |was: State, swept: Swept| {
            let (each, tally) = &mut *shared.lock();
            let dispatch = &swept.dispatch;
            tally.unreleased += usize::from(dispatch.is_due() && dispatch.is_proved());
            if was.is_open() && dispatch.state() != State::Abandoned {
                *match swept.outcome {
                    Outcome::Adopted => &mut tally.adopted,
                    Outcome::Settled => &mut tally.settled,
                    Outcome::Deferred(_) => &mut tally.deferred,
                } += 1;
                each(swept);
            }
        };
        let hosts = self.ledger.due_hosts().await?;
        let sweeps = hosts.iter().map(|host| async {
            self.sweep_host(host, &mut self.locate(host).await, &notify).await
        });
        join_all(sweeps).await.into_iter().collect::<Result<(), _>>()?;
        Ok(shared.into_inner().1)
    }

    /// Sweeps one dispatch: to bind its view now, or to learn what became of it.
    ///
    /// `dispatch` may be out of date. If it has been settled since, by anyone, the view is told.
    pub async fn sweep_one(&self, dispatch: &Dispatch) -> Swept {
        let mut access = self.locate(dispatch.host()).await;
        self.sweep_batch(&mut access, vec![dispatch.clone()]).await.remove(0)
    }

    /// Sweeps one host. `notify` gets each dispatch that is due, with the state in which it was found.
    pub(super) async fn sweep_host(
        &self,
        host: &HostRef,
        access: &mut HostAccess,
        mut notify: impl FnMut(State, Swept),
    ) -> Result<(), LedgerError> {
        let due = |after| Selection::Due { host: host.clone(), after, limit: BATCH };
        let mut pages = pin!(self.pages(due));
        while let Some(batch) = pages.try_next().await? {
            let found: Vec<State> = batch.iter().map(Dispatch::state).collect();
            let swept = self.sweep_batch(access, batch).await;
            found.into_iter().zip(swept).for_each(|(was, swept)| notify(was, swept));
        }
        Ok(())
    }

    /// The results are in the order of the batch.
    pub(super) async fn sweep_batch(
        &self,
        access: &mut HostAccess,
        batch: Vec<Dispatch>,
    ) -> Vec<Swept> {
        let mut cases = gather(access, batch).await;
        if let Ok(verified) = access {
            self.adopt(verified, &mut cases).await;
        }
        if !matches!(access, Err(Deferral::Ledger(_)))
            && let Err(error) = self.commit(&mut cases).await
        {
            *access = Err(Deferral::Ledger(error));
        }
        if let Ok(verified) = access
            && let Err(why) = self.release(verified, &mut cases).await
        {
            *access = Err(why);
        }
        cases.into_iter().map(|case| Swept::new(case.dispatch, case.evidence)).collect()
    }

    /// Consumes the receipts of which the ledger holds a copy. What fails here stays due.
    async fn release(&self, verified: &VerifiedHost, cases: &mut [Case]) -> Result<(), Deferral> {
        let is_ready = |Case { dispatch, evidence }: &&mut Case| {
            let view_failed = matches!(evidence, Evidence::Missing(Deferral::View(_)));
            dispatch.is_due() && dispatch.receipt().is_some() && !view_failed
        };
        let copied: Vec<_> =
            cases.iter_mut().filter(is_ready).map(|case| &mut case.dispatch).collect();
        let batch: Vec<&Dispatch> = copied.iter().map(|dispatch| &**dispatch).collect();
        let gone = verified.ask(&batch, verified.route.consume_time(), |route, dispatch| {
            Box::pin(async move {
                // A consume returns false if another came first, but also if the record is unreadable.
                let is_gone = route.consume(dispatch.id()).await?
                    || matches!(
                        route.inspect(dispatch.id()).await?,
                        Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused)
                    );
                if is_gone && dispatch.discards_output {
                    route.discard(dispatch.id()).await?;
                }
                Ok(is_gone)
            })
        });
        let gone = gone.await?.into_iter().map(|gone| report(gone, "consume a receipt"));
        let gone = copied.into_iter().zip(gone).filter(|(_, gone)| *gone == Some(true));
        let (released, next): (Vec<_>, Vec<_>) = gone
            .filter_map(|(dispatch, _)| dispatch.released().map(|next| (dispatch, next)))
            .unzip();

        // This is the last change that a dispatch can have, so whoever wins a race writes the same.
        self.replace(&next).await.map_err(Deferral::Ledger)?;
        released.into_iter().zip(next).for_each(|(dispatch, next)| *dispatch = next);
        Ok(())
    }
}

/// Asks the host about each dispatch by its own id. A listing would prove nothing.
async fn gather(access: &mut HostAccess, batch: Vec<Dispatch>) -> Vec<Case> {
    let unproved: Vec<&Dispatch> = batch.iter().filter(|it| !it.is_proved()).collect();
    let answers = match access {
        Ok(verified) => verified.examine(&unproved).await,
        Err(why) => Err(why.clone()),
    };
    let answers = answers.unwrap_or_else(|why| {
        *access = Err(why.clone());
        vec![Evidence::Missing(why); unproved.len()]
    });
    let mut answers = answers.into_iter();
    let case = |dispatch: Dispatch| {
        let fresh = if dispatch.is_proved() { None } else { answers.next() };
        let held = || dispatch.receipt().cloned().map_or(Evidence::NeverStarted, Evidence::Ended);
        Case { evidence: fresh.unwrap_or_else(held), dispatch }
    };
    batch.into_iter().map(case).collect()
}

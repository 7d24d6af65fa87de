//! The sweep: proof, the view, the commit, and only then the consume.

use std::pin::pin;

use exeunt_detached::report;
use exeunt_exit_evidence::{Reason, Verdict};
use futures_util::future::join_all;
use futures_util::stream::TryStreamExt;
use parking_lot::Mutex;

use super::commit::Case;
use super::contact::Contact;
use super::{BATCH, Coordinator};
use crate::proof::Evidence;
use crate::{Deferral, Dispatch, HostRef, LedgerError, Outcome, Selection, State, Swept, Tally};

/// One host for the length of one pass. Once it or the ledger fails, the rest is deferred unasked.
pub(super) type Line = Result<Contact, Deferral>;

impl Coordinator {
    /// Gives each open dispatch one outcome, and releases the receipts that the ledger has copied.
    ///
    /// Hosts are swept side by side, and `each` hears of an outcome as soon as it is known. The error
    /// is that the ledger could not be read. One that cannot be written defers instead.
    pub async fn sweep(&self, each: impl FnMut(Swept)) -> Result<Tally, LedgerError> {
        let told = Mutex::new((each, Tally::default()));
        let tell = |was: State, swept: Swept| {
            let (each, tally) = &mut *told.lock();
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
        let sweeps = hosts
            .iter()
            .map(|host| async { self.sweep_host(host, &mut self.locate(host).await, &tell).await });
        join_all(sweeps).await.into_iter().collect::<Result<(), _>>()?;
        Ok(told.into_inner().1)
    }

    /// Sweeps one dispatch: to bind its view now, or to learn what became of it.
    ///
    /// `dispatch` may be out of date. If it has been settled since, by anyone, the view is told.
    pub async fn sweep_one(&self, dispatch: &Dispatch) -> Swept {
        let mut line = self.locate(dispatch.host()).await;
        self.sweep_batch(&mut line, vec![dispatch.clone()]).await.remove(0)
    }

    /// `tell` hears of every dispatch that is due, with the state in which it was found.
    pub(super) async fn sweep_host(
        &self,
        host: &HostRef,
        line: &mut Line,
        mut tell: impl FnMut(State, Swept),
    ) -> Result<(), LedgerError> {
        let due = |after| Selection::Due { host: host.clone(), after, limit: BATCH };
        let mut pages = pin!(self.pages(due));
        while let Some(batch) = pages.try_next().await? {
            let found: Vec<State> = batch.iter().map(Dispatch::state).collect();
            let swept = self.sweep_batch(line, batch).await;
            found.into_iter().zip(swept).for_each(|(was, swept)| tell(was, swept));
        }
        Ok(())
    }

    /// The results are in the order of the batch.
    pub(super) async fn sweep_batch(&self, line: &mut Line, batch: Vec<Dispatch>) -> Vec<Swept> {
        let mut cases = gather(line, batch).await;
        if let Ok(contact) = line {
            self.adopt(contact, &mut cases).await;
        }
        if !matches!(line, Err(Deferral::Ledger(_)))
            && let Err(error) = self.commit(&mut cases).await
        {
            *line = Err(Deferral::Ledger(error));
        }
        if let Ok(contact) = line
            && let Err(why) = self.release(contact, &mut cases).await
        {
            *line = Err(why);
        }
        cases.into_iter().map(|case| Swept::new(case.dispatch, case.evidence)).collect()
    }

    /// Consumes the receipts of which the ledger holds a copy. What fails here stays due.
    async fn release(&self, contact: &Contact, cases: &mut [Case]) -> Result<(), Deferral> {
        let is_ready = |Case { dispatch, evidence }: &&mut Case| {
            let view_failed = matches!(evidence, Evidence::Lacking(Deferral::View(_)));
            dispatch.is_due() && dispatch.receipt().is_some() && !view_failed
        };
        let copied: Vec<_> =
            cases.iter_mut().filter(is_ready).map(|case| &mut case.dispatch).collect();
        let batch: Vec<&Dispatch> = copied.iter().map(|dispatch| &**dispatch).collect();
        let gone = contact.ask(&batch, |route, dispatch| {
            Box::pin(async move {
                // A consume that finds nothing to do may have come second, or met an unreadable record.
                let is_gone = route.consume(dispatch.id()).await?
                    || matches!(
                        route.inspect(dispatch.id()).await?,
                        Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused)
                    );
                if is_gone && dispatch.discards_output() {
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
async fn gather(line: &mut Line, batch: Vec<Dispatch>) -> Vec<Case> {
    let unproved: Vec<&Dispatch> = batch.iter().filter(|it| !it.is_proved()).collect();
    let answers = match line {
        Ok(contact) => contact.examine(&unproved).await,
        Err(why) => Err(why.clone()),
    };
    let answers = answers.unwrap_or_else(|why| {
        *line = Err(why.clone());
        vec![Evidence::Lacking(why); unproved.len()]
    });
    let mut answers = answers.into_iter();
    let case = |dispatch: Dispatch| {
        let fresh = if dispatch.is_proved() { None } else { answers.next() };
        let held = || dispatch.receipt().cloned().map_or(Evidence::NeverStarted, Evidence::Ended);
        Case { evidence: fresh.unwrap_or_else(held), dispatch }
    };
    batch.into_iter().map(case).collect()
}

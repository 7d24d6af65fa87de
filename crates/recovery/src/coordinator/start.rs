//! Dispatching: the row first, then the worker.

use std::io;

use exeunt_detached::{Failure, report};
use exeunt_exit_evidence::Incarnation;

use super::Coordinator;
use super::commit::Case;
use super::hosts::{VerifiedHost, within};
use crate::proof::Evidence;
use crate::{Deferral, Dispatch, HostName, LedgerError, Order, Selection, State};

/// How often an order is tried when sweeps keep sealing it before it can start.
const MAX_ATTEMPTS: usize = 8;

/// What a host said to a start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launch {
    /// The worker started.
    Started,
    /// The host will not start that incarnation: it has already, or it is sealed or too old.
    Fenced,
}

/// A dispatch that was made.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatched {
    /// What the ledger holds of it. It may be over already.
    pub dispatch: Dispatch,
    /// Whether the key stood for an earlier order.
    pub retried: bool,
}

/// An order that is not known to have started a worker. Only after `Unknown` may one be running.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields mean")]
pub enum DispatchError {
    /// The order is past a limit.
    #[error("{0}")]
    Invalid(String),
    /// The key stands for a different request, which was dispatched as this.
    #[error("the key was already used for a different request, dispatched as {}", .0.id())]
    KeyConflict(Box<Dispatch>),
    /// The host did not give its identity.
    #[error("cannot dispatch to {host}: {why}")]
    NoHost { host: HostName, why: Deferral },
    /// The start failed, and the host has proved that it never ran.
    #[error("{} did not start", .dispatch.id())]
    NotStarted {
        dispatch: Box<Dispatch>,
        #[source]
        cause: Failure,
    },
    /// The worker may or may not have started. It is in the ledger, and a sweep will find out.
    #[error("cannot tell whether {} started", .dispatch.id())]
    Unknown {
        dispatch: Box<Dispatch>,
        #[source]
        cause: Failure,
    },
    /// The system gave no random bytes.
    #[error("cannot mint an incarnation")]
    Mint(#[source] io::Error),
    /// The order could not be written down.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

impl Coordinator {
    /// Commits a dispatch, and then has `start` start its worker.
    ///
    /// `start` must use the dispatch's id and host, and pin the receipt. Its error decides nothing:
    /// the host is then asked for proof. A sweep can seal a start that is still on its way, in which
    /// case `start` is called again, for a new dispatch.
    pub async fn dispatch<F>(
        &self,
        order: Order,
        start: impl Fn(&Dispatch) -> F,
    ) -> Result<Dispatched, DispatchError>
    where
        F: Future<Output = Result<Launch, Failure>>,
    {
        order.check().map_err(DispatchError::Invalid)?;
        let mut attempts = 1;
        loop {
            let (dispatch, retried) = self.insert_or_find(&order).await?;
            if dispatch.is_confirmed() || dispatch.is_proved() {
                return Ok(Dispatched { dispatch, retried });
            }
            // A retry sends the same id as the first order. A host starts an id at most once.
            let launch = match !retried || self.may_resume(&order, &dispatch).await {
                true => {
                    within(self.timeout.saturating_add(order.start_wait), start(&dispatch)).await
                }
                false => Ok(Launch::Fenced),
            };
            let evidence = match launch {
                Ok(Launch::Started) => Evidence::Started,
                Ok(Launch::Fenced) | Err(_) => self.seal(&dispatch).await,
            };
            let mut case = [Case { dispatch, evidence: evidence.clone() }];
            // The next sweep finds the same evidence, so this failure must not hide a running worker.
            report(self.commit(&mut case).await, "note a start in the ledger");
            let [Case { dispatch, .. }] = case;

            let was_sealed = matches!(launch, Ok(Launch::Fenced));
            let cause = || launch.err().unwrap_or_else(|| Failure::new("its host refused its id"));
            match evidence {
                Evidence::NeverStarted => {
                    let is_wanted = dispatch.state() == State::NotStarted
                        && dispatch.stop_ordered_at().is_none();
                    if !(was_sealed && is_wanted && attempts < MAX_ATTEMPTS) {
                        let dispatch = Box::new(dispatch);
                        return Err(DispatchError::NotStarted { dispatch, cause: cause() });
                    }
                }
                Evidence::Missing(why)
                    if !dispatch.is_confirmed() && dispatch.receipt().is_none() =>
                {
                    let cause = Failure::new(format!("{}; {why}", cause()));
                    return Err(DispatchError::Unknown { dispatch: Box::new(dispatch), cause });
                }
                Evidence::Started | Evidence::Ended(_) | Evidence::Missing(_) => {
                    return Ok(Dispatched { dispatch, retried });
                }
            }
            attempts += 1;
        }
    }

    /// The dispatch that a key stands for.
    pub async fn holding(&self, key: &str) -> Result<Option<Dispatch>, LedgerError> {
        Ok(self.ledger.select(Selection::Holding(key.to_owned())).await?.pop())
    }

    /// Inserts the order's dispatch, or finds the one that has its key. The flag is true if it was
    /// found.
    async fn insert_or_find(&self, order: &Order) -> Result<(Dispatch, bool), DispatchError> {
        for _ in 0..MAX_ATTEMPTS {
            if let Some(key) = &order.key
                && let Some(earlier) = self.holding(&key.text).await?
            {
                return match order.retries(&earlier) {
                    true => Ok((earlier, true)),
                    false => Err(DispatchError::KeyConflict(Box::new(earlier))),
                };
            }
            let no_host = |why| DispatchError::NoHost { host: order.host.clone(), why };
            let identity = self.identify(&order.host, None).await.map_err(no_host)?.identity;
            let incarnation = Incarnation::mint().map_err(DispatchError::Mint)?;
            let dispatch = Dispatch::new(order.clone(), identity, incarnation);
            if self.ledger.insert(&dispatch).await? {
                return Ok((dispatch, false));
            }
        }
        Err(DispatchError::Invalid("other orders with the same key keep failing".to_owned()))
    }

    /// Whether an earlier order's start is still wanted, and would go to the host that it names.
    async fn may_resume(&self, order: &Order, earlier: &Dispatch) -> bool {
        let is_its_host = |found: VerifiedHost| found.identity == earlier.host().identity;
        earlier.state() == State::Starting
            && earlier.host().name == order.host
            && self
                .identify(&order.host, Some(&earlier.host().identity))
                .await
                .is_ok_and(is_its_host)
    }

    async fn seal(&self, dispatch: &Dispatch) -> Evidence {
        let sealed = async { self.locate(dispatch.host()).await?.examine(&[dispatch]).await };
        sealed.await.map_or_else(Evidence::Missing, |mut one| one.remove(0))
    }
}

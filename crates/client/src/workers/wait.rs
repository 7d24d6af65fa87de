//! Waiting for workers to end, or to show text, fall quiet or report a status.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use exeunt_exit_evidence::{Reason, Verdict};
use exeunt_host::{Awaited, Condition, HostError, Match, Missing};
use exeunt_recovery::State as DispatchState;
use exeunt_screen::{ProgramStatus, State};
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::hosts::unless_local;
use crate::ledger::id_of;
use crate::resolve::Located;
use crate::{Client, Error, ErrorCode, Result, Target, WorkerReport};

/// How long past a timeout another machine may take to say how its worker stands.
const LAST_STATUS_TIMEOUT: Duration = Duration::from_secs(5);
/// A wait for text that has passed a gap warns of that once it has gone on for this long.
const GAP_WARNING_AFTER: Duration = Duration::from_secs(2);

/// What to wait for, and for how long. The default is the exit, for ever.
#[derive(Debug, Clone, Default)]
pub struct WaitOptions {
    /// What ends the wait.
    pub until: Until,
    /// Counts only what the worker writes past this offset.
    pub after: Option<u64>,
    /// Gives up after this long. The worker goes on.
    pub timeout: Option<Duration>,
}

/// What ends a wait.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Until {
    /// The worker's exit.
    #[default]
    Exit,
    /// Text that matches this pattern, as a person would read it.
    Text(String),
    /// No output for this long.
    Idle(Duration),
    /// One of these states, reported or inferred.
    Status(Vec<State>),
}

/// How the wait for one worker came out.
#[derive(Debug, Clone, JsonSchema)]
#[schemars(with = "Json")]
#[non_exhaustive]
pub struct Waited {
    /// The worker, at the end of the wait.
    pub worker: WorkerReport,
    /// Why the wait ended.
    pub outcome: WaitOutcome,
    is_for_exit: bool,
}

/// Why a wait ended.
#[derive(Debug, Clone)]
pub enum WaitOutcome {
    /// The condition held.
    Matched(Match),
    /// The worker has exited.
    Ended,
    /// The worker is unverifiable.
    Unverifiable,
    /// The time ran out.
    TimedOut,
    /// Nothing matched, but the missing output that this error names could have.
    Gap(Error),
}

impl WaitOptions {
    /// Says what is wrong with them, before anything is done that they are to follow.
    pub fn check(&self) -> Result<()> {
        self.condition().map(drop)
    }

    fn condition(&self) -> Result<Option<Condition>> {
        let condition = match &self.until {
            Until::Exit => return Ok(None),
            Until::Text(text) => {
                Condition::text(text).map_err(|why| Error::usage(why.to_string()))?
            }
            Until::Idle(quiet) => Condition::idle(*quiet),
            Until::Status(states) => Condition::status(states.iter().copied()),
        };
        Ok(Some(match self.after {
            Some(offset) => condition.after(offset),
            None => condition,
        }))
    }

    fn ended(&self, worker: WorkerReport) -> Waited {
        let has_exited = worker.exit().is_some();
        self.with(worker, if has_exited { WaitOutcome::Ended } else { WaitOutcome::Unverifiable })
    }

    fn with(&self, worker: WorkerReport, outcome: WaitOutcome) -> Waited {
        Waited { worker, outcome, is_for_exit: self.until == Until::Exit }
    }
}

impl Client {
    /// Waits for one worker. The exit of a settled dispatch comes from the ledger.
    pub async fn wait(&self, target: &Target, options: &WaitOptions) -> Result<Waited> {
        // A host that is out of reach would be waited for, though the answer is here.
        if target.on.is_some()
            && target.incarnation.is_some()
            && let Some(settled) = self.exit_in_ledger(target, options).await
        {
            return settled;
        }
        let waited = self.wait_on_host(target, options).await?;
        if let WaitOutcome::Unverifiable = waited.outcome
            && let Some(settled) = self.exit_in_ledger(&waited.worker.target, options).await
        {
            return settled;
        }
        Ok(waited)
    }

    /// Waits for all of them at once, and gives each result as it comes, with its target's index.
    pub fn wait_all(
        &self,
        targets: &[Target],
        options: &WaitOptions,
    ) -> impl Stream<Item = (usize, Result<Waited>)> + Send + Unpin {
        let wait = move |(index, target)| async move { (index, self.wait(target, options).await) };
        FuturesUnordered::from_iter(targets.iter().enumerate().map(wait))
    }

    /// Gives the result of the first that ends or matches, or else the results of all.
    pub async fn wait_any(
        &self,
        targets: &[Target],
        options: &WaitOptions,
    ) -> Vec<(usize, Result<Waited>)> {
        let (mut waits, mut others) = (self.wait_all(targets, options), Vec::new());
        while let Some((index, waited)) = waits.next().await {
            match waited.as_ref().map(|waited| (&waited.outcome, waited.is_for_exit)) {
                Ok((WaitOutcome::Matched(_), _) | (WaitOutcome::Ended, true)) => {
                    return vec![(index, waited)];
                }
                Ok(_) | Err(_) => others.push((index, waited)),
            }
        }
        others
    }

    /// `None` where the ledger knows no better than the host.
    async fn exit_in_ledger(
        &self,
        target: &Target,
        options: &WaitOptions,
    ) -> Option<Result<Waited>> {
        if options.until != Until::Exit {
            return None;
        }
        let dispatch = self.recall(target).await?;
        let id = id_of(&dispatch);
        if dispatch.state() == DispatchState::NotStarted {
            let never = Error::new(ErrorCode::NotStarted, format!("{id} never started"));
            return Some(Err(never.about(id)));
        }
        let receipt = dispatch.receipt()?;
        let mut worker = WorkerReport::bare(id, Verdict::Exited(receipt.clone()));
        // Whether they still run, only the host could have told.
        worker.survivors_unlisted = !receipt.survivors().is_empty();
        Some(Ok(options.ended(worker)))
    }

    async fn wait_on_host(&self, target: &Target, options: &WaitOptions) -> Result<Waited> {
        let timeout = options.timeout.unwrap_or(Duration::MAX);
        let (expiry, mut asked_about) = (tokio::time::sleep(timeout), target.clone());
        let wait = async {
            let worker = match self.locate(target).await {
                Ok(worker) => worker,
                Err(error) => {
                    return Ok(options.ended(WorkerReport::unverifiable(target.clone(), error)?));
                }
            };
            asked_about = worker.target.clone();
            let gap = OnceLock::new();
            tokio::select! {
                biased;
                waited = self.until_over(&worker, options, &gap) => waited,
                () = expiry => self.at_timeout(&worker, options, &gap).await,
            }
        };
        let limit = match unless_local(target.on.as_ref()) {
            Some(_) => timeout.saturating_add(LAST_STATUS_TIMEOUT),
            None => Duration::MAX,
        };
        tokio::time::timeout(limit, wait).await.unwrap_or_else(|_| {
            let silent = Verdict::Unverifiable(Reason::HostUnreachable);
            Ok(options.with(WorkerReport::bare(asked_about, silent), WaitOutcome::TimedOut))
        })
    }

    /// Sets `gap` once a wait for text has passed one, since a timeout is then no answer either.
    async fn until_over(
        &self,
        worker: &Located,
        options: &WaitOptions,
        gap: &OnceLock<Range<u64>>,
    ) -> Result<Waited> {
        let Some(condition) = options.condition()? else {
            return Ok(options.ended(worker.report(worker.host.wait(&worker.id).await)?));
        };
        let is_text = matches!(options.until, Until::Text(_));
        let wait = |condition| worker.host.wait_for(&worker.id, condition);
        let first = if is_text { condition.clone().stop_at_gap() } else { condition.clone() };
        let awaited = match wait(first).await {
            // Later output can still match.
            Err(HostError::LogGap { range, .. }) if is_text => {
                let (range, mut rest) = (gap.get_or_init(|| range), wait(condition));
                match tokio::time::timeout(GAP_WARNING_AFTER, &mut rest).await {
                    Ok(awaited) => awaited,
                    Err(_) => {
                        let (id, missing) = (&worker.target, Missing(range));
                        self.warn(format_args!("{id}: {missing}; waiting for a later match"));
                        rest.await
                    }
                }
            }
            // The relay is of a build that does not report gaps.
            Err(HostError::Unsupported(_)) => wait(condition).await,
            awaited => awaited,
        };
        let outcome = match awaited {
            Ok(Awaited::Matched(found)) => WaitOutcome::Matched(found),
            Err(gap @ HostError::LogGap { .. }) => WaitOutcome::Gap(worker.target.error(gap)),
            Ok(Awaited::Ended(ended)) => return Ok(options.ended(worker.report(Ok(*ended))?)),
            Err(error) => return Ok(options.ended(worker.report(Err(error))?)),
        };
        Ok(options.with(worker.status().await?, outcome))
    }

    /// For a worker that has already ended the answer is on disk, however short the time was.
    async fn at_timeout(
        &self,
        worker: &Located,
        options: &WaitOptions,
        gap: &OnceLock<Range<u64>>,
    ) -> Result<Waited> {
        match (worker.status().await?, gap.get().cloned()) {
            (now, _) if now.exit().is_some() => self.until_over(worker, options, gap).await,
            (now, Some(range)) => {
                self.warn(format_args!("timed out waiting for {}", now.target));
                let gap = worker.target.error(HostError::LogGap { id: worker.id.clone(), range });
                Ok(options.with(now, WaitOutcome::Gap(gap)))
            }
            (now, None) => Ok(options.with(now, WaitOutcome::TimedOut)),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Json<'a> {
    #[serde(flatten)]
    worker: &'a WorkerReport,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    found: Option<Found<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<Range<u64>>,
}

#[derive(Serialize, JsonSchema)]
struct Found<'a> {
    offset: u64,
    text: Option<&'a str>,
    status: Option<&'a ProgramStatus>,
}

impl Serialize for Waited {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (outcome, found, gap) = match &self.outcome {
            WaitOutcome::Matched(Match { offset, text, status, .. }) => {
                let (text, status) = (text.as_deref(), status.as_ref());
                ("matched", Some(Found { offset: *offset, text, status }), None)
            }
            WaitOutcome::Ended => ("ended", None, None),
            WaitOutcome::Unverifiable => ("unverifiable", None, None),
            WaitOutcome::TimedOut => ("timed_out", None, None),
            WaitOutcome::Gap(error) => ("unverifiable", None, error.gap()),
        };
        let outcome = Some(outcome).filter(|_| !self.is_for_exit);
        Json { worker: &self.worker, outcome, found, gap }.serialize(to)
    }
}

//! `exeunt wait`

use std::cell::OnceCell;
use std::ops::Range;
use std::time::Duration;

use clap::{ArgGroup, Args};
use exeunt_detached::{escaped, ignore};
use exeunt_exit_evidence::{Name, Reason};
use exeunt_host::{Awaited, Condition, HostError, Match, Missing};
use exeunt_screen::{ProgramStatus, State};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::Serialize;

use super::duration;
use crate::app::{App, Located};
use crate::fault::Fault;
use crate::os;
use crate::report::Report;
use crate::status::{Convention, Status};
use crate::target::Target;

/// How long past a timeout another machine may take to say how its worker stands.
const LAST_LOOK: Duration = Duration::from_secs(5);
/// A wait for text that has passed a gap says so once it has gone on for this long.
const GAP_NOTICE: Duration = Duration::from_secs(2);

/// Wait for workers to end, or to show text, fall quiet or report a status
///
/// For an exit, this exits as the worker did (128 + N for a signal), or with 125 if that is not
/// known. For the rest it exits with 0 on a match, and 1 if the worker ended without one. A timeout
/// is 124. Either becomes 3 if output that could have matched is missing from the log. Of several
/// workers, the first in the arguments whose status is not 0 decides.
#[derive(Debug, Args)]
#[command(group = ArgGroup::new("condition"), after_help = "\
Examples:
  exeunt wait build test --timeout 1h
  exeunt wait repl --text '^>>> $' --after \"$(exeunt send repl 'print(6 * 7)' --submit)\"
  exeunt wait agent --status blocked,done")]
pub(crate) struct Wait {
    #[arg(value_name = "WORKER", required = true)]
    workers: Vec<Target>,
    /// The host that they are on
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
    /// Return with the first that ends, or matches
    #[arg(long)]
    any: bool,
    /// Give up after that long. The workers go on
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Wait for text, as a person would read it. ^ and $ match at each line
    #[arg(long, value_name = "REGEX", group = "condition", allow_hyphen_values = true, value_parser = Condition::text)]
    text: Option<Condition>,
    /// Wait until it has written nothing for that long
    #[arg(long, value_name = "DURATION", group = "condition", value_parser = duration)]
    idle: Option<Duration>,
    /// Wait until its status, reported or inferred, is idle, working, blocked, done or error
    #[arg(long, value_name = "STATE", group = "condition", value_delimiter = ',')]
    status: Vec<State>,
    /// Count only what it writes past that offset, such as `send` prints
    #[arg(long, value_name = "OFFSET", requires = "condition")]
    after: Option<u64>,
}

/// How the wait for one worker came out.
enum Outcome {
    Matched(Report, Match),
    /// It has exited or is unverifiable.
    Over(Report),
    TimedOut(Report),
    /// Nothing matched, but the output that this fault names could have.
    Gap(Report, Fault),
    Failed(Fault),
}

/// From `wait`: a worker, and with a condition what came of it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct WaitLine<'a> {
    #[serde(flatten)]
    worker: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    found: Option<Found<'a>>,
    /// The first range of missing output that could have matched.
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<Range<u64>>,
}

#[derive(Serialize, JsonSchema)]
struct Found<'a> {
    offset: u64,
    text: Option<&'a str>,
    status: Option<&'a ProgramStatus>,
}

impl Wait {
    pub(super) fn convention(&self) -> Convention {
        if self.condition().is_some() { Convention::MATCH } else { Convention::SHELL }
    }

    fn condition(&self) -> Option<Condition> {
        let status =
            (!self.status.is_empty()).then(|| Condition::status(self.status.iter().copied()));
        let condition = self.text.clone().or(self.idle.map(Condition::idle)).or(status)?;
        Some(self.after.into_iter().fold(condition, Condition::after))
    }

    pub(super) async fn run(mut self, app: &App) -> Result<Status, Fault> {
        let placed = self.workers.drain(..).map(|target| target.on(self.on.as_ref()));
        self.workers = placed.collect::<Result<_, _>>().map_err(Fault::usage)?;
        ignore(os::allow_more_descriptors(2 * self.workers.len() as u64), "most waits need few");
        let waits = self
            .workers
            .iter()
            .enumerate()
            .map(async |(at, target)| (at, self.one(app, target).await));
        let mut waits: FuturesUnordered<_> = waits.collect();
        let mut statuses = vec![Status::DONE; self.workers.len()];
        let (mut losers, mut timed_out) = (Vec::new(), false);
        while let Some((at, outcome)) = waits.next().await {
            timed_out |= matches!(outcome, Outcome::TimedOut(_));
            match (self.any, self.wins(&outcome)) {
                (true, true) => return self.announce(app, &outcome),
                (true, false) => losers.push((at, outcome)),
                (false, _) => statuses[at] = self.announce(app, &outcome)?,
            }
        }
        for (at, outcome) in losers {
            statuses[at] = self.announce(app, &outcome)?;
        }
        let first_bad = statuses.into_iter().find(|&status| status != Status::DONE);
        Ok(if timed_out { Status::TIMED_OUT } else { first_bad.unwrap_or(Status::DONE) })
    }

    fn wins(&self, outcome: &Outcome) -> bool {
        match outcome {
            Outcome::Matched(..) => true,
            Outcome::Over(report) => self.condition().is_none() && report.has_exited(),
            Outcome::TimedOut(_) | Outcome::Gap(..) | Outcome::Failed(_) => false,
        }
    }

    /// A settled dispatch's receipt has moved from its host to the ledger.
    async fn one(&self, app: &App, target: &Target) -> Outcome {
        let recall = async |target: &Target| match self.condition() {
            Some(_) => None,
            None => Some(
                app.settled.answer(app, target).await?.map_or_else(Outcome::Failed, Outcome::Over),
            ),
        };
        // A host that is out of reach would be waited for, though the answer is here.
        if target.on.is_some()
            && target.incarnation.is_some()
            && let Some(outcome) = recall(target).await
        {
            return outcome;
        }
        match self.ask_host(app, target).await {
            Outcome::Over(report) if !report.has_exited() => {
                recall(&report.target).await.unwrap_or(Outcome::Over(report))
            }
            outcome => outcome,
        }
    }

    async fn ask_host(&self, app: &App, target: &Target) -> Outcome {
        let timeout = self.timeout.unwrap_or(Duration::MAX);
        let is_remote = app.hosts.find(target.on.as_ref()).is_some_and(|route| route.on.is_some());
        let last_look = if is_remote { timeout.saturating_add(LAST_LOOK) } else { Duration::MAX };
        let (limit, mut asked_about) = (tokio::time::sleep(timeout), target.clone());
        let ask = async {
            let worker = match app.locate(target).await {
                Ok(worker) => worker,
                Err(fault) => {
                    return Report::unverifiable(target.clone(), fault).map(Outcome::Over);
                }
            };
            asked_about = worker.full().into();
            let gap = OnceCell::new();
            tokio::select! {
                biased;
                outcome = self.until_over(app, &worker, &gap) => outcome,
                () = limit => self.at_timeout(app, &worker, &gap).await,
            }
        };
        let outcome = tokio::time::timeout(last_look, ask).await.unwrap_or_else(|_| {
            let silence = Fault::unknown(&asked_about, Reason::HostUnreachable);
            Report::unverifiable(asked_about, silence).map(Outcome::TimedOut)
        });
        outcome.unwrap_or_else(Outcome::Failed)
    }

    /// Sets `gap` once a wait for text has passed one, since a timeout is then no answer either.
    async fn until_over(
        &self,
        app: &App,
        worker: &Located,
        gap: &OnceCell<Range<u64>>,
    ) -> Result<Outcome, Fault> {
        let Some(condition) = self.condition() else {
            return worker.report(async |host, id| host.wait(id).await).await.map(Outcome::Over);
        };
        let wait = |condition| worker.route.host.wait_for(&worker.id, condition);
        let first = match self.text {
            Some(_) => wait(condition.clone().stop_at_gap()).await,
            None => wait(condition.clone()).await,
        };
        let awaited = match first {
            // Later output can still match.
            Err(HostError::LogGap { range, .. }) if self.text.is_some() => {
                let (range, mut rest) = (gap.get_or_init(|| range), wait(condition));
                match tokio::time::timeout(GAP_NOTICE, &mut rest).await {
                    Ok(awaited) => awaited,
                    Err(_) => {
                        let (id, missing) = (worker.full(), Missing(range));
                        app.out.note(format_args!("{id}: {missing}; waiting for a later match"));
                        rest.await
                    }
                }
            }
            // The relay is of a build that does not report gaps.
            Err(HostError::Unsupported(_)) => wait(condition).await,
            awaited => awaited,
        };
        match awaited.map_err(|error| worker.fault(error)) {
            Ok(Awaited::Matched(found)) => Ok(Outcome::Matched(status(worker).await?, found)),
            Ok(Awaited::Ended(ended)) => {
                Ok(Outcome::Over(Report::new(worker.route.on.as_ref(), *ended)))
            }
            Err(fault) if fault.gap().is_some() => Ok(Outcome::Gap(status(worker).await?, fault)),
            Err(fault) => Report::unverifiable(worker.full().into(), fault).map(Outcome::Over),
        }
    }

    /// For a worker that has already ended the answer is on disk, however short the time was.
    async fn at_timeout(
        &self,
        app: &App,
        worker: &Located,
        gap: &OnceCell<Range<u64>>,
    ) -> Result<Outcome, Fault> {
        match (status(worker).await?, gap.get().cloned()) {
            (now, _) if now.has_exited() => self.until_over(app, worker, gap).await,
            (now, Some(range)) => {
                app.out.note(format_args!("timed out waiting for {}", now.target));
                let fault = worker.fault(HostError::LogGap { id: worker.id.clone(), range });
                Ok(Outcome::Gap(now, fault))
            }
            (now, None) => Ok(Outcome::TimedOut(now)),
        }
    }

    fn announce(&self, app: &App, outcome: &Outcome) -> Result<Status, Fault> {
        let (out, is_condition) = (&app.out, self.condition().is_some());
        let mut gap = None;
        let (worker, word, status) = match outcome {
            Outcome::Failed(fault) => return Ok(out.fault(fault, self.convention())),
            Outcome::Matched(worker, found) => {
                let Match { offset, text, status, .. } = found;
                let found =
                    Found { offset: *offset, text: text.as_deref(), status: status.as_ref() };
                let line =
                    WaitLine { worker, outcome: Some("matched"), found: Some(found), gap: None };
                let what = text.clone().or(status.as_ref().map(ToString::to_string));
                let what =
                    what.map_or("idle".to_owned(), |what| format!("matched {}", escaped(&what)));
                return out
                    .say(&line, || format!("{}: {what}", worker.target))
                    .map(|()| Status::DONE);
            }
            Outcome::TimedOut(worker) => {
                out.note(format_args!("timed out waiting for {}", worker.target));
                (worker, "timed_out", Status::TIMED_OUT)
            }
            Outcome::Gap(worker, fault) => {
                out.note(fault.message());
                gap = fault.gap();
                (worker, "unverifiable", Status::UNSURE)
            }
            Outcome::Over(worker) if !is_condition => (worker, "ended", worker.pass_on(out)),
            Outcome::Over(worker) if worker.has_exited() => {
                out.note(format_args!("{} ended without a match", worker.target));
                (worker, "ended", Status::FAILED)
            }
            Outcome::Over(worker) => {
                out.note(worker.sentence());
                (worker, "unverifiable", Status::UNSURE)
            }
        };
        let line = WaitLine { worker, outcome: is_condition.then_some(word), found: None, gap };
        if out.is_json() { out.json(&line) } else { worker.print(out) }.map(|()| status)
    }
}

async fn status(worker: &Located) -> Result<Report, Fault> {
    worker.report(async |host, id| host.status(id).await).await
}

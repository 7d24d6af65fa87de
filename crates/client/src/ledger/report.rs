//! Dispatches, as words and as JSON. Fields of the JSON are only ever added.

use std::borrow::Cow;
use std::collections::BTreeMap;

use derive_more::Display;
use exeunt_detached::{Failure, escaped};
use exeunt_exit_evidence::{Incarnation, Name, ProcessId, Reason, Receipt, Timestamp, Verdict};
use exeunt_recovery::{Abandonment, Deferral, Dispatch, Look, Outcome, Remedy, State};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{id_of, id_on};
use crate::{Exit, LOCAL, Target};

/// What the ledger holds of one dispatch. From `ledger ls`.
#[derive(Debug, Clone, JsonSchema)]
#[schemars(with = "Json", inline)]
pub struct DispatchReport(pub Dispatch);

/// From `dispatch`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Dispatched {
    /// The dispatch. It may be over already.
    #[serde(flatten)]
    pub dispatch: DispatchReport,
    /// Whether the key stood for an earlier dispatch.
    pub retried: bool,
}

/// From `recover` and `ledger stop`.
#[derive(Debug, Clone, Serialize, JsonSchema, Display)]
#[display("{}: {outcome}: {}", dispatch.id(), self.detail())]
#[non_exhaustive]
pub struct Swept {
    /// The dispatch, as the sweep left it.
    #[serde(flatten)]
    pub dispatch: DispatchReport,
    /// What the sweep did.
    pub outcome: SweepOutcome,
    #[serde(flatten)]
    why: Why,
}

/// What a sweep did with a dispatch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum SweepOutcome {
    /// Its worker lives.
    Adopted,
    /// It is proved to have ended, or never to have started.
    Settled,
    /// There is no proof.
    Deferred,
}

/// What came of [stopping a dispatch](crate::Client::stop_dispatch).
#[derive(Debug)]
#[non_exhaustive]
pub struct DispatchStopped {
    /// The sweep after the stop.
    pub swept: Swept,
    /// The stop's own failure. The worker may have ended even so, and left something running.
    pub failure: Option<Failure>,
}

/// From `ledger abandon`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Abandoned {
    /// The dispatch.
    #[serde(flatten)]
    pub dispatch: DispatchReport,
    /// Whether it was abandoned before.
    pub already: bool,
}

/// From `ledger show`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Examined {
    /// What the ledger holds.
    #[serde(flatten)]
    pub dispatch: DispatchReport,
    /// What its host says now.
    pub observed: Observed,
    /// Whether a sweep would defer it.
    pub deferred: bool,
    #[serde(flatten)]
    why: Why,
    /// The command that would move it on.
    pub next: Option<String>,
    /// When or why to run that.
    #[serde(skip)]
    pub next_remark: Option<String>,
}

/// What a dispatch's host says of it. It displays as words.
#[derive(Debug, Clone, Serialize, JsonSchema, Display)]
#[display("{words}")]
pub struct Observed {
    verdict: &'static str,
    exit: Option<Exit>,
    #[serde(flatten)]
    why: Why,
    #[serde(skip)]
    words: String,
}

/// Why a dispatch is deferred, for programs and for people.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
struct Why {
    reason: Option<Cow<'static, str>>,
    detail: Option<String>,
}

impl From<&Deferral> for Why {
    fn from(why: &Deferral) -> Self {
        Self { reason: Some(why.code()), detail: Some(why.to_string()) }
    }
}

impl DispatchReport {
    /// Its worker.
    pub fn id(&self) -> Target {
        id_of(&self.0)
    }

    /// Its state and its exit, in words.
    pub fn state(&self) -> String {
        let state = match (self.0.state(), self.0.ending().map(Exit::from)) {
            (State::Exited, Some(exit)) => exit.to_string(),
            (state, Some(exit)) => format!("{state}, {exit}"),
            (State::NotStarted, None) => "not started".to_owned(),
            (state, None) => state.to_string(),
        };
        match self.0.receipt().and_then(Receipt::cause) {
            Some(cause) => format!("{state} ({})", escaped(cause)),
            None => state,
        }
    }
}

impl Swept {
    /// Why it is deferred, or else its state, in words.
    pub fn detail(&self) -> String {
        self.why.detail.clone().unwrap_or_else(|| self.dispatch.state())
    }
}

impl From<exeunt_recovery::Swept> for Swept {
    fn from(exeunt_recovery::Swept { dispatch, outcome, .. }: exeunt_recovery::Swept) -> Self {
        let (outcome, why) = match &outcome {
            Outcome::Adopted => (SweepOutcome::Adopted, Why::default()),
            Outcome::Settled => (SweepOutcome::Settled, Why::default()),
            Outcome::Deferred(why) => (SweepOutcome::Deferred, why.into()),
        };
        Self { dispatch: DispatchReport(dispatch), outcome, why }
    }
}

impl From<Look> for Examined {
    fn from(look: Look) -> Self {
        let id = id_of(&look.dispatch);
        let (recover, abandon) =
            ("exeunt recover".to_owned(), format!("exeunt ledger abandon {id}"));
        let deferral = look.deferral();
        let (next, next_remark) = match (look.remedy(), &deferral) {
            (Remedy::Wait, _) => {
                let id = look.via.as_ref().map(|host| id_on(host, look.dispatch.id()));
                (id.map(|id| format!("exeunt wait {id}")), None)
            }
            (Remedy::Sweep, _) => (Some(recover), None),
            (Remedy::Stop, _) => {
                (Some(format!("exeunt ledger stop {id}")), Some("the stop has not taken".into()))
            }
            (Remedy::Abandon, _) => (Some(abandon), Some("its host has lost the evidence".into())),
            (Remedy::Retry, Some(Deferral::NoRoute | Deferral::HostChanged(_))) => (
                Some(recover),
                Some(format!("once `exeunt host add` has named its host; or else {abandon}")),
            ),
            (Remedy::Retry, _) => {
                (Some(recover), Some(format!("once its host can answer; or else {abandon}")))
            }
            _ => (None, None),
        };
        Self {
            observed: Observed::of(&look),
            dispatch: DispatchReport(look.dispatch),
            deferred: deferral.is_some(),
            why: deferral.as_ref().map(Why::from).unwrap_or_default(),
            next,
            next_remark,
        }
    }
}

impl Observed {
    fn of(look: &Look) -> Self {
        let known = |verdict, exit, words| Self { verdict, exit, why: Why::default(), words };
        let unverifiable =
            |why: &Deferral, words| Self { why: why.into(), ..known("unverifiable", None, words) };
        match &look.observed {
            Ok(Verdict::Live { orphaned: false }) => known("live", None, "live".into()),
            Ok(Verdict::Live { orphaned: true }) => known("live", None, "live (orphaned)".into()),
            Ok(Verdict::Exited(receipt)) => {
                let exit = Exit::from(receipt.exit().ending());
                known("exited", Some(exit.clone()), exit.to_string())
            }
            Ok(Verdict::Unverifiable(reason)) => {
                let words = match reason {
                    Reason::NoRecord | Reason::NameReused if look.dispatch.receipt().is_some() => {
                        "no record, since its receipt has moved to the ledger".to_owned()
                    }
                    _ => format!("unverifiable: {reason}"),
                };
                unverifiable(&Deferral::Unverifiable(*reason), words)
            }
            Err(silence) => unverifiable(silence, format!("unverifiable: {silence}")),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Json<'a> {
    id: String,
    state: State,
    exit: Option<Exit>,
    host: &'a str,
    host_identity: &'a str,
    name: &'a Name,
    incarnation: Incarnation,
    key: Option<&'a str>,
    labels: &'a BTreeMap<String, String>,
    cwd: Option<&'a str>,
    survivors: &'a [ProcessId],
    /// Whether its host may still hold its receipt.
    pinned: bool,
    dispatched_at: Timestamp,
    stop_ordered_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    /// Whether `ended_at` is only when the exit was noticed. It may have come long before.
    end_noticed: bool,
    settled_at: Option<Timestamp>,
    abandoned: Option<&'a Abandonment>,
    /// What ended it from outside, in its cluster's words: an eviction, or `OOMKilled`.
    ended_by: Option<&'a str>,
}

impl Serialize for DispatchReport {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (dispatch, host) = (&self.0, self.0.host().name.as_str());
        let json = Json {
            id: match host {
                LOCAL => dispatch.id().to_string(),
                host => format!("{}/{}", escaped(host), dispatch.id()),
            },
            state: dispatch.state(),
            exit: dispatch.ending().map(Exit::from),
            ended_by: dispatch.receipt().and_then(Receipt::cause),
            host,
            host_identity: dispatch.host().identity.as_str(),
            name: dispatch.id().name(),
            incarnation: dispatch.id().incarnation(),
            key: dispatch.key(),
            labels: dispatch.labels(),
            cwd: dispatch.directory(),
            survivors: dispatch.receipt().map_or(&[], Receipt::survivors),
            pinned: dispatch.is_due(),
            dispatched_at: dispatch.dispatched_at(),
            stop_ordered_at: dispatch.stop_ordered_at(),
            ended_at: dispatch.receipt().map(Receipt::seen_at),
            end_noticed: dispatch.receipt().is_some_and(Receipt::was_noticed),
            settled_at: dispatch.settled_at(),
            abandoned: dispatch.abandonment(),
        };
        json.serialize(to)
    }
}

//! A dispatch, as the command shows it. Scripts are written against the JSON, so fields are only added.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use exeunt_detached::escaped;
use exeunt_exit_evidence::{Incarnation, Name, ProcessId, Receipt, Timestamp};
use exeunt_recovery::{Abandonment, Deferral, Dispatch, HostName, Outcome, State, Swept};
use schemars::JsonSchema;
use serde::Serialize;

use crate::fault::Fault;
use crate::hosts::LOCAL;
use crate::out::Out;
use crate::report::{Exit, ending_in_words};

/// From `ledger ls`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Entry<'a> {
    pub id: String,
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
}

impl<'a> From<&'a Dispatch> for Entry<'a> {
    fn from(dispatch: &'a Dispatch) -> Self {
        Self {
            id: id_of(dispatch),
            state: dispatch.state(),
            exit: dispatch.ending().map(Exit::from),
            host: dispatch.host().name.as_str(),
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
        }
    }
}

/// An entry, with the fields that one command adds.
#[derive(Serialize, JsonSchema)]
pub(crate) struct With<'a, More> {
    #[serde(flatten)]
    entry: Entry<'a>,
    #[serde(flatten)]
    more: More,
}

pub(super) fn with<More>(dispatch: &Dispatch, more: More) -> With<'_, More> {
    With { entry: dispatch.into(), more }
}

/// Why a dispatch is deferred, for scripts and for people.
#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Why {
    reason: Option<Cow<'static, str>>,
    detail: Option<String>,
}

impl From<&Deferral> for Why {
    fn from(why: &Deferral) -> Self {
        Self { reason: Some(why.code()), detail: Some(why.to_string()) }
    }
}

pub(super) fn id_of(dispatch: &Dispatch) -> String {
    id_on(&dispatch.host().name, dispatch)
}

/// Its worker's id, for whoever knows its host by that name.
pub(super) fn id_on(host: &HostName, dispatch: &Dispatch) -> String {
    match host.as_str() {
        LOCAL => dispatch.id().to_string(),
        host => format!("{}/{}", escaped(host), dispatch.id()),
    }
}

/// An exit is a fact about a process, so no state is coloured as a success.
pub(super) fn style(state: State) -> Style {
    match state {
        State::Starting | State::Running | State::Stopping => AnsiColor::Cyan.on_default(),
        State::Abandoned => AnsiColor::Yellow.on_default(),
        State::Exited | State::Stopped | State::NotStarted => Style::new(),
    }
}

pub(super) fn state_in_words(dispatch: &Dispatch) -> String {
    match (dispatch.state(), dispatch.ending()) {
        (State::Exited, Some(ending)) => ending_in_words(ending),
        (state, Some(ending)) => format!("{state}, {}", ending_in_words(ending)),
        (State::NotStarted, None) => "not started".to_owned(),
        (state, None) => state.to_string(),
    }
}

/// What `recover` and `ledger stop` add to an entry.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Decision {
    outcome: &'static str,
    #[serde(flatten)]
    why: Why,
}

pub(super) fn print_swept(out: &Out, Swept { dispatch, outcome, .. }: &Swept) -> Result<(), Fault> {
    let (outcome, why, style) = match outcome {
        Outcome::Adopted => ("adopted", Why::default(), AnsiColor::Cyan.on_default()),
        Outcome::Settled => ("settled", Why::default(), Style::new()),
        Outcome::Deferred(why) => ("deferred", why.into(), AnsiColor::Yellow.on_default()),
    };
    let words = why.detail.clone().unwrap_or_else(|| state_in_words(dispatch));
    let line = with(dispatch, Decision { outcome, why });
    out.say(&line, || format!("{}: {style}{outcome}{style:#}: {}", line.entry.id, escaped(&words)))
}

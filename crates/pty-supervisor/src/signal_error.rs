//! Where a signal was sent, and the error of one that failed.

use std::fmt;
use std::process::ExitStatus;

use crate::{Errno, Signal};

/// A signal was not sent. That says nothing about whether the leader lives, so
/// [`leader_state`](Self::leader_state) comes from a separate check.
///
/// The message is one line and holds every field.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct SignalError {
    /// What was to be sent.
    pub signal: Signal,
    /// Why the target was chosen.
    pub source: TargetSource,
    /// The process or group that was to receive it.
    pub target: Target,
    /// The process that was spawned.
    pub leader: u32,
    /// The leader's group when it was spawned. Not known for a [`Tree`](crate::Tree).
    pub spawn_group: Option<u32>,
    /// The leader's group just before the kill, where that could be measured.
    pub leader_group: Option<u32>,
    /// What the kill returned.
    pub errno: Errno,
    /// The leader's state, checked after the kill.
    pub leader_state: LeaderState,
}

impl fmt::Display for SignalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { signal, source, target, leader, errno, leader_state, .. } = self;
        let [at_spawn, before_kill] = [self.spawn_group, self.leader_group]
            .map(|group| group.map_or_else(|| "unknown".to_owned(), |id| id.to_string()));
        write!(
            f,
            "cannot send {signal} to {target} ({source}): {errno}; leader {leader} \
             (group {at_spawn} at spawn, {before_kill} before the kill) is {leader_state}"
        )
    }
}

impl std::error::Error for SignalError {}

/// The kernel accepted a signal. The receiver may still ignore it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Sent {
    /// Why the target was chosen.
    pub source: TargetSource,
    /// The process or group that received it.
    pub target: Target,
}

/// Who receives a signal. It is displayed as `kill` takes it: `pid` or `-pgid`.
///
/// In JSON: `{"kind":"group","value":-4242}`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(
    feature = "schemars",
    schemars(rename = "SignalTarget", with = "crate::wire::KindAndValue")
)]
pub enum Target {
    /// One process.
    Process(u32),
    /// Every process in a group.
    Group(u32),
}

impl Target {
    /// The number that `kill` takes: negative for a group.
    pub fn value(self) -> i64 {
        match self {
            Self::Process(pid) => i64::from(pid),
            Self::Group(id) => -i64::from(id),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().fmt(f)
    }
}

/// Why a signal's target was chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(tag = "kind", rename_all = "snake_case"))]
#[non_exhaustive]
pub enum TargetSource {
    /// The terminal's foreground group, read when the signal was sent.
    ForegroundGroup,
    /// The group that a child on pipes was started as the head of.
    SpawnGroup,
    /// The leader itself: it has no group of its own, or a stop is asking it to end.
    Leader,
    /// The leader itself, because its terminal's foreground group could not be found.
    LeaderFallback {
        /// How far the lookup came.
        stage: LookupStage,
        /// Why it came no further.
        errno: Errno,
    },
    /// A process that a stop found in the tree.
    Descendant,
    /// The leader has been reaped and its pid may be someone else's, so no kill was made.
    Reaped,
}

impl fmt::Display for TargetSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ForegroundGroup => f.write_str("the terminal's foreground group"),
            Self::SpawnGroup => f.write_str("the spawn group"),
            Self::Leader => f.write_str("the leader"),
            Self::LeaderFallback { stage, errno } => {
                write!(f, "the leader, because {stage} failed with {}", errno.name())
            }
            Self::Descendant => f.write_str("a descendant"),
            Self::Reaped => f.write_str("a reaped leader, so nothing was sent"),
        }
    }
}

/// A step in finding a terminal's foreground group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum LookupStage {
    /// Reaching the terminal, which fails once it has been hung up.
    Terminal,
    /// Asking it for the group. It has none once the session's leader has exited.
    ForegroundGroup,
}

impl fmt::Display for LookupStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terminal => "reaching the terminal",
            Self::ForegroundGroup => "reading the foreground group",
        })
    }
}

/// A leader's state at one check. Checking never reaps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    feature = "serde",
    serde(from = "crate::wire::LeaderState", into = "crate::wire::LeaderState")
)]
pub enum LeaderState {
    /// It has not ended. It may be suspended.
    Live,
    /// It has ended with this status.
    Exited(ExitStatus),
    /// It has ended, and as it is not our child we cannot learn how. Only a
    /// [`Tree`](crate::Tree) gives this.
    Gone,
    /// The check failed, so the leader may be alive or dead.
    Unobservable(Errno),
}

impl fmt::Display for LeaderState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Live => f.write_str("live"),
            Self::Exited(status) => write!(f, "exited({status})"),
            Self::Gone => f.write_str("exited(status unknown)"),
            Self::Unobservable(errno) => write!(f, "unobservable({})", errno.name()),
        }
    }
}

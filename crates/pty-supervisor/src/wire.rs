//! The serialized forms of types that are not stored field by field.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Errno, Signal, Target, os};

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct Named {
    number: i32,
    name: String,
}

impl Serialize for Errno {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Named { number: self.number(), name: self.name() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Errno {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(Named::deserialize(deserializer)?.number))
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Named { number: self.number(), name: self.name() }.serialize(serializer)
    }
}

/// The name decides: the writer may be a platform on which the number means another signal.
impl<'de> Deserialize<'de> for Signal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Named::deserialize(deserializer)?.name.parse().map_err(D::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct KindAndValue {
    kind: TargetKind,
    value: i64,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "snake_case")]
enum TargetKind {
    Process,
    Group,
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = match self {
            Self::Process(_) => TargetKind::Process,
            Self::Group(_) => TargetKind::Group,
        };
        KindAndValue { kind, value: self.value() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Target {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let KindAndValue { kind, value } = KindAndValue::deserialize(deserializer)?;
        let id = u32::try_from(value.unsigned_abs()).map_err(D::Error::custom)?;
        Ok(match kind {
            TargetKind::Process => Self::Process(id),
            TargetKind::Group => Self::Group(id),
        })
    }
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum LeaderState {
    Live,
    Exited { exit: Ending },
    Unobservable { errno: Errno },
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "LeaderExit"))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Ending {
    Code { code: u8 },
    Signal { signal: i32, name: Option<String>, core_dumped: bool },
    StatusUnknown,
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        match (status.code(), status.signal()) {
            (Some(code), _) => Self::Code { code: code as u8 },
            (None, Some(signal)) => Self::Signal {
                signal,
                name: Signal::new(signal).map(Signal::name),
                core_dumped: status.core_dumped(),
            },
            (None, None) => Self::StatusUnknown,
        }
    }
}

impl From<crate::LeaderState> for LeaderState {
    fn from(state: crate::LeaderState) -> Self {
        match state {
            crate::LeaderState::Live => Self::Live,
            crate::LeaderState::Exited(status) => Self::Exited { exit: status.into() },
            crate::LeaderState::Gone => Self::Exited { exit: Ending::StatusUnknown },
            crate::LeaderState::Unobservable(errno) => Self::Unobservable { errno },
        }
    }
}

impl From<LeaderState> for crate::LeaderState {
    fn from(state: LeaderState) -> Self {
        match state {
            LeaderState::Live => Self::Live,
            LeaderState::Exited { exit: Ending::Code { code } } => {
                Self::Exited(os::exited_with(code.into()))
            }
            LeaderState::Exited { exit: Ending::Signal { signal, core_dumped, .. } } => {
                Self::Exited(os::killed_by(signal, core_dumped))
            }
            LeaderState::Exited { exit: Ending::StatusUnknown } => Self::Gone,
            LeaderState::Unobservable { errno } => Self::Unobservable(errno),
        }
    }
}

/// A path in an error is for people to read, and must never keep the error from being sent.
pub(crate) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(serializer)
}

pub(crate) mod lossy_option {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(
        path: &Option<impl AsRef<Path>>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        path.as_ref().map(|path| path.as_ref().to_string_lossy()).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: From<String>>(
        from: D,
    ) -> Result<Option<T>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.map(T::from))
    }
}

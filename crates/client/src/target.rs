//! How a worker is named.

use std::fmt;
use std::str::FromStr;

use exeunt_exit_evidence::{Incarnation, InvalidId, Name, WorkerId};
use exeunt_host::HostError;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::hosts::unless_local;
use crate::{Error, Result};

/// `[HOST/]NAME[@INCARNATION]`: one run of a worker, or else the newest run of that name.
#[derive(Debug, Clone, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Target {
    /// Its host. `None` is this machine.
    pub on: Option<Name>,
    /// Its name.
    pub name: Name,
    /// Its run.
    pub incarnation: Option<Incarnation>,
}

impl Target {
    /// That very run, on that host.
    pub fn of(on: Option<&Name>, id: &WorkerId) -> Self {
        let on = unless_local(on).cloned();
        Self { on, name: id.name().clone(), incarnation: Some(id.incarnation()) }
    }

    /// Puts it on a host that is given apart, which may repeat its own but not contradict it.
    pub fn on(self, host: Option<&Name>) -> Result<Self> {
        Ok(Self { on: agreed_host(&self, self.on.as_ref(), host)?, ..self })
    }

    /// Its id on its host, unless it is only a name.
    pub fn id(&self) -> Option<WorkerId> {
        Some(WorkerId::new(self.name.clone(), self.incarnation?))
    }

    /// Converts an error that its host gave about it, as in an [attachment](crate::Client::attach).
    pub fn error(&self, error: HostError) -> Error {
        Error::of_host(self.on.as_ref(), error).about(self)
    }
}

/// The host of a target that may name its own, and may be given one by `--on`.
pub(crate) fn agreed_host(
    target: &impl fmt::Display,
    own: Option<&Name>,
    given: Option<&Name>,
) -> Result<Option<Name>> {
    match (own, given) {
        (Some(own), Some(given)) if own != given => {
            Err(Error::usage(format!("{target} is on {own}, but --on says {given}")))
        }
        _ => Ok(own.or(given).cloned()),
    }
}

impl FromStr for Target {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (on, rest) = text.split_once('/').map_or((None, text), |(on, rest)| (Some(on), rest));
        let (name, run) =
            rest.split_once('@').map_or((rest, None), |(name, run)| (name, Some(run)));
        Ok(Self {
            on: on.map(str::parse).transpose()?,
            name: name.parse()?,
            incarnation: run.map(str::parse).transpose()?,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(on) = &self.on {
            write!(f, "{on}/")?;
        }
        match self.incarnation {
            Some(run) => write!(f, "{}@{run}", self.name),
            None => write!(f, "{}", self.name),
        }
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

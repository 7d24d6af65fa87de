//! How people name a worker, and how we do.

use std::fmt;
use std::str::FromStr;

use exeunt_exit_evidence::{Incarnation, InvalidId, Name, WorkerId};

/// `[HOST/]NAME[@INCARNATION]`
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Target {
    pub on: Option<Name>,
    pub name: Name,
    pub incarnation: Option<Incarnation>,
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
        self.on.iter().try_for_each(|on| write!(f, "{on}/"))?;
        write!(f, "{}", self.name)?;
        self.incarnation.iter().try_for_each(|run| write!(f, "@{run}"))
    }
}

/// An id, with its host in front unless that is the local one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FullId<'a> {
    pub on: Option<&'a Name>,
    pub id: &'a WorkerId,
}

impl From<FullId<'_>> for Target {
    fn from(FullId { on, id }: FullId<'_>) -> Self {
        Self { on: on.cloned(), name: id.name().clone(), incarnation: Some(id.incarnation()) }
    }
}

impl fmt::Display for FullId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Target::from(*self).fmt(f)
    }
}

//! How people name a worker, and how we do.

use std::fmt;
use std::str::FromStr;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use exeunt_exit_evidence::{Incarnation, InvalidId, Name, WorkerId};

/// `[HOST/]NAME[@INCARNATION]`
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Target {
    pub on: Option<Name>,
    pub name: Name,
    pub incarnation: Option<Incarnation>,
}

impl Target {
    /// Takes in `--on`, which may repeat the worker's own host but not contradict it.
    pub(crate) fn on(self, host: Option<&Name>) -> Result<Self, String> {
        match (&self.on, host) {
            (Some(own), Some(host)) if own != host => {
                Err(format!("{self} is on {own}, but --on says {host}"))
            }
            (Some(_), _) => Ok(self),
            (None, host) => Ok(Self { on: host.cloned(), ..self }),
        }
    }
}

// What a flattened `Target` is on the command line.
#[derive(Args)]
struct Given {
    /// A name, HOST/NAME, or an id
    worker: Target,
    /// The host that it is on
    #[arg(long, value_name = "HOST")]
    on: Option<Name>,
}

impl Args for Target {
    fn augment_args(command: Command) -> Command {
        Given::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Given::augment_args_for_update(command)
    }
}

impl FromArgMatches for Target {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Given { worker, on } = Given::from_arg_matches(matches)?;
        worker.on(on.as_ref()).map_err(|why| clap::Error::raw(ErrorKind::ArgumentConflict, why))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|target| *self = target)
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

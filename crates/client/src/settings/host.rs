//! One `[hosts.NAME]` of the settings.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use exeunt_exit_evidence::Name;
use exeunt_relay::{Builder, RemoteHost, Transport};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Error, LOCAL, Result, words};

/// How to reach another machine. Either `ssh` or `command` is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct HostSettings {
    /// The destination, for the user's own ssh.
    pub ssh: Option<String>,
    /// A command whose stdin and stdout lead to `exeunt relay`.
    pub command: Option<Vec<String>>,
    /// A link that is silent for this long is lost.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub patience: Option<Duration>,
    /// How long a link may take to make.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub connect_timeout: Option<Duration>,
    /// For how long a lost link is made again.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub reconnect_for: Option<Duration>,
}

impl HostSettings {
    pub(super) fn transport(&self) -> Result<Transport> {
        match (&self.ssh, self.command.as_deref()) {
            (Some(destination), None) => {
                Transport::ssh(destination).map_err(|why| Error::usage(why.to_string()))
            }
            (None, Some([program, args @ ..])) => Ok(Transport::command(program, args)),
            _ => Err(Error::usage("a host has either `ssh`, or a `command` that is not empty")),
        }
    }

    /// `reconnect_for` replaces the setting of that name.
    pub(crate) fn link(&self, name: &Name, reconnect_for: Option<Duration>) -> Result<Builder> {
        let reconnect_for = reconnect_for.or(self.reconnect_for);
        Ok(RemoteHost::builder(name.as_str(), self.transport()?)
            .patience(self.patience.unwrap_or(Builder::DEFAULT_PATIENCE))
            .connect_timeout(self.connect_timeout.unwrap_or(Builder::DEFAULT_PATIENCE))
            .reconnect_for(reconnect_for.unwrap_or(Builder::DEFAULT_RECONNECT_FOR)))
    }
}

/// The way there, as one would type it.
impl fmt::Display for HostSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.ssh, self.command.as_deref().unwrap_or_default()) {
            (Some(destination), _) => write!(f, "ssh {destination}"),
            (None, command) => f.write_str(&words::quoted(command)),
        }
    }
}

/// Each host is checked as it is read, so that an error has that host's line.
pub(super) fn table<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<Name, HostSettings>, D::Error> {
    #[derive(Deserialize)]
    #[serde(try_from = "HostSettings")]
    struct Checked(HostSettings);

    impl TryFrom<HostSettings> for Checked {
        type Error = Error;

        fn try_from(host: HostSettings) -> Result<Self> {
            host.transport().map(|_| Self(host))
        }
    }

    let hosts = BTreeMap::<Name, Checked>::deserialize(from)?;
    hosts.keys().try_for_each(check_name).map_err(de::Error::custom)?;
    Ok(hosts.into_iter().map(|(name, Checked(host))| (name, host)).collect())
}

pub(super) fn check_name(name: &Name) -> Result<()> {
    match name.as_str() {
        LOCAL => Err(Error::usage(format!("`{LOCAL}` is this machine, and cannot name another"))),
        _ => Ok(()),
    }
}

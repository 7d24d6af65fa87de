//! One `[hosts.NAME]` of the settings.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use exeunt_exit_evidence::Name;
use exeunt_relay::{Builder, RemoteHost, Transport};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::hosts::LOCAL;

/// Another machine, and a way to it that is known to be well-formed.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Remote {
    pub written: Written,
    transport: Transport,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub(crate) struct Written {
    pub ssh: Option<String>,
    pub command: Option<Vec<String>>,
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub patience: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub connect_timeout: Option<Duration>,
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub reconnect_for: Option<Duration>,
}

impl TryFrom<Written> for Remote {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let transport = match (&written.ssh, written.command.as_deref()) {
            (Some(destination), None) => {
                Transport::ssh(destination).map_err(|it| it.to_string())?
            }
            (None, Some([program, args @ ..])) => Transport::command(program, args),
            _ => return Err("a host has either `ssh`, or a `command` that is not empty".into()),
        };
        Ok(Self { written, transport })
    }
}

impl Remote {
    pub(crate) fn builder(&self, name: &Name) -> Builder {
        let Written { patience, connect_timeout, reconnect_for, .. } = self.written;
        RemoteHost::builder(name.as_str(), self.transport.clone())
            .patience(patience.unwrap_or(Builder::DEFAULT_PATIENCE))
            .connect_timeout(connect_timeout.unwrap_or(Builder::DEFAULT_PATIENCE))
            .reconnect_for(reconnect_for.unwrap_or(Builder::DEFAULT_RECONNECT_FOR))
    }
}

/// The way there, as one would type it.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.written.ssh, self.written.command.as_deref().unwrap_or_default()) {
            (Some(destination), _) => write!(f, "ssh {destination}"),
            (None, words) => {
                let quoted = shlex::try_join(words.iter().map(String::as_str));
                f.write_str(&quoted.unwrap_or_else(|_| words.join(" ")))
            }
        }
    }
}

pub(super) fn table<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<Name, Remote>, D::Error> {
    let hosts = BTreeMap::<Name, Remote>::deserialize(from)?;
    hosts.keys().try_for_each(check_name).map_err(D::Error::custom)?;
    Ok(hosts)
}

pub(super) fn check_name(name: &Name) -> Result<(), String> {
    match name.as_str() {
        LOCAL => Err(format!("`{LOCAL}` is this machine, and cannot name another")),
        _ => Ok(()),
    }
}

//! One `[hosts.NAME]` of the settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use exeunt_exit_evidence::Name;
use exeunt_kubernetes::{Builder as PoolBuilder, Pool};
use exeunt_relay::{Builder, RemoteHost, Transport};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::settings_file;
use crate::{Error, LOCAL, Result, words};

/// How to reach another machine, or a pool. One of `ssh`, `command` and `kubernetes` is set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct HostSettings {
    /// The destination, for the user's own ssh.
    pub ssh: Option<String>,
    /// A command whose stdin and stdout lead to `exeunt relay`.
    pub command: Option<Vec<String>>,
    /// It is a pool, which gives each worker and each task a pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kubernetes: bool,
    /// The image of a pool's pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Its context in the kubeconfig.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Its namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The file that its pods are made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<PathBuf>,
    /// The tarball whose build its pods get, in place of this build.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tarball: Option<PathBuf>,
    /// How long a start waits for its pod.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub start_timeout: Option<Duration>,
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
    pub(super) fn check(&self) -> Result<()> {
        if self.kubernetes {
            return Ok(self.pool("", Path::new(""), None)?.build().map(drop)?);
        }
        let Self { ssh, command, patience, connect_timeout, reconnect_for, .. } = self.clone();
        match *self
            == (Self { ssh, command, patience, connect_timeout, reconnect_for, ..Self::default() })
        {
            true => self.transport().map(drop),
            false => Err(Error::usage("that setting is a pool's, and needs `kubernetes = true`")),
        }
    }

    /// `logs` is where it keeps the logs of pods that are gone.
    pub(crate) fn pool(
        &self,
        name: &str,
        logs: &Path,
        reconnect_for: Option<Duration>,
    ) -> Result<PoolBuilder> {
        let (Some(image), None, None) = (&self.image, &self.ssh, &self.command) else {
            return Err(Error::usage("a pool has an `image`, and neither `ssh` nor `command`"));
        };
        let mut pool = Pool::builder(name, image, logs)
            .patience(self.patience.unwrap_or(Builder::DEFAULT_PATIENCE))
            .connect_timeout(self.connect_timeout.unwrap_or(Builder::DEFAULT_PATIENCE))
            .reconnect_for(
                reconnect_for.or(self.reconnect_for).unwrap_or(Builder::DEFAULT_RECONNECT_FOR),
            )
            .start_timeout(self.start_timeout.unwrap_or(PoolBuilder::DEFAULT_START_TIMEOUT));
        if let Some(context) = &self.context {
            pool = pool.context(context);
        }
        if let Some(namespace) = &self.namespace {
            pool = pool.namespace(namespace);
        }
        if let Some(template) = &self.template {
            pool = pool.template(beside_settings(template));
        }
        if let Some(tarball) = &self.tarball {
            pool = pool.tarball(beside_settings(tarball));
        }
        Ok(pool)
    }

    fn transport(&self) -> Result<Transport> {
        match (&self.ssh, self.command.as_deref()) {
            (Some(destination), None) => {
                Transport::ssh(destination).map_err(|why| Error::usage(why.to_string()))
            }
            (None, Some([program, args @ ..])) => Ok(Transport::command(program, args)),
            _ => Err(Error::usage(
                "a host has either `ssh`, or a `command` that is not empty, or `kubernetes = true`",
            )),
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

/// A path in the settings does not depend on the directory of whoever reads them.
fn beside_settings(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), env::home_dir(), settings_file()) {
        (Ok(rest), Some(home), _) => home.join(rest),
        (_, _, Some(file)) if path.is_relative() => file.with_file_name("").join(path),
        _ => path.to_owned(),
    }
}

/// The way there, as one would type it.
impl fmt::Display for HostSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(image) = &self.image {
            let places = [("--context", &self.context), ("--namespace", &self.namespace)];
            let places = places.into_iter().filter_map(|(flag, it)| Some([flag, it.as_deref()?]));
            let all = ["kubernetes", "--image", image].into_iter().chain(places.flatten());
            return f.write_str(&words::quoted(&Vec::from_iter(all.map(str::to_owned))));
        }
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
            host.check().map(|()| Self(host))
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

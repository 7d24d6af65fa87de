//! From the name of a host to the host.

use std::env;
use std::path::Path;
use std::sync::Arc;

use exeunt_exit_evidence::{Name, WorkerId};
use exeunt_host::{Host, HostError, Keepers, LocalHost};

use crate::fault::{Class, Fault};
use crate::settings::Settings;
use crate::target::FullId;

/// What this machine's own host is called.
pub(crate) const LOCAL: &str = "local";

#[derive(Clone)]
pub(crate) struct Hosts {
    local: Arc<LocalHost>,
}

/// A host, and what the user calls it. The local one has no name.
#[derive(Clone)]
pub(crate) struct Route {
    pub on: Option<Name>,
    pub host: Arc<dyn Host>,
}

impl Hosts {
    pub(crate) fn open(state: &Path, settings: &Settings) -> Result<Self, Fault> {
        let beside_us = env::current_exe().map(|us| us.with_file_name("exeunt-keeper"));
        // This program can keep a worker too, and only takes more memory to do it.
        let keepers =
            beside_us.ok().filter(|it| it.is_file()).map_or(Keepers::ThisProgram, Keepers::Program);
        let local = LocalHost::open(state, keepers, settings.limits());
        Ok(Self { local: Arc::new(local.map_err(|error| Fault::of_host(None, error))?) })
    }

    /// The host of that name, if there is a route to it.
    pub(crate) fn find(&self, on: Option<&Name>) -> Option<Route> {
        let is_local = on.is_none_or(|on| on.as_str() == LOCAL);
        is_local.then(|| Route { on: None, host: self.local.clone() })
    }

    /// As [`find`](Self::find), for `--on`.
    pub(crate) fn on(&self, on: Option<&Name>) -> Result<Route, Fault> {
        self.find(on).ok_or_else(|| {
            let on = on.map_or(LOCAL, Name::as_str);
            Fault::new(Class::Failed, "no_route", format!("no host is called {on}"))
        })
    }
}

impl Route {
    pub(crate) fn full<'a>(&'a self, id: &'a WorkerId) -> FullId<'a> {
        FullId { on: self.on.as_ref(), id }
    }

    pub(crate) fn fault(&self, error: HostError) -> Fault {
        Fault::of_host(self.on.as_ref(), error)
    }
}

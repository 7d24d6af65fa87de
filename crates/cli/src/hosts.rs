//! From the name of a host to the host.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_exit_evidence::{Name, WorkerId};
use exeunt_host::{Host, HostError, HostId, Keepers, LocalHost, Worker};
use exeunt_relay::{RemoteHost, Router};

use crate::desk::Desk;
use crate::fault::{Class, Fault};
use crate::settings::Settings;
use crate::target::FullId;

/// What this machine's own host is called.
pub(crate) const LOCAL: &str = "local";

/// Clones share their links, and none is made until its host is asked something.
#[derive(Clone)]
pub(crate) struct Hosts {
    local: Arc<LocalHost>,
    remotes: Arc<BTreeMap<Name, RemoteHost>>,
    pub desk: Arc<Desk>,
}

/// A host, and what the user calls it. The local one has no name.
#[derive(Clone)]
pub(crate) struct Route {
    pub on: Option<Name>,
    pub host: Arc<dyn Host>,
    remote: Option<RemoteHost>,
}

type Listing = Result<Vec<Worker>, HostError>;

impl Hosts {
    pub(crate) fn open(state: &Path, settings: &Settings) -> Result<Self, Fault> {
        // This program can keep a worker too, and only takes more memory to do it.
        let keepers = keeper_beside_us().map_or(Keepers::ThisProgram, Keepers::Program);
        let local = LocalHost::open(state, keepers, settings.limits());
        let local = Arc::new(local.map_err(|error| Fault::of_host(None, error))?);
        let desk = Arc::new(Desk::default());
        let remotes = settings.hosts.iter().map(|(name, remote)| {
            (name.clone(), remote.builder(name).attendant(desk.clone()).build())
        });
        Ok(Self { local, remotes: Arc::new(remotes.collect()), desk })
    }

    pub(crate) fn local(&self) -> &LocalHost {
        &self.local
    }

    /// The same hosts, over other links.
    pub(crate) fn with_remotes(&self, remotes: BTreeMap<Name, RemoteHost>) -> Self {
        Self { remotes: Arc::new(remotes), ..self.clone() }
    }

    /// Every host's name, the local one's first.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        [LOCAL].into_iter().chain(self.remotes.keys().map(Name::as_str))
    }

    /// The host of that name, if there is a route to it.
    pub(crate) fn find(&self, on: Option<&Name>) -> Option<Route> {
        let Some(on) = on.filter(|on| on.as_str() != LOCAL) else {
            return Some(Route { on: None, host: self.local.clone(), remote: None });
        };
        let remote = self.remotes.get(on)?.clone();
        Some(Route { on: Some(on.clone()), host: Arc::new(remote.clone()), remote: Some(remote) })
    }

    /// As [`find`](Self::find), for `--on`.
    pub(crate) fn on(&self, on: Option<&Name>) -> Result<Route, Fault> {
        self.find(on).ok_or_else(|| no_such_host(on.map_or(LOCAL, Name::as_str)))
    }

    pub(crate) fn remote(&self, name: &Name) -> Result<&RemoteHost, Fault> {
        self.remotes.get(name).ok_or_else(|| no_such_host(name.as_str()))
    }

    /// What each host lists, or why it does not. They are asked in parallel.
    pub(crate) async fn survey(&self) -> Result<Vec<(Option<Name>, Listing)>, Fault> {
        let local = LOCAL.parse().map_err(Fault::cannot("name this host"))?;
        let add = |router: Router, (name, remote): (&Name, &RemoteHost)| {
            router.with(name.clone(), Arc::new(remote.clone()))
        };
        let router = self.remotes.iter().try_fold(Router::new(local, self.local.clone()), add);
        let listings = router.map_err(|error| Fault::of_host(None, error))?.survey().await;
        let named = |(name, listing)| (self.remotes.contains_key(&name).then_some(name), listing);
        Ok(listings.into_iter().map(named).collect())
    }
}

impl Route {
    pub(crate) fn full<'a>(&'a self, id: &'a WorkerId) -> FullId<'a> {
        FullId { on: self.on.as_ref(), id }
    }

    pub(crate) fn fault(&self, error: HostError) -> Fault {
        Fault::of_host(self.on.as_ref(), error)
    }

    /// Makes the link now, if this host needs one. That asks nothing, so it is safe to give up.
    pub(crate) async fn connect(&self) -> Result<(), Fault> {
        let Some(remote) = &self.remote else { return Ok(()) };
        remote.peer().await.map(drop).map_err(|error| self.fault(error))
    }

    /// The host, such that no new link can lead to one of another identity.
    pub(crate) fn pinned(self, identity: HostId) -> Arc<dyn Host> {
        self.remote.map_or(self.host, |remote| Arc::new(remote.pinned(identity)))
    }
}

pub(crate) fn keeper_beside_us() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.with_file_name("exeunt-keeper")).filter(|it| it.is_file())
}

pub(crate) fn no_such_host(name: &str) -> Fault {
    let message = match name {
        LOCAL => format!("{LOCAL} is this machine"),
        _ => format!("no host is called {name}; `exeunt host add` names one"),
    };
    Fault::new(Class::Failed, "no_route", message)
}

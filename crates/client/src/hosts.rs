//! Hosts by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use exeunt_detached::Runner;
use exeunt_exit_evidence::Name;
use exeunt_host::{Host, HostId, LocalHost};
use exeunt_kubernetes::Pool;
use exeunt_relay::{RemoteHost, Router};

use crate::{Client, Error, ErrorCode, Result};

/// What this machine's own host is called.
pub const LOCAL: &str = "local";

/// This machine's host and any others, behind one [`Router`]. Clones share their links.
#[derive(Debug, Clone)]
#[must_use]
pub struct Hosts {
    pub(crate) router: Router,
    remotes: BTreeMap<Name, RemoteHost>,
    pools: BTreeMap<Name, Pool>,
}

/// Which hosts a verb is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    /// That one. `None` is this machine.
    On(Option<Name>),
    /// All. One that fails does not fail the verb.
    AllHosts,
}

impl Scope {
    /// One host's answer. Its error is added to `errors` if there are other hosts.
    pub(crate) fn tolerate<T>(
        &self,
        answer: Result<T>,
        errors: &mut Vec<Error>,
    ) -> Result<Option<T>> {
        match answer {
            Err(error) if *self == Self::AllHosts => errors.push(error),
            answer => return answer.map(Some),
        }
        Ok(None)
    }
}

impl Client {
    pub(crate) fn hosts_in(&self, scope: &Scope) -> Vec<Option<Name>> {
        match scope {
            Scope::On(on) => vec![unless_local(on.as_ref()).cloned()],
            Scope::AllHosts => {
                self.hosts().names().map(|on| unless_local(Some(on)).cloned()).collect()
            }
        }
    }
}

impl Hosts {
    /// Only the host that is called [`LOCAL`].
    pub fn new(local: Arc<dyn Host>) -> Self {
        Self::behind(Router::new(local_name(), local))
    }

    /// As [`new`](Self::new), in [degraded mode](Router::degradable).
    pub fn degradable(local: LocalHost, runner: Runner) -> Self {
        Self::behind(Router::degradable(local_name(), local, runner))
    }

    fn behind(router: Router) -> Self {
        Self { router, remotes: BTreeMap::new(), pools: BTreeMap::new() }
    }

    /// Adds a host that always has the same identity. A name can be given only once.
    pub fn with(self, name: Name, host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self { router: self.router.with(name, host)?, ..self })
    }

    /// Adds a host behind a link. A new link could lead to another host, so each question about a
    /// dispatch is pinned to the identity that the dispatch was sent to.
    pub fn with_remote(mut self, name: Name, host: RemoteHost) -> Result<Self> {
        self.remotes.insert(name.clone(), host.clone());
        self.with(name, Arc::new(host))
    }

    /// Adds a pool, on which tasks run too.
    pub fn with_pool(mut self, name: Name, pool: Pool) -> Result<Self> {
        self.pools.insert(name.clone(), pool.clone());
        self.with(name, Arc::new(pool))
    }

    /// The host of that name, if it is a pool.
    pub fn pool(&self, name: Option<&Name>) -> Option<&Pool> {
        self.pools.get(name?)
    }

    /// Every host's name, [`LOCAL`] first.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.router.names()
    }

    /// The host of that name, or the local one.
    pub fn get(&self, name: Option<&Name>) -> Result<Arc<dyn Host>> {
        let name = name.cloned().unwrap_or_else(local_name);
        Ok(Arc::new(self.router.on(&name).map_err(|_| no_such_host(&name))?))
    }

    /// The host of that name, such that no new link can lead to one of another identity.
    pub(crate) fn pinned(&self, name: &Name, identity: HostId) -> Result<Arc<dyn Host>> {
        match (self.remotes.get(name), self.pools.get(name)) {
            (Some(remote), _) => Ok(Arc::new(remote.pinned(identity))),
            (None, Some(pool)) => Ok(Arc::new(pool.pinned(identity))),
            (None, None) => self.get(Some(name)),
        }
    }

    pub(crate) fn remote(&self, name: &Name) -> Option<&RemoteHost> {
        self.remotes.get(name)
    }
}

#[expect(clippy::expect_used, reason = "the constant is a valid name")]
fn local_name() -> Name {
    LOCAL.parse().expect("a valid name")
}

/// The host's name as results give it, in which the local one has none.
pub(crate) fn unless_local(name: Option<&Name>) -> Option<&Name> {
    name.filter(|name| name.as_str() != LOCAL)
}

pub(crate) fn no_such_host(name: &Name) -> Error {
    let message = match name.as_str() {
        LOCAL => format!("{LOCAL} is this machine"),
        _ => format!("no host is called {name}; `exeunt host add` names one"),
    };
    Error::new(ErrorCode::NoRoute, message)
}

//! One host in front of many.

mod forward;
mod routes;

use std::fmt;
use std::sync::Arc;

use exeunt_exit_evidence::{Name, Reason, Verdict, WorkerId};
use exeunt_host_api::{Host, HostError, Worker};
use futures_util::future::join_all;
use parking_lot::Mutex;

use self::routes::Routes;

/// The index of the default host.
const DEFAULT: usize = 0;

/// A [`Host`] that hands each request, whole, to one of several. It answers nothing by itself.
///
/// | A request goes to | If it is |
/// |---|---|
/// | that host | made through [`on`](Self::on) |
/// | the worker's host | about a worker that was started or seen live through this router |
/// | the default host | about any other full id, or a start, or for events or the identity |
/// | nobody, as [`NoRoute`](HostError::NoRoute) | about any other name |
///
/// A default host that has no record of such an id proves nothing: its seal is
/// [`Unprovable`](exeunt_exit_evidence::Seal::Unprovable), and a release is `NoRoute` if another
/// host has the record.
///
/// The router forgets a worker once it sees it end. So to read or consume what a worker has left on
/// another host, name that host. Clones are cheap, and share what they learn.
#[derive(Clone)]
#[must_use]
pub struct Router {
    hosts: Vec<Entry>,
    routes: Arc<Mutex<Routes>>,
    chosen: Option<usize>,
}

#[derive(Clone)]
struct Entry {
    name: Name,
    host: Arc<dyn Host>,
    /// Starts the workers for which the host can start no keeper.
    fallback: Option<Arc<dyn Host>>,
}

impl Router {
    /// A router with only its default host.
    pub fn new(name: Name, default: Arc<dyn Host>) -> Self {
        let hosts = vec![Entry { name, host: default, fallback: None }];
        Self { hosts, routes: Arc::default(), chosen: None }
    }

    /// As [`new`](Self::new), in degraded mode: where `local` can start no keeper, a new worker is
    /// kept by a thread that `runner` owns.
    ///
    /// Such a worker ends with this process, and is [marked](exeunt_host_api::Notes::in_process) so.
    /// Workers that have keepers go on being served by them.
    #[cfg(feature = "local")]
    pub fn degradable(
        name: Name,
        local: exeunt_host::LocalHost,
        runner: exeunt_detached::Runner,
    ) -> Self {
        let in_process = local.with_keepers(exeunt_host::Keepers::InProcess(runner));
        let mut router = Self::new(name, Arc::new(local));
        router.hosts[DEFAULT].fallback = Some(Arc::new(in_process));
        router
    }

    /// Adds a host. A name can be given only once.
    pub fn with(mut self, name: Name, host: Arc<dyn Host>) -> Result<Self, HostError> {
        if self.names().any(|taken| *taken == name) {
            return Err(HostError::Invalid(format!("there is already a host called {name}")));
        }
        self.hosts.push(Entry { name, host, fallback: None });
        // Earlier clones may give this index to another host, so they cannot share the routes.
        Ok(Self { routes: Arc::default(), ..self })
    }

    /// The names of the hosts, the default first.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.hosts.iter().map(|entry| &entry.name)
    }

    /// This router, with every request sent to that host. An unknown host is an error.
    pub fn on(&self, host: &Name) -> Result<Self, HostError> {
        match self.names().position(|name| name == host) {
            None => Err(HostError::NoRoute(format!("no host is called {host}"))),
            chosen => Ok(Self { chosen, ..self.clone() }),
        }
    }

    /// Every host's listing or error, asked for in parallel. Absence from these is no evidence.
    pub async fn survey(&self) -> Vec<(Name, Result<Vec<Worker>, HostError>)> {
        let listings = (0..self.hosts.len()).map(|index| self.list_at(index));
        self.names().cloned().zip(join_all(listings).await).collect()
    }

    async fn list_at(&self, index: usize) -> Result<Vec<Worker>, HostError> {
        let workers = self.hosts[index].host.list().await?;
        workers.iter().for_each(|worker| self.update_route(index, &worker.id, &worker.verdict));
        Ok(workers)
    }

    /// The host for that id, or else the default one, since ended workers have no route. That is safe
    /// because the id holds the incarnation, which no other worker has.
    fn route(&self, id: &WorkerId) -> (usize, &dyn Host) {
        let index = self.chosen.or_else(|| self.routes.lock().host_of(id)).unwrap_or(DEFAULT);
        (index, &*self.hosts[index].host)
    }

    /// Whether the id goes to the default host only because it has no route.
    fn is_guess(&self, id: &WorkerId) -> bool {
        self.hosts.len() > 1 && self.chosen.is_none() && self.routes.lock().host_of(id).is_none()
    }

    /// The one host that is known to have that name. There is no default, since the same name on
    /// another host is another worker.
    fn host_of_name(&self, name: &Name) -> Result<usize, HostError> {
        match (self.chosen, &self.routes.lock().hosts_of_name(name)[..]) {
            (Some(index), _) | (None, &[index]) => Ok(index),
            (None, []) => Err(HostError::NoRoute(format!("no host is known to have {name}"))),
            (None, _) => Err(HostError::NoRoute(format!("several hosts have a {name}"))),
        }
    }

    fn update_route(&self, index: usize, id: &WorkerId, verdict: &Verdict) {
        match verdict {
            Verdict::Live { .. } => self.routes.lock().learn(id, index),
            Verdict::Exited(_) | Verdict::Unverifiable(Reason::NameReused) => {
                self.routes.lock().forget(id, index);
            }
            Verdict::Unverifiable(_) => {}
        }
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Router").field(&Vec::from_iter(self.names())).finish()
    }
}

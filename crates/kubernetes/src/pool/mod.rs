//! The pool, and what all of its requests share.

mod archive;
mod batch;
mod builder;
mod events;
mod fences;
mod host;
mod link;
mod lookup;
mod news;
mod provision;
mod release;
mod start;
mod tasks;
mod tidy;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use exeunt_host::{HostError, HostId, LocalHost};
use exeunt_relay::Notice;
use exeunt_sys::Backoff;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio::time::{Instant, sleep};
use ulid::Ulid;

use self::batch::Batches;
pub use self::builder::Builder;
use self::link::Links;
pub use self::tasks::TaskPod;
use crate::api::Api;
use crate::build::Build;
use crate::kubectl::Kubectl;
use crate::{Result, manifest};

/// The most copies, to pods or from them, that run at once. Each is a `kubectl` process.
const COPIES_AT_ONCE: usize = 8;

/// A [`Host`](exeunt_host::Host) that is one namespace of a cluster, and gives each worker a pod.
///
/// Its identity is the namespace's UID. Questions about workers that are asked together are answered
/// with one request for their claims and one for their pods. Clones are cheap, and share a `kubectl`.
///
/// Its methods need a Tokio runtime with IO and timers.
#[derive(Clone)]
pub struct Pool {
    shared: Arc<Shared>,
    pin: Option<HostId>,
}

struct Shared {
    settings: Builder,
    api: OnceCell<Arc<Api>>,
    archive: OnceCell<LocalHost>,
    build: OnceCell<Build>,
    template: manifest::Cache,
    has_rights: OnceCell<()>,
    batches: Arc<Mutex<Batches>>,
    links: Mutex<Links>,
    copies: Semaphore,
    gives_up: watch::Sender<bool>,
}

impl Pool {
    /// Begins a pool that errors will call `name`, whose pods run `image`.
    ///
    /// Before a pod is deleted, its worker's log is copied to the directory `logs`.
    pub fn builder(
        name: impl Into<String>,
        image: impl Into<String>,
        logs: impl Into<PathBuf>,
    ) -> Builder {
        Builder::new(name.into(), image.into(), logs.into())
    }

    fn new(settings: Builder) -> Self {
        let (api, archive, build, template, has_rights, batches, links, gives_up) =
            Default::default();
        let copies = Semaphore::new(COPIES_AT_ONCE);
        let shared = Shared {
            settings,
            api,
            archive,
            build,
            template,
            has_rights,
            batches,
            links,
            copies,
            gives_up,
        };
        Self { shared: shared.into(), pin: None }
    }

    /// The same pool, which starts and seals only while its namespace has that identity.
    #[must_use]
    pub fn pinned(&self, identity: HostId) -> Self {
        Self { pin: Some(identity), ..self.clone() }
    }

    /// How long a start may wait for its pod.
    pub fn start_timeout(&self) -> Duration {
        self.settings().start_timeout
    }

    /// Has each start that waits for its pod, now or later, delete that and fail as
    /// [`NotStarted`](HostError::NotStarted). One that is only dropped leaves its pod to [`tidy`](Self::tidy).
    pub fn give_up_starts(&self) {
        self.shared.gives_up.send_replace(true);
    }

    fn settings(&self) -> &Builder {
        &self.shared.settings
    }

    async fn api(&self) -> Result<&Arc<Api>> {
        let Builder { name, kubectl, context, namespace, patience, .. } = self.settings();
        let bind = async || {
            let bound = Kubectl::bind(kubectl, context.clone(), namespace.clone(), *patience).await;
            Ok(Api::new(name.clone(), bound.map_err(|why| self.silent(why))?, *patience).into())
        };
        self.shared.api.get_or_try_init(bind).await
    }

    async fn identify(&self) -> Result<HostId> {
        let uid = self.api().await?.namespace().await?.uid;
        let bits = u128::from_str_radix(&uid.replace('-', ""), 16);
        let found = bits.ok().and_then(|bits| Ulid(bits).to_string().parse().ok());
        let found = found.ok_or_else(|| self.silent(format!("its namespace's UID is {uid:?}")))?;
        match self.pin.filter(|&expected| expected != found) {
            Some(expected) => Err(HostError::HostChanged { expected, found }),
            None => Ok(found),
        }
    }

    fn silent(&self, detail: String) -> HostError {
        let (host, fault) = (self.settings().name.clone(), exeunt_host::LinkFault::NoAnswer);
        HostError::Unreachable { host, fault, detail }
    }

    fn notify(&self, notice: Notice) {
        if let Some(attendant) = &self.settings().attendant {
            attendant.notice(&self.settings().name, notice);
        }
    }

    /// Repeats a request of a wait or a feed, for as long as those outlast an outage.
    ///
    /// An API server that has just restarted refuses everyone for a moment, so that is an outage too.
    async fn persistently<T, F: Future<Output = Result<T>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T> {
        let (began, mut is_down) = (Instant::now(), false);
        let mut backoff = Backoff::new(Duration::from_millis(100), self.settings().patience / 2);
        loop {
            let is_outage = |error: &HostError| match error {
                HostError::Unreachable { fault, .. } => *fault == exeunt_host::LinkFault::NoAnswer,
                HostError::Refused(_) => began.elapsed() < self.settings().patience,
                _ => false,
            };
            let has_answered = self.shared.api.get().is_some_and(|api| api.has_answered());
            match request().await {
                Err(error)
                    if has_answered
                        && is_outage(&error)
                        && began.elapsed() < self.settings().reconnect_for =>
                {
                    if !std::mem::replace(&mut is_down, true) {
                        self.notify(Notice::Lost(error));
                    }
                    sleep(backoff.next_delay()).await;
                }
                Ok(answer) if is_down => {
                    self.notify(Notice::Restored);
                    return Ok(answer);
                }
                outcome => return outcome,
            }
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("name", &self.settings().name).field("pin", &self.pin).finish()
    }
}

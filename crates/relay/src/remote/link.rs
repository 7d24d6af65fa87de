//! The one link that all requests to a host share: making it, and making it again.

use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use exeunt_detached::{Cancel, Owner};
use exeunt_host_api::{HostError, LinkFault};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::Builder;
use crate::transport::{Dial, Line};
use crate::wire::Broken;
use crate::wire::greeting::{CLIENT, Hello, PROTOCOL, greet};
use crate::wire::mux::{Driver, HEARTBEATS_MISSED, MAX_CHANNELS, Mux};
use crate::{Notice, Peer};

/// How many requests that end by themselves are in flight at once. More wait their turn.
const BRIEF: usize = 128;
/// How many may be open that last as long as a worker pleases. More are refused.
pub(super) const LASTING: usize = MAX_CHANNELS - BRIEF;

pub(super) struct Linker {
    pub settings: Builder,
    /// Held while dialling, so that there is one attempt at a time.
    latest: tokio::sync::Mutex<Option<Attempt>>,
    history: Arc<Mutex<History>>,
    /// Whether the attendant has been told of a loss, and not yet of its end.
    is_down: AtomicBool,
    owner: Owner,
}

struct Attempt {
    ended: Instant,
    outcome: Result<Arc<Link>, HostError>,
}

#[derive(Debug, Default)]
struct History {
    has_linked: bool,
    fell_silent: bool,
    /// Attempts since a link last lasted. One that breaks at once is no reason to hurry.
    attempts: u32,
}

#[derive(Debug)]
pub(super) struct Link {
    host: String,
    pub mux: Arc<Mux>,
    pub peer: Peer,
    pub brief: Arc<Semaphore>,
    pub lasting: Arc<Semaphore>,
    /// Set before the channels are closed.
    broken: OnceLock<(LinkFault, String)>,
}

impl Link {
    pub(super) fn failed(&self, fault: LinkFault, detail: String) -> HostError {
        HostError::Unreachable { host: self.host.clone(), fault, detail }
    }

    /// Why a channel closed with no last word.
    pub(super) fn lost(&self) -> HostError {
        let (fault, detail) =
            self.broken.get().cloned().unwrap_or_else(|| match self.mux.is_shut() {
                true => (LinkFault::NoAnswer, "the link's runtime has shut down".to_owned()),
                false => (LinkFault::Incompatible, "the relay dropped the request".to_owned()),
            });
        self.failed(fault, detail)
    }
}

impl Linker {
    pub(super) fn new(settings: Builder) -> Self {
        let (latest, history, is_down) = Default::default();
        Self {
            owner: Owner::new(format!("host {}", settings.name)),
            settings,
            latest,
            history,
            is_down,
        }
    }

    pub(super) fn tell(&self, notice: Notice) {
        self.settings.attendant.notice(&self.settings.name, notice);
    }

    pub(super) fn dial(&self) -> Dial<'_> {
        let Builder { name, attendant, patience, connect_timeout, .. } = &self.settings;
        let afresh = self.history.lock().fell_silent;
        let patience = connect_timeout.unwrap_or(*patience);
        Dial { host: name, attendant: &**attendant, patience, afresh }
    }

    /// The link, made now if need be. All who wait for one attempt share its outcome.
    pub(super) async fn link(&self) -> Result<Arc<Link>, HostError> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some(Attempt { outcome: Ok(link), .. }) if !link.mux.is_shut() => Ok(Arc::clone(link)),
            Some(Attempt { outcome, ended }) if *ended > asked => outcome.clone(),
            Some(_) | None => {
                self.history.lock().attempts += 1;
                let outcome = self.connect().await;
                latest.insert(Attempt { ended: Instant::now(), outcome }).outcome.clone()
            }
        }
    }

    /// Tries for up to `limit` to have a link again, unless the trouble is not of a kind that passes.
    ///
    /// A host that has never answered is not waited for: its name may simply be misspelt.
    pub(super) async fn mend(
        &self,
        mut cause: HostError,
        limit: Duration,
    ) -> Result<(), HostError> {
        let began = Instant::now();
        while self.history.lock().has_linked && may_pass(&cause) && began.elapsed() < limit {
            if !self.is_down.swap(true, Relaxed) {
                self.tell(Notice::Lost(cause));
            }
            sleep(self.pause().min(limit)).await;
            match self.link().await {
                Ok(_) => {
                    if self.is_down.swap(false, Relaxed) {
                        self.tell(Notice::Restored);
                    }
                    return Ok(());
                }
                Err(error) => cause = error,
            }
        }
        Err(cause)
    }

    /// By default, from 78 ms up to 10 s.
    fn pause(&self) -> Duration {
        self.settings.patience / (256 >> self.history.lock().attempts.min(7))
    }

    async fn connect(&self) -> Result<Arc<Link>, HostError> {
        let (dial, heartbeat) = (self.dial(), self.settings.patience / HEARTBEATS_MISSED);
        let mut line = self.settings.transport.to_relay(&dial).await?;
        let peer =
            Peer::read(&line.greeting).map_err(|why| dial.failed(LinkFault::Incompatible, why))?;
        let hello =
            Hello { protocol: PROTOCOL, heartbeat_ms: heartbeat.as_millis().try_into().ok() };
        let greeted = greet(&mut line.writer, CLIENT, &hello).await;
        greeted.map_err(|error| dial.failed(LinkFault::NoAnswer, Broken::Io(error)))?;

        let (mux, driver) = Mux::new();
        let link = Arc::new(Link {
            host: self.settings.name.clone(),
            mux,
            peer,
            brief: Arc::new(Semaphore::new(BRIEF)),
            lasting: Arc::new(Semaphore::new(LASTING)),
            broken: OnceLock::new(),
        });
        self.history.lock().has_linked = true;
        line.carrier.trust_to_leave();
        let (kept, history) = (Arc::clone(&link), Arc::clone(&self.history));
        let keep = |unwanted| keep(kept, driver, line, heartbeat, history, unwanted);
        self.owner.runner().run_detached("link", keep);
        Ok(link)
    }
}

fn may_pass(cause: &HostError) -> bool {
    matches!(cause, HostError::Unreachable { fault: LinkFault::NoAnswer | LinkFault::Refused, .. })
}

/// Drives a link until it breaks, or its host is dropped.
async fn keep(
    link: Arc<Link>,
    mut driver: Driver,
    Line { inbound, writer, mut carrier, .. }: Line,
    heartbeat: Duration,
    history: Arc<Mutex<History>>,
    unwanted: Cancel,
) -> Result<(), Infallible> {
    let began = Instant::now();
    let broken = tokio::select! {
        // A relay opens no channel, and one that does finds it closed.
        broken = driver.run((inbound, writer), heartbeat, drop) => broken,
        never = carrier.listen() => match never {},
        () = unwanted.cancelled() => return Ok(()),
    };
    let detail = carrier.end(&broken).await.explain(&broken);
    let is_garbled = matches!(broken, Broken::Garbled(_));
    let fault = if is_garbled { LinkFault::Incompatible } else { LinkFault::NoAnswer };
    link.broken.get_or_init(|| (fault, detail));

    let mut history = history.lock();
    history.fell_silent = matches!(broken, Broken::Silent(_));
    if began.elapsed() > heartbeat {
        history.attempts = 0;
    }
    Ok(())
}

//! The one link that all requests to a host share: making it, and making it again.

use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use exeunt_detached::{Cancel, Owner, ignore};
use exeunt_host_api::{HostError, LinkFault};
use exeunt_sys::Backoff;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep};

use super::Builder;
use crate::transport::{Dial, TransportStream};
use crate::wire::StreamError;
use crate::wire::greeting::{CLIENT, Hello, PROTOCOL, greet};
use crate::wire::mux::{Driver, HEARTBEATS_MISSED, MAX_CHANNELS, Mux};
use crate::{Notice, Peer};

/// The most short requests in flight at once. More wait for a slot.
const MAX_SHORT_REQUESTS: usize = 128;
/// The most waits and feeds that are open at once. More are refused.
pub(super) const MAX_LONG_REQUESTS: usize = MAX_CHANNELS - MAX_SHORT_REQUESTS;

pub(super) struct Connector {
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

impl Attempt {
    /// Its outcome, if that holds for somebody who asked at that time.
    fn outcome_for(&self, asked: Instant) -> Option<Result<Arc<Link>, HostError>> {
        let is_up = self.outcome.as_ref().is_ok_and(|link| !link.mux.is_shut());
        (is_up || self.ended > asked).then(|| self.outcome.clone())
    }
}

#[derive(Debug, Default)]
struct History {
    has_linked: bool,
    fell_silent: bool,
    /// Attempts since a link last stayed up. One that breaks at once does not reset the backoff.
    attempts: u32,
}

#[derive(Debug)]
pub(super) struct Link {
    host: String,
    pub mux: Arc<Mux>,
    pub peer: Peer,
    pub short_slots: Arc<Semaphore>,
    pub long_slots: Arc<Semaphore>,
    /// Set before the channels are closed.
    broken: OnceLock<(LinkFault, String)>,
}

impl Link {
    pub(super) fn failed(&self, fault: LinkFault, detail: String) -> HostError {
        HostError::Unreachable { host: self.host.clone(), fault, detail }
    }

    /// Why a channel closed without its final reply.
    pub(super) fn lost(&self) -> HostError {
        let (fault, detail) =
            self.broken.get().cloned().unwrap_or_else(|| match self.mux.is_shut() {
                true => (LinkFault::NoAnswer, "the link's runtime has shut down".to_owned()),
                false => (LinkFault::Incompatible, "the relay dropped the request".to_owned()),
            });
        self.failed(fault, detail)
    }
}

impl Connector {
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

    pub(super) fn notify(&self, notice: Notice) {
        self.settings.attendant.notice(&self.settings.name, notice);
    }

    pub(super) fn dial(&self) -> Dial<'_> {
        let Builder { name, attendant, patience, connect_timeout, .. } = &self.settings;
        let unshared = self.history.lock().fell_silent;
        let timeout = connect_timeout.unwrap_or(*patience);
        Dial { host: name, attendant: &**attendant, timeout, unshared }
    }

    /// The link, made now if need be. All who wait for one attempt share its outcome.
    ///
    /// The attempt is a task of its own, which ends if this is dropped. Were it part of this future, a
    /// caller who stopped polling, such as the reader of a feed, would hold up every other.
    pub(super) async fn link(self: &Arc<Self>) -> Result<Arc<Link>, HostError> {
        let asked = Instant::now();
        if let Ok(latest) = self.latest.try_lock()
            && let Some(outcome) = latest.as_ref().and_then(|it| it.outcome_for(asked))
        {
            return outcome;
        }
        let (connector, (mut reply, outcome)) = (Arc::clone(self), oneshot::channel());
        self.owner.runner().run_detached("dial", |_| async move {
            tokio::select! {
                outcome = connector.attempt(asked) => {
                    ignore(reply.send(outcome).or(Err("it is closed")), "the caller has left");
                }
                () = reply.closed() => {}
            }
            Ok::<_, Infallible>(())
        });
        let ended = |_| self.dial().failed(LinkFault::NoAnswer, "the attempt was cut short");
        outcome.await.map_err(ended)?
    }

    async fn attempt(&self, asked: Instant) -> Result<Arc<Link>, HostError> {
        let mut latest = self.latest.lock().await;
        if let Some(outcome) = latest.as_ref().and_then(|it| it.outcome_for(asked)) {
            return outcome;
        }
        self.history.lock().attempts += 1;
        let outcome = self.connect().await;
        latest.insert(Attempt { ended: Instant::now(), outcome }).outcome.clone()
    }

    /// Tries to reconnect for up to `limit`, unless the error is permanent.
    ///
    /// A host that has never answered is not waited for: its name may simply be misspelt.
    pub(super) async fn reconnect(
        self: &Arc<Self>,
        mut cause: HostError,
        limit: Duration,
    ) -> Result<(), HostError> {
        let began = Instant::now();
        while self.history.lock().has_linked && is_transient(&cause) && began.elapsed() < limit {
            if let Some(check) = &self.settings.before_reconnect {
                check().await?;
            }
            if !self.is_down.swap(true, Relaxed) {
                self.notify(Notice::Lost(cause));
            }
            sleep(self.pause().min(limit)).await;
            match self.link().await {
                Ok(_) => {
                    if self.is_down.swap(false, Relaxed) {
                        self.notify(Notice::Restored);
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
        let patience = self.settings.patience;
        Backoff::new(patience / 256, patience / 2).delay(self.history.lock().attempts)
    }

    async fn connect(&self) -> Result<Arc<Link>, HostError> {
        let (dial, heartbeat) = (self.dial(), self.settings.patience / HEARTBEATS_MISSED);
        let mut stream = self.settings.transport.to_relay(&dial).await?;
        let peer = Peer::read(&stream.greeting)
            .map_err(|why| dial.failed(LinkFault::Incompatible, why))?;
        let hello =
            Hello { protocol: PROTOCOL, heartbeat_ms: heartbeat.as_millis().try_into().ok() };
        let greeted = greet(&mut stream.writer, CLIENT, &hello).await;
        greeted.map_err(|error| dial.failed(LinkFault::NoAnswer, StreamError::Io(error)))?;

        let (mux, driver) = Mux::new();
        let link = Arc::new(Link {
            host: self.settings.name.clone(),
            mux,
            peer,
            short_slots: Arc::new(Semaphore::new(MAX_SHORT_REQUESTS)),
            long_slots: Arc::new(Semaphore::new(MAX_LONG_REQUESTS)),
            broken: OnceLock::new(),
        });
        self.history.lock().has_linked = true;
        stream.process.detach();
        let (kept, history) = (Arc::clone(&link), Arc::clone(&self.history));
        let drive = |cancel| drive(kept, driver, stream, heartbeat, history, cancel);
        self.owner.runner().run_detached("link", drive);
        Ok(link)
    }
}

fn is_transient(cause: &HostError) -> bool {
    matches!(cause, HostError::Unreachable { fault: LinkFault::NoAnswer | LinkFault::Refused, .. })
}

/// Drives a link until it breaks, or its host is dropped.
async fn drive(
    link: Arc<Link>,
    mut driver: Driver,
    TransportStream { inbound, writer, mut process, .. }: TransportStream,
    heartbeat: Duration,
    history: Arc<Mutex<History>>,
    cancel: Cancel,
) -> Result<(), Infallible> {
    let began = Instant::now();
    let broken = tokio::select! {
        // A relay opens no channel, and one that does finds it closed.
        broken = driver.run((inbound, writer), heartbeat, drop) => broken,
        never = process.drain_stderr() => match never {},
        () = cancel.cancelled() => return Ok(()),
    };
    let detail = process.end(&broken).await.explain(&broken);
    let is_garbled = matches!(broken, StreamError::Garbled(_));
    let fault = if is_garbled { LinkFault::Incompatible } else { LinkFault::NoAnswer };
    link.broken.get_or_init(|| (fault, detail));

    let mut history = history.lock();
    history.fell_silent = matches!(broken, StreamError::Silent(_));
    if began.elapsed() > heartbeat {
        history.attempts = 0;
    }
    Ok(())
}

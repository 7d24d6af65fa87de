//! The Kubernetes API of one namespace: requests, their retries, pages and watches.
//!
//! Every request may be sent twice, since each write is a create under a fixed name, or names the
//! version or the UID that it changes.

mod proxy;
mod read;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use exeunt_exit_evidence::Timestamp;
use exeunt_host::{HostError, LinkFault};
use exeunt_sys::Backoff;
use futures_util::TryStreamExt;
use http_body_util::Full;
use hyper::header::{ACCEPT, CONTENT_TYPE, DATE, HOST, RETRY_AFTER};
use hyper::{Method, Request, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use self::proxy::{Body, Proxy};
pub(crate) use self::read::{Listing, Watched};
use crate::Result;
use crate::kubectl::{self, Kubectl};
use crate::objects::{Meta, Object};

/// The most requests in flight, other than watches. More wait for their turn.
const AT_ONCE: usize = 32;
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

#[derive(Debug)]
pub(crate) struct Api {
    pub kubectl: Kubectl,
    /// What errors call the pool.
    host: String,
    pub patience: Duration,
    proxy: Mutex<Option<Proxy>>,
    slots: Semaphore,
    /// The `Date` of its last answer.
    clock: parking_lot::Mutex<Option<Timestamp>>,
}

/// A request that the API has refused.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    reason: String,
    message: String,
}

/// What one attempt came to.
enum Attempt {
    Answered(Result<Body, Status>),
    /// It may work after this pause, if the API named one.
    Again(HostError, Option<Duration>),
}

impl Api {
    pub(crate) fn new(host: String, kubectl: Kubectl, patience: Duration) -> Self {
        let (proxy, clock) = Default::default();
        Self { kubectl, host, patience, proxy, slots: Semaphore::new(AT_ONCE), clock }
    }

    /// The cluster's time at its last answer, so that no decision depends on this machine's clock.
    pub(crate) fn now(&self) -> Timestamp {
        self.clock.lock().unwrap_or_else(Timestamp::now)
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.clock.lock().is_some()
    }

    /// The namespace itself.
    pub(crate) async fn namespace(&self) -> Result<Meta> {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Meta,
        }
        let found = self.json::<Namespace>(Method::GET, "", None).await?;
        Ok(found.map_err(|status| self.refused(status))?.metadata)
    }

    pub(crate) async fn get<T: Object>(&self, name: &str) -> Result<Option<T>> {
        let found = self.json(Method::GET, &format!("/{}/{name}", T::PLURAL), None).await?;
        self.unless(found, |status| status.code == 404)
    }

    /// Gives `None` if it exists. With `dry_run`, the cluster only says whether it would admit it.
    pub(crate) async fn create<T: Object>(
        &self,
        object: &Value,
        dry_run: bool,
    ) -> Result<Option<T>> {
        let dry_run = if dry_run { "&dryRun=All" } else { "" };
        let path = format!("/{}?fieldValidation=Strict{dry_run}", T::PLURAL);
        let made = self.json(Method::POST, &path, Some(object)).await?;
        self.unless(made, |status| status.reason == "AlreadyExists")
    }

    /// Gives `None` if it is gone, or lacks the UID or the version that the patch names.
    pub(crate) async fn patch<T: Object>(&self, name: &str, patch: &Value) -> Result<Option<T>> {
        let made = self.json(Method::PATCH, &format!("/{}/{name}", T::PLURAL), Some(patch)).await?;
        let is_another =
            |status: &Status| status.code == 422 && status.message.contains("metadata.uid");
        self.unless(made, |status| matches!(status.code, 404 | 409) || is_another(status))
    }

    /// Deletes that very object. With `unchanged`, only if it is as it was read.
    pub(crate) async fn delete<T: Object>(&self, object: &Meta, unchanged: bool) -> Result<()> {
        let version = unchanged.then_some(&object.resource_version);
        let options = json!({"preconditions": {"uid": object.uid, "resourceVersion": version}});
        let path = format!("/{}/{}", T::PLURAL, object.name);
        let deleted = self.json::<Value>(Method::DELETE, &path, Some(&options)).await?;
        self.unless(deleted, |status| matches!(status.code, 404 | 409)).map(drop)
    }

    /// Fails, in the cluster's words, unless we have every right that a pool uses. Each request is for
    /// a name that nothing has, so none changes anything.
    pub(crate) async fn check_rights(&self) -> Result<()> {
        const NOTHING: &str = "exeunt-no-such-object";
        let mut requests = vec![
            (Method::POST, format!("/pods/{NOTHING}/exec")),
            (Method::GET, format!("/pods?watch=1&fieldSelector=metadata.name%3D{NOTHING}")),
        ];
        for plural in ["pods", "configmaps"] {
            let verbs = [Method::GET, Method::PATCH, Method::DELETE];
            requests.extend(verbs.map(|verb| (verb, format!("/{plural}/{NOTHING}"))));
            requests
                .push((Method::GET, format!("/{plural}?fieldSelector=metadata.name%3D{NOTHING}")));
        }
        let answers = requests.into_iter().map(async |(method, path)| {
            let body = (method == Method::PATCH).then(|| json!({}));
            let answer = self.open(method, &path, body.as_ref()).await?;
            self.unless(answer, |status| !matches!(status.code, 401 | 403)).map(drop)
        });
        futures_util::future::join_all(answers).await.into_iter().collect()
    }

    pub(crate) fn silent(&self, detail: impl ToString) -> HostError {
        self.unreachable(LinkFault::NoAnswer, detail.to_string())
    }

    fn unreachable(&self, fault: LinkFault, detail: String) -> HostError {
        HostError::Unreachable { host: self.host.clone(), fault, detail }
    }

    fn refused(&self, Status { code, message, .. }: Status) -> HostError {
        match code {
            401 => self.unreachable(LinkFault::Unauthenticated, message),
            429 | 502.. => self.silent(message),
            _ => HostError::Refused(message),
        }
    }

    fn unless<T>(
        &self,
        answer: Result<T, Status>,
        is_expected: impl FnOnce(&Status) -> bool,
    ) -> Result<Option<T>> {
        match answer {
            Ok(value) => Ok(Some(value)),
            Err(status) if is_expected(&status) => Ok(None),
            Err(status) => Err(self.refused(status)),
        }
    }

    async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Result<T, Status>> {
        let _slot = self.slots.acquire().await.map_err(HostError::cannot("take a turn"))?;
        let bytes = match self.open(method, path, body).await? {
            Ok(body) => self.whole(body).await.map_err(|why| self.silent(why))?,
            Err(status) => return Ok(Err(status)),
        };
        let garbled = |why| self.silent(format!("cannot understand its answer: {why}"));
        serde_json::from_slice(&bytes).map(Ok).map_err(garbled)
    }

    /// Tries for as long as the patience. A cluster that has never answered is not waited for, since
    /// its address may simply be wrong.
    async fn open(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Result<Body, Status>> {
        let (began, mut backoff) = (Instant::now(), RETRY);
        loop {
            let (error, asked_for) = match self.attempt(&method, path, body).await? {
                Attempt::Answered(answer) => return Ok(answer),
                Attempt::Again(error, pause) => (error, pause),
            };
            let pause = asked_for.unwrap_or_else(|| backoff.next_delay());
            if !self.has_answered() || began.elapsed().saturating_add(pause) > self.patience {
                return Err(error);
            }
            sleep(pause).await;
        }
    }

    async fn attempt(&self, method: &Method, path: &str, body: Option<&Value>) -> Result<Attempt> {
        let format = match *method {
            Method::PATCH => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("/api/v1/namespaces/{}{path}", self.kubectl.namespace))
            .header(HOST, "localhost")
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, format)
            .body(Full::new(body.map_or_else(Bytes::new, |body| body.to_string().into())))
            .map_err(HostError::cannot("make a request"))?;
        let exchange = timeout(self.patience, proxy::exchange(self.socket().await?, request)).await;
        Ok(match exchange {
            Ok(Ok(response)) => self.judge(method, response).await,
            Ok(Err(why)) => {
                Attempt::Again(self.silent(format!("kubectl's proxy failed: {why}")), None)
            }
            Err(_) => Attempt::Again(self.silent(self.silence()), None),
        })
    }

    async fn judge(&self, method: &Method, response: Response<Body>) -> Attempt {
        let (head, body) = response.into_parts();
        let header = |name| head.headers.get(name)?.to_str().ok();
        let set_clock = || {
            let date = header(DATE).and_then(|date| httpdate::parse_http_date(date).ok());
            *self.clock.lock() = Some(date.map_or_else(Timestamp::now, Into::into));
        };
        if head.status.is_success() {
            set_clock();
            return Attempt::Answered(Ok(body));
        }
        let (code, said) =
            (head.status.as_u16(), self.whole(body).await.unwrap_or_else(Into::into));
        let words = || kubectl::words(&said).unwrap_or(head.status.to_string());
        let status = match serde_json::from_slice::<Status>(&said) {
            Ok(status) => Status { code, ..status },
            // This is the proxy's own word for a server that it cannot reach.
            Err(_) if code >= 500 => return Attempt::Again(self.silent(words()), None),
            Err(_) => Status { code, reason: String::new(), message: words() },
        };
        set_clock();
        if code == 401 {
            // The next proxy reads the kubeconfig again, which a new login may have changed.
            *self.proxy.lock().await = None;
        }
        let pause = header(RETRY_AFTER).and_then(|it| it.parse().ok()).map(Duration::from_secs);
        // Creates that race conflict on the namespace's quota.
        let lost_a_race = method == Method::POST && status.reason == "Conflict";
        match code == 429 || code >= 500 || lost_a_race {
            true => Attempt::Again(self.refused(status), pause),
            false => Attempt::Answered(Err(status)),
        }
    }

    async fn whole(&self, mut body: Body) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        loop {
            match timeout(self.patience, body.try_next()).await.map_err(|_| self.silence())? {
                Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
                Ok(None) => return Ok(bytes),
                Err(why) => return Err(format!("its answer was cut short: {why}")),
            }
        }
    }

    fn silence(&self) -> String {
        format!("its API server was silent for {:?}", self.patience)
    }

    async fn socket(&self) -> Result<std::path::PathBuf> {
        let mut proxy = self.proxy.lock().await;
        if let Some(socket) = proxy.as_mut().and_then(Proxy::socket) {
            return Ok(socket);
        }
        let started = Proxy::start(&self.kubectl, self.patience).await;
        let socket = proxy.insert(started.map_err(|why| self.silent(why))?).socket();
        socket.ok_or_else(|| self.silent("kubectl's proxy ended at once"))
    }
}

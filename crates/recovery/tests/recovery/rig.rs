//! A coordinator whose every call to a host, the ledger or the view passes a hook before and after.
//!
//! All that a coordinator does is such a call. So a hook can fail it, crash it or race it at each step.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_exit_evidence::{ExitSource, Incarnation, Name, Seal, Verdict, WorkerId};
use exeunt_recovery::*;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::hosts::{Host, Machine};
use crate::storage::{Engine, Memory, Scratch};

/// Longer than anything takes on a busy machine.
pub(crate) const LONG_TIMEOUT: Duration = Duration::from_secs(120);

/// Given a step, such as `seal on near` or `seal on near: done`, says whether it succeeds.
type Hook = Arc<dyn Fn(&str) -> BoxFuture<'static, bool> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) ledger: Arc<dyn Ledger>,
    pub(crate) hosts: Arc<Mutex<BTreeMap<String, Host>>>,
    pub(crate) panes: Arc<Mutex<Panes>>,
    pub(crate) scratch: Option<Arc<Scratch>>,
    has_view: bool,
    hook: Hook,
}

/// A view with a pane for each dispatch, which it attaches by the worker's name.
#[derive(Default)]
pub(crate) struct Panes {
    pub(crate) showing: HashMap<WorkerId, Incarnation>,
    pub(crate) settled: HashMap<WorkerId, State>,
}

impl Rig {
    pub(crate) async fn on(engine: Engine) -> Self {
        let scratch = Arc::new(Scratch::new(engine).await);
        Self { scratch: Some(scratch.clone()), ..Self::over(scratch.open().await) }
    }

    pub(crate) fn in_memory() -> Self {
        Self::over(Arc::new(Memory::default()))
    }

    /// It has two hosts, `near` and `far`.
    pub(crate) fn over(ledger: Arc<dyn Ledger>) -> Self {
        // With no subscriber, each fault that a test injects would be printed.
        static QUIET: std::sync::Once = std::sync::Once::new();
        QUIET.call_once(|| {
            tracing_subscriber::util::SubscriberInitExt::init(tracing_subscriber::registry())
        });

        let hosts = ["near", "far"].map(|name| (name.to_owned(), Host::new(name)));
        Self {
            ledger,
            hosts: Arc::new(Mutex::new(hosts.into())),
            panes: Arc::default(),
            scratch: None,
            has_view: false,
            hook: Arc::new(|_| async { true }.boxed()),
        }
    }

    pub(crate) fn with_view(self) -> Self {
        Self { has_view: true, ..self }
    }

    /// The same world, for a coordinator with that hook.
    pub(crate) fn hooked<F: Future<Output = bool> + Send + 'static>(
        &self,
        hook: impl Fn(&str) -> F + Send + Sync + 'static,
    ) -> Self {
        Self { hook: Arc::new(move |step| hook(step).boxed()), ..self.clone() }
    }

    pub(crate) fn failing(&self, steps: &'static [&'static str]) -> Self {
        self.hooked(|step| std::future::ready(!steps.contains(&step)))
    }

    pub(crate) fn hanging(&self, at: &'static str) -> Self {
        self.hooked(move |step| match step == at {
            true => std::future::pending().boxed(),
            false => async { true }.boxed(),
        })
    }

    /// Runs `meanwhile` at the first step that `is_due` picks.
    pub(crate) fn interrupted(
        &self,
        is_due: impl Fn(&str) -> bool + Send + Sync + 'static,
        meanwhile: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let meanwhile = Mutex::new(Some(meanwhile));
        self.hooked(move |step| {
            let now = meanwhile.lock().take_if(|_| is_due(step));
            futures_util::future::OptionFuture::from(now).map(|_| true)
        })
    }

    pub(crate) fn host(&self, name: &str) -> Host {
        self.hosts.lock()[name].clone()
    }

    pub(crate) fn near(&self) -> Host {
        self.host("near")
    }

    pub(crate) fn coordinator(&self) -> Coordinator {
        let rig = Arc::new(self.clone());
        let coordinator = Coordinator::new(rig.clone(), rig.clone()).with_timeout(LONG_TIMEOUT);
        if self.has_view { coordinator.with_view(rig) } else { coordinator }
    }

    pub(crate) async fn submit(&self, order: Order) -> Result<Dispatched, DispatchError> {
        let start = |dispatch: &Dispatch| {
            let (id, HostRef { name, identity }) = (dispatch.id().clone(), dispatch.host().clone());
            let start = move |host: &mut Machine| match host.identity == identity.as_str() {
                true => host.start(&id),
                false => Err(Failure::new("another host answered")),
            };
            async move { self.hooked_route(name.as_str()).call("start", start).await? }
        };
        self.coordinator().dispatch(order, start).await
    }

    pub(crate) async fn run(&self, name: &str) -> WorkerId {
        self.submit(order("near", name)).await.unwrap().dispatch.id().clone()
    }

    pub(crate) async fn ended(&self, name: &str, code: u8) -> WorkerId {
        let id = self.run(name).await;
        self.near().lock().exit(&id, code);
        id
    }

    /// A dispatch whose start went out as far as that step, and was never heard of again.
    pub(crate) async fn unconfirmed(&self, name: &str, has_started: bool) -> WorkerId {
        const LOST: &[&str] = &["start on near", "seal on near"];
        const UNANSWERED: &[&str] = &["start on near: done", "seal on near"];
        let cut = self.failing(if has_started { UNANSWERED } else { LOST });
        match cut.submit(order("near", name)).await {
            Err(DispatchError::Unknown { dispatch, .. }) => dispatch.id().clone(),
            other => panic!("{other:?}"),
        }
    }

    /// Each outcome as `NAME OUTCOME` followed by the state or the reason, in order of name.
    pub(crate) async fn sweep(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.coordinator().sweep(|swept| lines.push(line(&swept))).await.unwrap();
        lines.sort();
        lines
    }

    pub(crate) async fn stored(&self, id: &WorkerId) -> Dispatch {
        self.direct().find(id).await.unwrap().unwrap()
    }

    pub(crate) async fn all(&self) -> Vec<Dispatch> {
        self.direct().list(Filter::default()).try_collect().await.unwrap()
    }

    fn direct(&self) -> Coordinator {
        Coordinator::new(self.ledger.clone(), Arc::new(self.clone()))
    }

    fn hooked_route(&self, name: &str) -> HookedRoute {
        HookedRoute { rig: self.clone(), name: name.to_owned() }
    }

    async fn step<T>(&self, step: &str, call: impl Future<Output = T>) -> Result<T, Failure> {
        let cut = || Failure::new("cut");
        (self.hook)(step).await.then_some(()).ok_or_else(cut)?;
        let done = call.await;
        (self.hook)(&format!("{step}: done")).await.then_some(done).ok_or_else(cut)
    }

    async fn store<T>(
        &self,
        step: &str,
        call: impl Future<Output = Result<T, LedgerError>>,
    ) -> Result<T, LedgerError> {
        self.step(step, call)
            .await
            .map_err(|cut| LedgerError::new(LedgerFault::Unreachable, &cut))?
    }
}

pub(crate) fn order(host: &str, name: &str) -> Order {
    Order::new(HostName::new(host), name.parse::<Name>().unwrap())
}

pub(crate) fn line(Swept { dispatch, outcome, .. }: &Swept) -> String {
    let (name, state) = (dispatch.id().name(), dispatch.state());
    match outcome {
        Outcome::Adopted => format!("{name} adopted {state}"),
        Outcome::Settled => format!("{name} settled {state}"),
        Outcome::Deferred(why) => format!("{name} deferred {}", why.code()),
    }
}

#[async_trait]
impl Ledger for Rig {
    async fn insert(&self, dispatch: &Dispatch) -> Result<bool, LedgerError> {
        self.store("insert", self.ledger.insert(dispatch)).await
    }
    async fn replace(&self, dispatches: &[Dispatch]) -> Result<Vec<Incarnation>, LedgerError> {
        self.store("replace", self.ledger.replace(dispatches)).await
    }
    async fn select(&self, selection: Selection) -> Result<Vec<Dispatch>, LedgerError> {
        self.store("select", self.ledger.select(selection)).await
    }
    async fn due_hosts(&self) -> Result<Vec<HostRef>, LedgerError> {
        self.store("due hosts", self.ledger.due_hosts()).await
    }
}

#[async_trait]
impl View for Rig {
    async fn shown(&self, dispatch: &Dispatch) -> Result<Option<Incarnation>, Failure> {
        self.step("shown", async { self.panes.lock().showing.get(dispatch.id()).copied() }).await
    }
    async fn bind(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        let bind = async {
            let host = self.hosts.lock().get(dispatch.host().name.as_str()).cloned();
            let holder = host.and_then(|host| host.lock().holder(dispatch.id().name()));
            self.panes
                .lock()
                .showing
                .extend(holder.map(|it| (dispatch.id().clone(), it.incarnation())));
        };
        self.step("bind", bind).await
    }
    async fn unbind(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        self.step("unbind", async { self.panes.lock().showing.remove(dispatch.id()) })
            .await
            .map(drop)
    }
    async fn settle(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        let settle =
            async { self.panes.lock().settled.insert(dispatch.id().clone(), dispatch.state()) };
        self.step("settle", settle).await.map(drop)
    }
}

impl Routes for Rig {
    fn route(&self, name: &HostName, _sought: Option<&HostIdentity>) -> Option<Arc<dyn Route>> {
        let is_known = self.hosts.lock().contains_key(name.as_str());
        is_known.then(|| Arc::new(self.hooked_route(name.as_str())) as _)
    }

    fn others(&self, name: &HostName) -> Vec<HostName> {
        self.hosts.lock().keys().map(HostName::new).filter(|other| other != name).collect()
    }
}

/// Leads to whichever host has the name at the moment of each call.
struct HookedRoute {
    rig: Rig,
    name: String,
}

impl HookedRoute {
    async fn call<T>(
        &self,
        verb: &str,
        call: impl FnOnce(&mut Machine) -> T,
    ) -> Result<T, Failure> {
        let call = async { call(&mut self.rig.host(&self.name).lock()) };
        self.rig.step(&format!("{verb} on {}", self.name), call).await
    }
}

#[async_trait]
impl ExitSource for HookedRoute {
    type Error = Failure;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, Failure> {
        self.call("inspect", |host| host.inspect(id)).await
    }
    async fn seal(&self, id: &WorkerId) -> Result<Seal, Failure> {
        self.call("seal", |host| host.seal(id)).await
    }
    async fn consume(&self, id: &WorkerId) -> Result<bool, Failure> {
        self.call("consume", |host| host.consume(id)).await
    }
}

#[async_trait]
impl Route for HookedRoute {
    async fn identity(&self) -> Result<HostIdentity, Failure> {
        self.call("identity", |host| HostIdentity::new(&host.identity)).await
    }
    async fn stop(&self, id: &WorkerId, _: Duration) -> Result<(), Failure> {
        self.call("stop", |host| host.stop(id)).await
    }
    async fn discard(&self, _: &WorkerId) -> Result<(), Failure> {
        self.call("discard", |_| ()).await
    }
    async fn news(&self) -> Result<NewsFeed, Failure> {
        let (listener, mut news) = tokio::sync::mpsc::unbounded_channel();
        self.call("news", |host| host.listeners.push(listener)).await?;
        Ok(stream::poll_fn(move |context| news.poll_recv(context)).map(Ok).boxed())
    }
}

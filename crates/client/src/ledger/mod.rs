//! The ledger of dispatches: where it is, and the verbs that read and settle it.

mod dispatch;
mod report;
mod routes;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use exeunt_exit_evidence::{Name, WorkerId};
use exeunt_recovery::{Coordinator, Database, Dispatch, Filter, HostName, Ledger, Tally};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

pub use self::report::{
    Abandoned, DispatchReport, DispatchStopped, Dispatched, Examined, Observed, SweepOutcome, Swept,
};
pub use self::routes::Dispatcher;
use self::routes::HostRoutes;
pub(crate) use self::routes::pinned_host;
use crate::remotes::LinkMode;
use crate::{Client, Error, ErrorCode, LOCAL, Result, Target};

const VARIABLE: &str = "EXEUNT_LEDGER";

/// A ledger that is opened when it is first needed.
#[derive(Default)]
pub(crate) struct LazyLedger {
    pub timeout: Option<Duration>,
    /// What came of the last attempt, and when that ended.
    opened: Mutex<Option<(Opened, Instant)>>,
}

type Opened = Result<Arc<dyn Ledger>>;

impl LazyLedger {
    pub(crate) fn with_timeout(timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..Self::default() }
    }

    /// Callers that waited for one attempt share its error. A later caller tries again.
    async fn open(&self, mut database: Database) -> Opened {
        let (asked_at, mut opened) = (Instant::now(), self.opened.lock().await);
        if let Some((result, at)) = &*opened
            && (result.is_ok() || *at > asked_at)
        {
            return result.clone();
        }
        if let Some(timeout) = self.timeout {
            database = database.with_timeout(timeout);
        }
        let result = database.open().await.map_err(Error::from);
        opened.insert((result, Instant::now())).0.clone()
    }
}

impl Client {
    /// No message repeats the text that names the database, which may hold a password.
    fn database(&self) -> Result<Database> {
        let bad = |source: &str, why: &dyn fmt::Display| {
            Error::new(ErrorCode::BadSettings, format!("cannot use {source}: {why}"))
        };
        let state = self.state()?;
        match (env::var_os(VARIABLE).filter(|text| !text.is_empty()), &self.settings().ledger) {
            (Some(text), _) => {
                let text = text.to_str().ok_or_else(|| bad(VARIABLE, &"it is not UTF-8"))?;
                text.parse().map_err(|why| bad(VARIABLE, &why))
            }
            (None, Some(text)) => text.parse().map_err(|why| bad("the setting `ledger`", &why)),
            (None, None) => Ok(Database::sqlite(state.dir.join("ledger.sqlite"))),
        }
    }

    /// The coordinator of the ledger, unless there is none yet. This makes none.
    pub async fn coordinator_if_any(&self) -> Result<Option<Coordinator>> {
        let is_absent =
            self.shared.state.is_none() || self.database().is_ok_and(|it| it.is_absent());
        if is_absent { Ok(None) } else { self.coordinator().await.map(Some) }
    }

    pub(crate) async fn coordinator(&self) -> Result<Coordinator> {
        let routes = Arc::new(HostRoutes(self.hosts().clone()));
        let coordinator = Coordinator::new(self.ledger.open(self.database()?).await?, routes);
        Ok(coordinator.with_timeout(self.ledger.timeout.unwrap_or(Coordinator::DEFAULT_TIMEOUT)))
    }

    /// A sweep must hear that a link is lost, in order to defer what is behind it.
    async fn sweeper(&self) -> Result<Coordinator> {
        self.with_new_links(LinkMode::FailingFast)?.coordinator().await
    }

    /// Settles each dispatch that is proved to have ended, adopts each that lives, and defers the rest.
    /// It never sends a signal.
    pub async fn recover(&self, mut each: impl FnMut(Swept)) -> Result<Tally> {
        Ok(self.sweeper().await?.sweep(|swept| each(swept.into())).await?)
    }

    /// Recovers for ever: it settles workers as they end, and retries what is deferred or has failed.
    /// It returns only if the ledger cannot be opened.
    pub async fn watch_dispatches(
        &self,
        mut each: impl FnMut(Result<Swept>),
    ) -> Result<Infallible> {
        let each = |swept: Result<_, _>| each(swept.map(Swept::from).map_err(Error::from));
        Ok(self.sweeper().await?.watch(each).await)
    }

    /// What the ledger holds, oldest first. No host is asked.
    pub async fn dispatches(
        &self,
        filter: Filter,
    ) -> Result<BoxStream<'static, Result<DispatchReport>>> {
        let listed = self.coordinator().await?.list(filter);
        Ok(listed.map_ok(DispatchReport).map_err(Error::from).boxed())
    }

    /// Puts a dispatch beside what its host says now. It changes nothing.
    pub async fn examine(&self, target: &Target) -> Result<Examined> {
        let (coordinator, dispatch) = self.locate_dispatch(target).await?;
        Ok(coordinator.look(&dispatch).await?.into())
    }

    /// Records the intent, stops the dispatch's worker, and settles it on proof.
    ///
    /// Unlike [`stop`](Self::stop), this needs the ledger, and signals no dispatch that is closed.
    pub async fn stop_dispatch(&self, target: &Target, grace: Duration) -> Result<DispatchStopped> {
        let (coordinator, dispatch) = self.locate_dispatch(target).await?;
        let stopped = coordinator.stop(&dispatch, grace).await?;
        Ok(DispatchStopped { swept: stopped.swept.into(), failure: stopped.failure })
    }

    /// Settles one dispatch, if it is proved to have ended. Its receipt is then no longer pinned.
    pub async fn recover_one(&self, target: &Target) -> Result<Swept> {
        let (coordinator, dispatch) = self.locate_dispatch(target).await?;
        Ok(coordinator.sweep_one(&dispatch).await.into())
    }

    /// Gives up on a dispatch, in this user's name. No signal is sent, and no death is claimed.
    pub async fn abandon(&self, target: &Target, reason: Option<String>) -> Result<Abandoned> {
        use exeunt_recovery::Abandoned::{Already, Now, Settled};
        let (coordinator, dispatch) = self.locate_dispatch(target).await?;
        let (dispatch, already) = match coordinator.abandon(&dispatch, operator(), reason).await? {
            Now(dispatch) => (dispatch, false),
            Already(dispatch) => (dispatch, true),
            Settled(dispatch) => {
                let (id, state) = (id_of(&dispatch), DispatchReport(dispatch).state());
                let message = format!("{id} is settled: {state}");
                return Err(Error::new(ErrorCode::Settled, message).about(id));
            }
        };
        Ok(Abandoned { dispatch: DispatchReport(dispatch), already })
    }
}

/// The user and the machine. In a container, a user may have no name.
fn operator() -> String {
    let uid = |_| rustix::process::geteuid().as_raw().to_string();
    let user = whoami::username().unwrap_or_else(uid);
    whoami::hostname().map_or(user.clone(), |machine| format!("{user}@{machine}"))
}

/// What the ledger calls that host.
pub(crate) fn host_name(on: Option<&Name>) -> HostName {
    HostName::new(on.map_or(LOCAL, Name::as_str))
}

pub(crate) fn id_of(dispatch: &Dispatch) -> Target {
    id_on(&dispatch.host().name, dispatch.id())
}

/// Another program may have stored a host's name that is none here. The id alone still finds its dispatch.
fn id_on(host: &HostName, id: &WorkerId) -> Target {
    Target::of(host.as_str().parse().ok().as_ref(), id)
}

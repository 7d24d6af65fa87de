//! The ledger's answers for other verbs, once a worker's receipt has moved there.

use exeunt_exit_evidence::{Reason, Verdict, WorkerId};
use exeunt_host::Worker;
use exeunt_recovery::{Coordinator, Dispatch, State};
use tokio::sync::OnceCell;

use super::entry::id_of;
use super::{Patience, about, database, find, host_of};
use crate::app::App;
use crate::fault::{Class, Fault};
use crate::report::Report;
use crate::target::Target;

/// The ledger is opened only if it is needed, and then once.
#[derive(Default)]
pub(crate) struct Settled(OnceCell<Option<Coordinator>>);

impl Settled {
    /// The newest dispatch of that name, if it is settled with an exit.
    pub(crate) async fn newest(&self, app: &App, target: &Target) -> Option<WorkerId> {
        let settled = self.dispatch(app, target).await.filter(|it| it.receipt().is_some());
        settled.map(|it| it.id().clone())
    }

    /// `None` where the ledger knows no better. One that cannot be read says so on stderr.
    pub(crate) async fn answer(&self, app: &App, target: &Target) -> Option<Result<Report, Fault>> {
        let dispatch = self.dispatch(app, target).await?;
        if dispatch.state() == State::NotStarted {
            let message = format!("{} never started", id_of(&dispatch));
            return Some(Err(about(Fault::new(Class::Failed, "not_started", message), &dispatch)));
        }
        let receipt = dispatch.receipt()?;
        let mut worker = Worker::unverifiable(dispatch.id().clone(), Reason::NoRecord);
        worker.verdict = Verdict::Exited(receipt.clone());
        // Whether they still run, only the host could have told.
        worker.survivors_unlisted = !receipt.survivors().is_empty();
        Some(Ok(Report::new(host_of(&dispatch).as_ref(), worker)))
    }

    async fn dispatch(&self, app: &App, target: &Target) -> Option<Dispatch> {
        let note = |fault: Fault| app.out.note(fault.message());
        let open = async || -> Result<_, Fault> {
            match database(app)?.is_absent() {
                true => Ok(None),
                false => Patience::default().coordinator(app).await.map(Some),
            }
        };
        let coordinator =
            self.0.get_or_init(async || open().await.map_err(note).unwrap_or_default());
        let found = find(coordinator.await.as_ref()?, target).await;
        let found = found.map_err(|error| note(error.into())).unwrap_or_default()?;
        if target.incarnation.is_some() {
            return Some(found);
        }
        // In a shared ledger, the name of a host may be some other coordinator's.
        let identity = app.hosts.find(target.on.as_ref())?.host.identity().await.ok()?;
        (identity.to_string() == found.host().identity.as_str()).then_some(found)
    }
}

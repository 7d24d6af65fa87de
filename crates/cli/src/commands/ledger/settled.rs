//! The ledger's answers for other verbs, once a worker's receipt has moved there.

use exeunt_exit_evidence::{Reason, Verdict};
use exeunt_host::Worker;
use exeunt_recovery::{Coordinator, Dispatch, State};
use tokio::sync::OnceCell;

use super::entry::id_of;
use super::{Patience, about, database, find, host_of};
use crate::app::{App, Located};
use crate::fault::{Class, Fault};
use crate::report::Report;
use crate::target::Target;

/// The ledger is opened only if it is needed, and then once.
#[derive(Default)]
pub(crate) struct Settled(OnceCell<Option<Coordinator>>);

impl Settled {
    /// As [`App::locate`], but a bare name's newest run may be a settled dispatch.
    ///
    /// Its host has no record of that run, and takes the name for an older one, or for none.
    pub(crate) async fn locate(&self, app: &App, target: &Target) -> Result<Located, Fault> {
        let located = app.locate(target).await;
        if target.incarnation.is_some() || database(app).is_ok_and(|it| it.is_absent()) {
            return located;
        }
        // A worker that still runs is its name's newest, so only an ended one costs a query.
        let held = match &located {
            Ok(it) if it.ask(async |host, id| host.status(id).await).await.is_ok_and(has_ended) => {
                Some(it.id.incarnation())
            }
            Err(fault) if fault.reason() == Some(Reason::NoRecord) => None,
            Ok(_) | Err(_) => return located,
        };
        let settled = self.dispatch(app, target).await.filter(|it| it.receipt().is_some());
        match settled.map(|it| it.id().incarnation()) {
            run if run > held => app.locate(&Target { incarnation: run, ..target.clone() }).await,
            _ => located,
        }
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

fn has_ended(worker: Worker) -> bool {
    worker.verdict.ending().is_some()
}

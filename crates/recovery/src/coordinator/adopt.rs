//! Binding the caller's view to the workers that live, and to no others.

use exeunt_detached::{Failure, report};
use futures_util::stream::{self, StreamExt};

use super::Coordinator;
use super::commit::Case;
use super::hosts::{IN_FLIGHT, VerifiedHost, within};
use crate::proof::Evidence;
use crate::{Deferral, Dispatch, View};

impl Coordinator {
    /// 1. The host has said that exactly this worker lives.
    /// 2. We bind the view, which may find its way by name.
    /// 3. Meanwhile the worker has ended and another has its name, or the host has been replaced.
    ///
    /// So the view and the host are both asked again, and any doubt undoes the binding.
    pub(super) async fn adopt(&self, verified: &VerifiedHost, cases: &mut [Case]) {
        let Some(view) = self.view.as_deref() else { return };
        let is_live = |case: &&mut Case| {
            case.dispatch.state().is_open() && matches!(case.evidence, Evidence::Started)
        };
        let mut live: Vec<&mut Case> = cases.iter_mut().filter(is_live).collect();
        let batch: Vec<&Dispatch> = live.iter().map(|case| &case.dispatch).collect();

        let bindings: Vec<_> =
            batch.iter().map(|it| within(self.timeout, bind(view, it))).collect();
        let bindings: Vec<_> = stream::iter(bindings).buffered(IN_FLIGHT).collect().await;
        let verdicts = verified.inspect(&batch).await;
        let verdicts = verdicts.unwrap_or_else(|why| vec![Err(why); batch.len()]);

        let mut rollbacks = Vec::new();
        for ((case, binding), verdict) in live.iter_mut().zip(bindings).zip(verdicts) {
            case.evidence = match binding {
                Ok(true) => Evidence::of_verdict(&case.dispatch, verdict),
                Ok(false) => Evidence::Missing(Deferral::ViewMismatch),
                Err(cause) => Evidence::Missing(Deferral::View(cause.to_string())),
            };
            if let Evidence::Missing(_) = case.evidence {
                rollbacks.push(within(self.timeout, view.unbind(&case.dispatch)));
            }
        }
        // Unbinding says nothing about the worker, so its dispatch stays deferred.
        let mut rollbacks = stream::iter(rollbacks).buffer_unordered(IN_FLIGHT);
        while let Some(undone) = rollbacks.next().await {
            report(undone, "undo the binding of a view");
        }
    }
}

/// Binds the view if it is empty, and returns whether it now shows exactly this worker.
async fn bind(view: &dyn View, dispatch: &Dispatch) -> Result<bool, Failure> {
    let mut shown = view.shown(dispatch).await?;
    if shown.is_none() {
        view.bind(dispatch).await?;
        shown = view.shown(dispatch).await?;
    }
    Ok(shown == Some(dispatch.incarnation()))
}

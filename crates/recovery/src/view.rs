//! The trait for the caller's own display of its workers.

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_exit_evidence::Incarnation;

use crate::Dispatch;

/// The caller's own picture of each dispatch: a pane, a tab, a row.
///
/// Give it to [`Coordinator::with_view`](crate::Coordinator::with_view). Every sweep then keeps it in
/// step, and [`sweep_one`](crate::Coordinator::sweep_one) does so for one dispatch on demand.
///
/// | The host proves | The view is asked |
/// |---|---|
/// | that the worker lives | `shown`; if that is empty, `bind` and `shown` again; then the host is asked again |
/// | the same, but the view or the second answer is in doubt | `unbind`, and the dispatch is deferred |
/// | that it ended, or never started | `settle`, before the ledger commits and the receipt is consumed |
/// | nothing | nothing |
///
/// A crash or a race can repeat any call, so a repeat must be harmless. Calls for different dispatches
/// overlap. A failure, or a silence past the coordinator's timeout, defers that one dispatch.
///
/// ```
/// use std::collections::HashMap;
///
/// use exeunt_recovery::evidence::{Incarnation, Name};
/// use exeunt_recovery::{Dispatch, Failure, View};
/// use parking_lot::Mutex;
///
/// /// One tab for each name, which a later worker of that name gets only once it is free.
/// struct Tabs(Mutex<HashMap<Name, Incarnation>>);
///
/// #[async_trait::async_trait]
/// impl View for Tabs {
///     async fn shown(&self, dispatch: &Dispatch) -> Result<Option<Incarnation>, Failure> {
///         Ok(self.0.lock().get(dispatch.id().name()).copied())
///     }
///
///     async fn bind(&self, dispatch: &Dispatch) -> Result<(), Failure> {
///         let id = dispatch.id();
///         self.0.lock().entry(id.name().clone()).or_insert(id.incarnation());
///         Ok(())
///     }
///
///     async fn unbind(&self, dispatch: &Dispatch) -> Result<(), Failure> {
///         self.0.lock().retain(|_, shown| *shown != dispatch.id().incarnation());
///         Ok(())
///     }
///
///     async fn settle(&self, dispatch: &Dispatch) -> Result<(), Failure> {
///         self.unbind(dispatch).await
///     }
/// }
/// ```
#[async_trait]
pub trait View: Send + Sync {
    /// The worker that is shown in this dispatch's place, if any is.
    async fn shown(&self, dispatch: &Dispatch) -> Result<Option<Incarnation>, Failure>;

    /// Shows this dispatch's live worker in its place, which was just found empty.
    ///
    /// It may find the worker by name, as long as [`shown`](Self::shown) then says which one it got.
    async fn bind(&self, dispatch: &Dispatch) -> Result<(), Failure>;

    /// Undoes what [`bind`](Self::bind) did for this dispatch, if anything. It must not end a worker.
    ///
    /// It is called even if this sweep bound nothing, since an earlier one may have crashed after
    /// binding. A place that was bound for another dispatch must be left as it is.
    async fn unbind(&self, dispatch: &Dispatch) -> Result<(), Failure>;

    /// Durably notes that the dispatch is over, whether or not it was ever bound.
    ///
    /// This coordinator neither commits the settlement nor consumes the receipt until this has
    /// succeeded. Another one may, so after a restart sweep each dispatch that is still on show.
    async fn settle(&self, dispatch: &Dispatch) -> Result<(), Failure>;
}

//! The port to what the caller shows of its workers.

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_exit_evidence::Incarnation;

use crate::Dispatch;

/// The caller's own picture of each dispatch: a pane, a tab, a row.
///
/// A crash or a race can repeat any call, so a repeat must be harmless. A failure defers that one
/// dispatch.
#[async_trait]
pub trait View: Send + Sync {
    /// The worker that is shown in this dispatch's place, if any is.
    async fn shown(&self, dispatch: &Dispatch) -> Result<Option<Incarnation>, Failure>;

    /// Shows this dispatch's live worker in its place, which was just found empty.
    async fn bind(&self, dispatch: &Dispatch) -> Result<(), Failure>;

    /// Undoes what [`bind`](Self::bind) did for this dispatch, if anything. It must not end a worker.
    async fn unbind(&self, dispatch: &Dispatch) -> Result<(), Failure>;

    /// Durably notes that the dispatch is over. The ledger commits only after this has succeeded.
    async fn settle(&self, dispatch: &Dispatch) -> Result<(), Failure>;
}

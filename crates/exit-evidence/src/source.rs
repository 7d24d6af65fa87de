//! The async interface for asking a local or remote host for evidence.

use async_trait::async_trait;
use exeunt_detached::{Failure, blocking};

use crate::{Detail, Seal, Store, Verdict, WorkerId};

/// A host that holds the records of some workers. An error from it is no evidence about any of them.
#[async_trait]
pub trait ExitSource: Send + Sync {
    /// Why a request got no answer.
    type Error: std::error::Error + Send + Sync + 'static;

    /// The verdict on exactly that incarnation. Asking consumes nothing.
    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, Self::Error>;

    /// Atomically finds that the start happened, or forbids it for good.
    async fn seal(&self, id: &WorkerId) -> Result<Seal, Self::Error>;

    /// Releases that receipt, pinned or not, and returns whether this call did so.
    ///
    /// It does nothing to a live or unknown worker, and never sends a signal.
    async fn consume(&self, id: &WorkerId) -> Result<bool, Self::Error>;
}

#[async_trait]
impl<D: Detail> ExitSource for Store<D> {
    type Error = Failure;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, Failure> {
        let (store, id) = (self.clone(), id.clone());
        blocking("inspect", move || store.inspect(&id).verdict).await
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, Failure> {
        let (store, id) = (self.clone(), id.clone());
        blocking("seal", move || store.seal(&id)).await?.map_err(Failure::new)
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, Failure> {
        let (store, id) = (self.clone(), id.clone());
        blocking("consume", move || store.consume(&id)).await?.map_err(Failure::new)
    }
}

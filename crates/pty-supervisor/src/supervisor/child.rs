//! The caller's handle on one supervised child.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::stdin::MAX_INPUT_CHUNK;
use super::{ChildId, InputError, Shared, StopError};
use crate::{Control, Mode, StopOptions};

/// One child of a [`Supervisor`](super::Supervisor), whichever generation of it is running.
/// Clones are cheap, and dropping one does nothing.
#[derive(Debug, Clone)]
pub struct Child {
    pub(super) id: ChildId,
    pub(super) shared: Arc<Shared>,
}

impl Child {
    /// What its notices are marked with.
    pub fn id(&self) -> ChildId {
        self.id
    }

    /// The generation that is running, to signal, resize or look at. It never reaches a later one.
    pub fn control(&self) -> Option<Control> {
        Some(self.shared.state.lock().running(self.id)?.control.clone())
    }

    /// Queues `bytes` for the generation that is running, and waits while the queue is full.
    ///
    /// Up to 4,096 bytes are queued whole or not at all. More than that can be cut short by an
    /// error or a cancellation, and can mingle with another caller's.
    ///
    /// # Errors
    /// If no generation is running, or its input is closed.
    pub async fn write(&self, bytes: &[u8]) -> Result<(), InputError> {
        let queue = self.queue()?;
        for chunk in bytes.chunks(MAX_INPUT_CHUNK) {
            queue.send(chunk.to_vec()).await.map_err(|_| InputError::Closed)?;
        }
        Ok(())
    }

    fn queue(&self) -> Result<mpsc::Sender<Vec<u8>>, InputError> {
        let mut state = self.shared.state.lock();
        let running = state.running(self.id).ok_or(InputError::NotRunning)?;
        running.input.clone().ok_or(InputError::Closed)
    }

    /// Gives the running generation an end of file, after all that is queued or being written. A
    /// canonical terminal gets it by its end-of-file key. Closing twice does nothing more.
    ///
    /// # Errors
    /// If no generation is running, or its terminal is raw.
    pub fn close_input(&self) -> Result<(), InputError> {
        let mut state = self.shared.state.lock();
        let running = state.running(self.id).ok_or(InputError::NotRunning)?;
        if running.control.mode() == Ok(Mode::Raw) {
            return Err(InputError::RawTerminal);
        }
        running.input = None;
        Ok(())
    }

    /// Ends the running generation's tree and what earlier ones left in the ledger, and cancels any
    /// restart. It begins when called, and goes on whether or not the result is awaited.
    ///
    /// # Errors
    /// Each tree that was not seen to be gone. If the live leader refused the first signal, nothing
    /// has changed: the ledger is left alone, and the child restarts as before.
    pub fn stop(
        &self,
        options: StopOptions,
    ) -> impl Future<Output = Result<(), StopError>> + use<> {
        self.shared.stop(Some(self.id), &options).finish()
    }
}

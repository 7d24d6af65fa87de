//! Everything that can be asked of a host.

use std::time::Duration;

use async_trait::async_trait;
use exeunt_exit_evidence::{ExitSource, Name, WorkerId};
use exeunt_pty_supervisor::{Sent, Signal};
use exeunt_screen::{Size, Snapshot};
use futures_util::stream::BoxStream;

use crate::{
    Attachment, Awaited, Condition, Cursor, Delivery, Event, HostError, HostId, Input, LogQuery,
    Piece, Start, Started, Stream, View, Worker,
};

/// Answers that come one by one. An error is the last item, and dropping a feed ends the request.
pub type Feed<T> = BoxStream<'static, Result<T, HostError>>;

/// The only authority on some workers.
///
/// Every operation names one incarnation, and checks it before it does anything. None has a time
/// limit of its own unless it says so: drop the future to stop waiting, which affects no worker.
#[async_trait]
pub trait Host: ExitSource<Error = HostError> {
    /// The random identity of this host. A host with another one knows nothing of these workers.
    async fn identity(&self) -> Result<HostId, HostError>;

    /// Starts a worker. Any error but [`HostError::StartUnknown`] means that this call ran nothing.
    async fn start(&self, start: Start) -> Result<Started, HostError>;

    /// The newest worker that was started under that name, even if its record has gone since.
    async fn resolve(&self, name: &Name) -> Result<Option<WorkerId>, HostError>;

    /// What is known of that worker now.
    async fn status(&self, id: &WorkerId) -> Result<Worker, HostError>;

    /// The live workers and the held exits, oldest first. Absence from this is no evidence.
    async fn list(&self) -> Result<Vec<Worker>, HostError>;

    /// Waits until the worker has exited or is unverifiable.
    ///
    /// By then its log is whole and its exit is among the [events](Self::events).
    async fn wait(&self, id: &WorkerId) -> Result<Worker, HostError>;

    /// Waits until the condition holds, or never can.
    async fn wait_for(&self, id: &WorkerId, condition: Condition) -> Result<Awaited, HostError>;

    /// Reads the worker's output. A log outlasts its receipt, until it is removed or dropped.
    async fn log(&self, id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>, HostError>;

    /// Ends the worker's whole tree, politely for the length of `grace`, and says what is left.
    ///
    /// For a worker that has exited, this ends the survivors that its receipt names.
    async fn stop(&self, id: &WorkerId, grace: Duration) -> Result<Worker, HostError>;

    /// Signals the worker's foreground job.
    async fn signal(&self, id: &WorkerId, signal: Signal) -> Result<Sent, HostError>;

    /// Consumes the receipt and deletes the log, and says whether there was either.
    ///
    /// A live worker is refused. A pinned receipt or an unverifiable record needs `force`, which
    /// signals nothing and claims no death.
    async fn remove(&self, id: &WorkerId, force: bool) -> Result<bool, HostError>;

    /// Says that whoever started the worker has been given its exit and its output.
    ///
    /// A host need then keep the receipt only while it is among the newest
    /// [`Limits::delivered`](crate::Limits::delivered) of that kind. One that ignores this keeps more.
    async fn mark_delivered(&self, _id: &WorkerId) -> Result<(), HostError> {
        Ok(())
    }

    /// Joins the worker's terminal.
    async fn attach(&self, id: &WorkerId, view: View) -> Result<Attachment, HostError>;

    /// The worker's screen as it is, or as it was at the exit.
    async fn screen(&self, id: &WorkerId) -> Result<Snapshot, HostError>;

    /// Resizes the worker's terminal, until a viewer attaches or types.
    async fn resize(&self, id: &WorkerId, size: Size) -> Result<(), HostError>;

    /// Writes to the worker's input, whole and with nobody else's bytes in between.
    async fn send(&self, id: &WorkerId, input: Input) -> Result<Delivery, HostError>;

    /// Stops reading one of the worker's outputs, as a reader that goes away does.
    ///
    /// A pipe breaks, and a terminal hangs up.
    async fn close_output(&self, id: &WorkerId, stream: Stream) -> Result<(), HostError>;

    /// The events past `after`, or all that are held. With `follow`, the feed never ends.
    async fn events(&self, after: Option<Cursor>, follow: bool) -> Result<Feed<Event>, HostError>;
}

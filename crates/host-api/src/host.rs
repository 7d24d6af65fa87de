//! Everything that can be asked of a host, each described once.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_exit_evidence::{ExitSource, Name, WorkerId};
use exeunt_pty_supervisor::{Sent, Signal};
use exeunt_screen::{Checkpoint, Size, Snapshot};
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value};

use crate::operations::operations;
use crate::{
    Attachment, Awaited, Condition, Cursor, Delivery, Event, HostError, HostId, Input, LogQuery,
    Piece, Resize, Start, Started, Stream, View, Worker,
};

type Result<T> = std::result::Result<T, HostError>;

/// Answers that come one by one. An error is the last item, and dropping a feed ends the request.
pub type Feed<T> = BoxStream<'static, Result<T>>;

/// What a proxy may do with a [`Call`] whose reply was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    /// It changes nothing, and is answered promptly. The loss is an error.
    Query,
    /// It changes nothing, and may take as long as the worker does or be part of a feed. It is sent again.
    Wait,
    /// It does something to the worker, so it is never sent twice.
    Command,
}

operations! {
    calls {
        /// What is known of that worker now.
        fn status(id) -> Result<Worker> as Status(Query);

        /// Waits until the worker has exited or is unverifiable.
        ///
        /// By then its log is whole and its exit is among the [events](Self::events).
        fn wait(id) -> Result<Worker> as Wait(Wait);

        /// Waits until the condition holds, or never can.
        fn wait_for(id, condition: Condition) -> Result<Awaited> as WaitFor(Wait);

        /// Ends the worker's whole tree, killing it once `grace` has passed, and says what is left.
        ///
        /// For a worker that has exited, this ends the survivors that its receipt names.
        fn stop(id, grace: Duration) -> Result<Worker> as Stop(Command);

        /// Signals the worker's foreground job.
        fn signal(id, signal: Signal) -> Result<Sent> as Signal(Command);

        /// Consumes the receipt and deletes the log, and says whether there was either.
        ///
        /// A live worker is refused. A pinned receipt or an unverifiable record needs `force`, which
        /// signals nothing and does not record an exit.
        fn remove(id, force: bool) -> Result<bool> as Remove(Command);

        /// Says that whoever started the worker has been given its exit and its output.
        ///
        /// A host may then evict the receipt sooner. One that ignores this only keeps more.
        fn mark_delivered(id) -> Result<()> as MarkDelivered(Command) { Ok(()) }

        /// The worker's screen as it is, or as it was at the exit.
        fn screen(id) -> Result<Snapshot> as Screen(Query);

        /// The sizes that its terminal took at those offsets, in order. The first of all is at 0.
        ///
        /// There are none for a worker on pipes, or for a log that was stored without them.
        fn sizes(id, offsets: Range<u64>) -> Result<Vec<Resize>> as Sizes(Wait) { Ok(Vec::new()) }

        /// The newest state of its terminal that is stored for that offset or an earlier one.
        fn checkpoint(id, offset: u64) -> Result<Option<Checkpoint>> as Checkpoint(Wait) { Ok(None) }

        /// Resizes the worker's terminal, until a viewer attaches or types.
        fn resize(id, size: Size) -> Result<()> as Resize(Command);

        /// Writes to the worker's input, whole and with nobody else's bytes in between.
        fn send(id, input: Input) -> Result<Delivery> as Send(Command);

        /// Types at the [`/dev/tty`](crate::Shown::TtyUse) of a worker on pipes. That does not wait behind its input.
        fn send_tty(id, keys: Vec<u8>) -> Result<()> as SendTty(Command) {
            Err(HostError::Unsupported("this host gives no worker a /dev/tty".to_owned()))
        }

        /// Stops reading one of the worker's outputs, so a pipe breaks and a terminal hangs up.
        fn close_output(id, stream: Stream) -> Result<()> as CloseOutput(Command);
    }
    others {
        /// The random identity of this host. A host with another one knows nothing of these workers.
        fn identity() -> Result<HostId>;

        /// Starts a worker. Any error but [`HostError::StartUnknown`] means that this call ran nothing.
        fn start(start: Start) -> Result<Started>;

        /// The newest worker that was started under that name, even if its record has gone since.
        fn resolve(name: &Name) -> Result<Option<WorkerId>>;

        /// The live workers and the held exits, oldest first. Absence from this is no evidence.
        fn list() -> Result<Vec<Worker>>;

        /// Reads the worker's output. A log outlasts its receipt, until it is removed or dropped.
        fn log(id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>>;

        /// The start of a worker's [captured](Start::capture_stdout) standard output, with no gap.
        ///
        /// Bytes were lost if this is shorter than both the limit and
        /// [`Notes::stdout_len`](crate::Notes::stdout_len). It is `None` if nothing was captured, if
        /// the log has been removed, and on a remote host, whose protocol has no such request.
        fn captured_stdout(id: &WorkerId) -> Result<Option<Vec<u8>>> { Ok(None) }

        /// Joins the worker's terminal.
        fn attach(id: &WorkerId, view: View) -> Result<Attachment>;

        /// The events past `after`, or all that are held. With `follow`, the feed never ends.
        fn events(after: Option<Cursor>, follow: bool) -> Result<Feed<Event>>;
    }
}

impl Answer {
    /// The worker whose verdict it carries, which a proxy must check or take note of.
    pub fn worker(&self) -> Option<&Worker> {
        match self {
            Self::Status(worker) | Self::Wait(worker) | Self::Stop(worker) => Some(worker),
            Self::WaitFor(Awaited::Ended(worker)) => Some(worker),
            Self::WaitFor(Awaited::Matched(_))
            | Self::Signal(_)
            | Self::Remove(_)
            | Self::MarkDelivered(())
            | Self::Screen(_)
            | Self::Sizes(_)
            | Self::Checkpoint(_)
            | Self::Resize(())
            | Self::Send(_)
            | Self::SendTty(())
            | Self::CloseOutput(()) => None,
        }
    }
}

impl fmt::Debug for dyn Host + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dyn Host")
    }
}

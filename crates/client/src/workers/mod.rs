//! The verbs on workers.

mod events;
mod launch;
mod list;
mod output;
mod prompt;
mod report;
mod stop;
mod wait;

pub use events::{EventKind, HostEvent};
pub use launch::{Io, Launch, Started};
pub(crate) use list::MAKE_ROOM;
pub use list::{Listing, WorkerFilter};
pub use output::{LogPiece, Resized, Screen};
pub use prompt::{Delivered, PromptOutcome, Prompted};
pub use report::{Exit, WorkerReport};
pub use stop::{Removed, Signalled, Stopped};
pub use wait::{Until, WaitOptions, WaitOutcome, Waited};

//! The verbs on workers.

mod launch;
mod list;
mod output;
mod plain;
mod prompt;
mod report;
mod stop;
mod wait;

pub use launch::{Io, Launch, Started};
pub(crate) use list::MAKE_ROOM;
pub use list::{Listing, WorkerFilter};
pub use output::{LogPiece, Resized, Screen};
pub use prompt::{Delivered, PromptOutcome, Prompted};
pub use report::{Exit, WorkerReport, is_helper};
pub use stop::{Removed, Signalled, Stopped};
pub use wait::{Until, WaitOptions, WaitOutcome, Waited};

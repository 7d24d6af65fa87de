//! Background work for tokio that has an owner, and whose failure is never lost.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

mod blocking;
mod cancel;
mod contain;
mod guarded;
mod handlers;
mod landing;
mod log;
mod outcome;
mod owner;
mod retirement;
mod root;
mod runner;
mod sequence;
mod single_flight;
mod work;

pub use blocking::{blocking, on_thread};
pub use cancel::{Cancel, Cancelled, is_cancellation};
pub use exeunt_error_boundary::{BoxError, Description, Failure, describe, escaped};
pub use guarded::{TimedOut, guarded, ignore, report};
pub use handlers::{Handlers, Reply};
pub use log::{Label, install_panic_hook};
pub use owner::{Owner, Unfinished};
pub use retirement::{Phase, Retired, Retirement};
pub use root::{Exit, Flush, Root};
pub use runner::Runner;
pub use single_flight::{Flight, SingleFlight};
pub use work::Work;

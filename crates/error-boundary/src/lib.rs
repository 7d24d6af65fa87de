//! Describe any error or panic without failing, and write diagnostics that never fail the work.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

mod catch;
mod chain;
mod describe;
mod failure;
#[cfg(feature = "sink")]
mod sink;
mod text;

pub use catch::{capture_panics, catch};
pub use chain::find_cause;
pub use describe::{Description, describe, describe_panic};
pub use failure::{BoxError, Failure};
#[cfg(feature = "sink")]
pub use sink::{Sink, SinkError, SinkHandle, SinkLayer};
pub use text::{Escaped, escaped};

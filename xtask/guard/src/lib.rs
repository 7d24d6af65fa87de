#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod baseline;
mod error;
mod finding;
mod format;
mod guard;
mod index;
mod manifest;
mod markers;
mod setup;
mod sources;
mod survey;
mod syntax;
mod test_code;

pub use error::Error;
pub use finding::{Finding, Position, Report, Rule};
pub use format::Format;
pub use guard::Guard;

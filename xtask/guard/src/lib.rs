#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod baseline;
mod finding;
mod guard;
mod markers;
mod syntax;

pub use finding::{Finding, Position, Report, Rule};
pub use guard::{Error, Guard};

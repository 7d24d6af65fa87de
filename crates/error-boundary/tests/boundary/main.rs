//! The crate's promises, through its public API.
#![cfg(test)]

mod descriptions;
mod failures;
mod hostile;
mod panics;
mod program;
#[cfg(feature = "sink")]
mod sink_bounds;
#[cfg(feature = "sink")]
mod sink_faults;
#[cfg(feature = "sink")]
mod sink_lines;
mod through_anyhow;

//! The black-box suite. It drives the real binary with real terminals and signals.
//!
//! Every test has a state directory of its own, and signals only what it started.
#![cfg(test)]

mod console;
#[cfg(target_os = "linux")]
mod faults;
mod formats;
mod ledger;
mod remote;
mod serving;
mod strangers;
mod support;
mod tasks;
mod terminal;
mod workers;

//! The crate's promises, through its public API.
#![cfg(test)]

mod awaiting;
mod cancellation;
#[cfg(feature = "drafts")]
mod drafts;
#[cfg(feature = "forks")]
mod forks;
mod hostile;
mod in_place;
#[cfg(feature = "local")]
mod local;
mod owners;
#[cfg(feature = "pool")]
mod pool;
mod processes;
mod retirement;
mod roots;
mod runtimes;
mod single_flight;
mod spans;
mod starting;
mod support;
mod table;

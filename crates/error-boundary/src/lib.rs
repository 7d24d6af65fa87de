//! Describe any error or panic without failing, and write diagnostics that never fail the work.
//!
//! Code that reports a failure must not fail itself, yet it runs other people's `Display`, `source`
//! and `Drop`. This crate runs them for you, and always returns one bounded line.
//!
//! Start at [`describe`] for an error that you can borrow, and at [`Failure`] to carry one.
//!
//! ```
//! use std::fmt;
//! use exeunt_error_boundary::Failure;
//!
//! #[derive(Debug)]
//! struct Touchy(u16);
//! impl std::error::Error for Touchy {}
//! impl fmt::Display for Touchy {
//!     fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
//!         write!(f, "status {}\n", self.0)?;
//!         panic!("no text for that status")
//!     }
//! }
//!
//! let failure = Failure::new(Touchy(418));
//! assert_eq!(failure.to_string(), r"status 418\n<formatter panicked>");
//! assert_eq!(failure.downcast_ref::<Touchy>().map(|touchy| touchy.0), Some(418));
//! ```
//!
//! [`catch`] turns a panic into a `Failure`. The `sink` feature adds `Sink`, a `tracing` layer that
//! writes a private, bounded log file for each process (Unix only).
//!
//! # Promises
//! - Any error or payload gives bounded text (`every_hostile_error_has_its_fixed_description`,
//!   `any_chain_gives_one_bounded_line`).
//! - The original is carried unchanged (`the_original_error_survives_being_described`), and is safe
//!   to drop (`a_destructor_that_always_panics_again_is_given_up_on`).
//! - An error that came through `anyhow` can be downcast (`an_error_keeps_its_type_through_anyhow`).
//! - No value can forge a line of the log (`no_value_can_forge_a_line`).
//! - A failing sink says so once and never fails the work (`a_failing_sink_says_so_once`).
//!
//! # Not promised
//! - Nothing survives an abort. A stack overflow, a failed allocation and a panic in a destructor
//!   during unwinding all abort, and under `panic = "abort"` so does any panic.
//! - A formatter that never returns is never left. One that writes without end is stopped, if it
//!   heeds the error that its write returns.
//! - What a value does while it is described, such as starting a thread, is not undone.
//!
//! # Layer
//! Uses no other crate of this project. Knows nothing of tasks or child processes.
#![deny(missing_docs, unreachable_pub)]

mod cast;
mod catch;
mod chain;
mod describe;
mod failure;
#[cfg(all(feature = "sink", unix))]
mod sink;
mod text;

pub use catch::{capture_panics, catch};
pub use chain::find_cause;
pub use describe::{Description, describe, describe_panic};
pub use failure::{BoxError, Failure};
#[cfg(all(feature = "sink", unix))]
pub use sink::{Sink, SinkError, SinkHandle, SinkLayer};
pub use text::{Escaped, escaped};

#[cfg(all(feature = "sink", not(unix)))]
compile_error!("the feature `sink` of exeunt-error-boundary needs Unix");

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

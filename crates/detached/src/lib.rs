//! Background work for tokio that has an owner, and whose failure is never lost.
//!
//! A dropped join handle makes a failure silent. Here there is no handle to drop: work is started
//! under a label, and its result, error, panic or cancellation always reaches a handler or the log.
//!
//! Start at [`Owner`], and hand its [`Runner`] to the code that has work to start.
//!
//! ```
//! use std::time::Duration;
//! use exeunt_detached::{Cancelled, Handlers, Owner};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), exeunt_detached::Unfinished> {
//! let owner = Owner::new("server");
//! let runner = owner.runner();
//!
//! runner.run_detached("watch the settings", |cancel| async move {
//!     cancel.cancelled().await;
//!     Err(Cancelled)
//! });
//! runner.run_owned(
//!     "parse the port",
//!     |_| async { "8080".parse::<u16>() },
//!     Handlers::on_result(|port: u16| println!("port {port}"))
//!         .on_error(|failure| println!("no port: {failure}")),
//! );
//!
//! owner.cancel();
//! owner.join(Duration::from_secs(5)).await
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | start work whose result nobody consumes | [`Runner::run_detached`], [`run_blocking`](Runner::run_blocking), [`run_thread`](Runner::run_thread) |
//! | start work and act on its outcome | [`Runner::run_owned`] with [`Handlers`] |
//! | start work and await its value, as in a `select!` loop | [`Runner::run_awaitable`] |
//! | start work that is not `Send`, with the default feature `local` | [`Runner::run_local`] with [`LocalHandlers`], [`run_local_detached`](Runner::run_local_detached) |
//! | wait for work in place | [`guarded`], [`blocking`], [`on_thread`] |
//! | let an error go, on purpose | [`ignore`], [`report`] |
//! | start and end a process | [`Root`], [`install_panic_hook`] |
//! | take something out of service | [`Retirement`] |
//! | admit one launch at a time | [`SingleFlight`] |
//!
//! Three features add parts for interactive programs: `drafts` (`Focus`, `Drafts`), `forks` (`Focus`,
//! `ForkOutcome`) and `pool` (`OwnerPool`).
//!
//! # Promises
//! - The factory runs before the call returns (`the_factory_runs_before_the_call_returns`).
//! - A failure is logged once and goes to one handler, whatever it is made of
//!   (`every_hostile_value_in_every_phase_follows_the_table`).
//! - A cancellation is known by its type (`text_never_makes_a_cancellation`), and a failure of
//!   `on_result` is never one (`an_on_result_failure_is_never_a_cancellation`).
//! - Work that a runtime drops is accounted for (`a_runtime_shutdown_reaches_on_cancel`).
//! - A failure that no `tracing` subscriber takes goes to stderr
//!   (`with_no_subscriber_failures_go_to_stderr`, `a_failure_that_a_filter_drops_goes_to_stderr`).
//! - Its line is in the span in which the work was started (`a_failure_is_logged_in_its_starters_span`).
//! - A failure that nobody awaits is logged (`a_failure_that_nobody_awaits_is_logged_and_notified`).
//! - No step of an exit or a retirement can skip the next (`no_exit_step_can_skip_the_rest`,
//!   `a_failed_phase_does_not_skip_the_rest`).
//!
//! # Not promised
//! Nothing survives an abort of the process, which under `panic = "abort"` includes any panic. A time
//! limit cannot interrupt a future that blocks its thread. An error's own text is logged, so it
//! must hold no secret.
//!
//! # Layer
//! Uses `exeunt-error-boundary`. Knows nothing of processes or terminals.
// Not `forbid`, which the `smallbox!` macro cannot expand under. No `unsafe` is written here.
#![deny(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

mod awaitable;
mod blocking;
mod cancel;
mod contain;
mod delivery;
#[cfg(feature = "drafts")]
mod drafts;
#[cfg(feature = "forks")]
mod fork;
mod guarded;
mod handlers;
mod landing;
#[cfg(feature = "local")]
mod local;
mod log;
#[cfg(any(feature = "drafts", feature = "forks"))]
mod operation;
mod outcome;
mod owner;
#[cfg(feature = "pool")]
mod pool;
mod registry;
mod retirement;
mod root;
mod runner;
mod sequence;
mod single_flight;
mod work;

pub use awaitable::Awaitable;
pub use blocking::{blocking, on_thread};
pub use cancel::{Cancel, Cancelled, is_cancellation};
#[cfg(feature = "drafts")]
pub use drafts::{Drafts, NotSubmitted};
pub use exeunt_error_boundary::{BoxError, Description, Failure, describe, escaped};
#[cfg(feature = "forks")]
pub use fork::{Fork, ForkOutcome, Navigation, Placement, Settlement};
pub use guarded::{TimedOut, guarded, ignore, report};
pub use handlers::{Handlers, Reply};
#[cfg(feature = "local")]
pub use local::{LocalHandlers, LocalReply};
pub use log::{Label, install_panic_hook};
#[cfg(any(feature = "drafts", feature = "forks"))]
pub use operation::{Focus, Operation, OperationId, Stale};
pub use owner::{Owner, Unfinished};
#[cfg(feature = "pool")]
pub use pool::{NotParked, OwnerPool, Retire, UncleanShutdown};
pub use retirement::{Phase, Retired, Retirement};
pub use root::{Exit, Flush, Root};
pub use runner::Runner;
pub use single_flight::{Flight, SingleFlight};
pub use work::Work;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

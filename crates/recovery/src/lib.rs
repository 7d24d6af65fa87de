//! A ledger of the workers that an orchestrator is responsible for, settled only on proof.
//!
//! Start at [`Coordinator`]. It [dispatches](Coordinator::dispatch) a worker by writing it down
//! first. After any crash, a [sweep](Coordinator::sweep) adopts each worker that lives, settles each
//! that is proved to have ended, and defers the rest.
//!
//! ```no_run
//! use std::sync::Arc;
//! use exeunt_recovery::{Coordinator, Ledger, LedgerError, Routes};
//!
//! async fn recover(ledger: Arc<dyn Ledger>, routes: Arc<dyn Routes>) -> Result<(), LedgerError> {
//!     let coordinator = Coordinator::new(ledger, routes);
//!     let tally = coordinator.sweep(|swept| println!("{}: {:?}", swept.dispatch.id(), swept.outcome));
//!     println!("{} deferred", tally.await?.deferred);
//!     Ok(())
//! }
//! ```
//!
//! | Trait | Stands for | Provided |
//! |---|---|---|
//! | [`Routes`], [`Route`] | the hosts | by you; `examples/orchestrator.rs` has one |
//! | [`Ledger`] | storage | by `Database`, with the features `sqlite` (default) and `postgres` |
//! | [`View`] | your panes, tabs or rows | by you, if you have any |
//!
//! # Promises
//! - No worker is unknown to the ledger, and none starts twice
//!   (`a_crash_at_any_step_of_a_dispatch_loses_and_repeats_nothing`).
//! - Absence, another run's exit and a lost link settle nothing (`absence_settles_nothing`,
//!   `another_runs_exit_settles_nothing`, `a_transport_error_settles_nothing`).
//! - Only the host that a worker was sent to can settle it (`another_host_is_never_asked_instead`).
//! - A receipt is consumed only after its settlement is durable (`a_failed_commit_keeps_the_receipt`).
//! - A view is never left bound to a name's next holder
//!   (`a_binding_to_a_successor_is_rolled_back_and_settles_nothing`).
//! - Only [`Coordinator::stop`] signals anything (`a_sweep_never_stops_a_worker`).
//!
//! # Not promised
//! An exit is a fact about a process, and does not say that its work succeeded. The ledger keeps
//! every dispatch, so it only grows.
//!
//! # Layer
//! Uses `exeunt-exit-evidence`. Knows nothing of keepers or transports. It needs Tokio's timers, and
//! for PostgreSQL its IO.
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod coordinator;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod database;
mod dispatch;
mod filter;
mod host;
mod ledger;
mod order;
mod outcome;
mod proof;
mod view;

pub use coordinator::{
    Abandoned, Coordinator, DispatchError, Dispatched, Launch, Look, Remedy, Stopped,
};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use database::{Database, InvalidDatabase};
pub use dispatch::{Abandonment, Dispatch, State};
pub use exeunt_detached::Failure;
/// The crate whose ids, verdicts and receipts this one's interface is made of.
pub use exeunt_exit_evidence as evidence;
pub use filter::Filter;
pub use host::{HostIdentity, HostName, HostRef, News, NewsFeed, Route, Routes};
pub use ledger::{Ledger, LedgerError, LedgerFault, Selection};
pub use order::Order;
pub use outcome::{Deferral, Outcome, Swept, Tally};
pub use view::View;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

//! The [`Host`] trait, with its requests, replies and errors.
//!
//! A host starts workers, and is the only authority on how they ended. `exeunt-host` has the one on
//! this machine, and `exeunt-relay` has the remote host and the router. To write one, see [`backend`].
//!
//! ```
//! use exeunt_host_api::{Host, HostError, Start, evidence::Ending};
//!
//! async fn tests_pass(host: &dyn Host) -> Result<bool, HostError> {
//!     let id = host.start(Start::new("make")?.args(["test"])).await?.worker.id;
//!     Ok(host.wait(&id).await?.verdict.ending() == Some(Ending::Code(0)))
//! }
//! ```
//!
//! # Promises
//! `exeunt-relay` runs one conformance suite against every kind of host. Among its rules:
//! - A request touches only the incarnation that it names (`a_stale_id_touches_no_successor`).
//! - An exit is held until it is consumed (`an_exit_is_held_until_it_is_consumed`).
//!
//! # Not promised
//! A [`HostError`] is no evidence about how a worker ended.
//!
//! # Layer
//! Knows nothing of keepers, state directories or transports.
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod attachment;
mod condition;
mod error;
mod event;
mod host;
mod input;
mod log;
mod operations;
mod os_text;
mod rules;
mod start;
mod turn;
mod worker;

pub use attachment::{Attachment, Shown, TtyUse, Typed, View};
pub use condition::{Awaited, Condition, Match};
pub use error::{HostError, LinkFault};
pub use event::{Change, Cursor, Entry, Event, HostId, InvalidCursor};
pub use host::{Feed, Host};
pub use input::{Delivery, Input};
pub use log::{LogQuery, Missing, Piece, Resize, Stream};
pub use rules::StatusRule;
pub use start::{DEFAULT_GRACE, Start, Started};
pub use turn::{Turn, TurnEnd};
pub use worker::{Notes, Run, Survivor, Usage, Worker};
/// The crates whose types this one's interface is made of.
pub use {
    exeunt_exit_evidence as evidence, exeunt_pty_supervisor as supervisor, exeunt_screen as screen,
};

/// What only the implementers of a host need.
///
/// A host that runs workers implements [`Host`]. One that passes requests on implements
/// [`Proxy`](backend::Proxy), which makes it a `Host`.
pub mod backend {
    pub use crate::condition::ConditionKind;
    pub use crate::host::{Answer, Call, CallKind, Proxy};
    pub use crate::os_text::OsText;
    pub use crate::rules::{Rules, ScreenText};
    pub use crate::start::{Io, Stdin};
}

/// The variable in which every worker finds its own id.
pub const WORKER_ID_VARIABLE: &str = "EXEUNT_WORKER_ID";

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

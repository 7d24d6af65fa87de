//! One screen for every worker, dispatch and task: which are working, which need an answer, and how
//! the rest ended.
//!
//! Start at [`Console`]. It takes over the terminal until the user leaves, and gives a [`Farewell`].
//! It acts through a [`Client`](client::Client), and asks your [`Surroundings`] for agents and for attaching.
//!
//! ```no_run
//! use std::sync::Arc;
//! use exeunt_console::{Console, attach::Tasks, detached::Owner, host::Host};
//!
//! async fn look(host: Arc<dyn Host>, tasks: Tasks) -> Result<(), exeunt_console::Error> {
//!     let farewell = Console::new(Owner::new("console"), host, tasks).run().await?;
//!     farewell.resumable.iter().for_each(|task| println!("{task} is resumable"));
//!     Ok(())
//! }
//! ```
//!
//! # Promises
//! - A worker whose host is out of reach is unverifiable, and never gone
//!   (`an_unreachable_hosts_workers_are_unverifiable`).
//! - What is destructive asks first, and reaches only what was on the screen
//!   (`a_confirmed_stop_is_for_the_incarnation_that_was_shown`).
//! - A write that is stale or refused gives its draft back (`identical_drafts_that_fail_both_come_back`),
//!   and one whose outcome is unknown is not sent again (`a_write_of_unknown_fate_is_shown_and_not_resent`).
//! - A fork that the user has left behind waits for them (`a_superseded_fork_leaves_the_view_alone`).
//!
//! # Not promised
//! The draft and the queue are in memory until the exit, so `SIGKILL` loses them. Keeping your own
//! diagnostics off the terminal meanwhile is up to you.
//!
//! # Layer
//! Uses `exeunt-client`, and holds no policy of its own. It needs
//! a tokio runtime with IO and timers, and handles the signals that would end the process.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

mod console;
mod editor;
mod event_loop;
mod exit;
mod flows;
mod state;
mod text;
mod tty;
mod view;

pub use async_trait::async_trait;
pub use console::{Console, Error, Surroundings};
pub use editor::Editor;
use exeunt_client::LOCAL;
pub use exit::Farewell;
/// The crates whose types this one's interface is made of.
pub use {
    exeunt_attach as attach, exeunt_client as client, exeunt_detached as detached,
    exeunt_host as host, exeunt_recovery as recovery,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

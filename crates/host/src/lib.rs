//! Runs commands that outlive their client, and says truthfully how each one ended.
//!
//! Start at [`Host`], and at [`LocalHost`] for the one on this machine. There is no daemon: each
//! worker has a small *keeper* for its parent, which holds its terminal, writes its log, records its
//! exit and ends with the last of its descendants. Your program can be its own keeper, so nothing
//! else need be installed.
//!
//! ```no_run
//! use exeunt_host::{Host, Keepers, Limits, LocalHost, Start};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     exeunt_host::become_keeper_if_asked(|_state_dir| {});
//!
//!     let host = LocalHost::open("/var/tmp/my-workers", Keepers::ThisProgram, Limits::default())?;
//!     let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
//!     runtime.block_on(async {
//!         let id = host.start(Start::new("make")?.args(["test"])).await?.worker.id;
//!         // Any process can do this, at any later time.
//!         println!("{:?}", host.wait(&id).await?.verdict.ending());
//!         Ok(())
//!     })
//! }
//! ```
//!
//! # Promises
//! - No worker runs unrecorded, and none starts twice (`an_incarnation_starts_at_most_once`).
//! - On Linux a keeper that is killed is replaced by a second process, its *holder*, and that costs no
//!   byte and no status (`a_keeper_that_is_killed_at_any_step_costs_nothing`).
//! - Whoever has the verdict can read every byte (`the_whole_log_is_there_with_the_verdict`).
//! - Output that passes through a child of the worker is waited for, and a keeper that is a process
//!   stays until the last descendant has gone, so a later stop finds every daemon.
//! - A request touches only the incarnation that it names (`a_stale_id_touches_no_successor`).
//! - What a log has lost is stated (`a_reader_is_told_what_the_limit_dropped`).
//! - No viewer holds a terminal's worker up unless it asks to
//!   (`a_stalled_viewer_skips_ahead_to_a_repaint`).
//! - A terminal's query gets one answer (`a_query_is_answered_by_the_keeper_and_kept_from_viewers`).
//! - A [prompt](Input::prompt) is not typed into a dialog that the worker's status or
//!   [rules](StatusRule) show (`a_prompt_is_not_typed_into_a_dialog`).
//! - Each exit is among the events exactly once (`events_come_in_order_and_resume_at_a_cursor`).
//!
//! # Not promised
//! A keeper that is killed together with its holder takes the worker's terminal and exit status with it. The worker is then
//! still `live` for as long as it runs, and afterwards its status is unknown.
//!
//! # Layer
//! Implements and re-exports `exeunt-host-api`. Knows nothing of ssh, ledgers or tasks.
#![deny(missing_docs)]

mod connection;
mod failpoint;
mod holder;
mod home;
mod keeper;
mod local;
mod log;
mod orphans;
mod os;
mod protocol;
mod role;
mod segments;
mod stored;
mod systemd;
mod terminal;
mod terminal_log;

pub use exeunt_host_api::*;
pub use home::Limits;
pub use keeper::entry::become_keeper_if_asked;
pub use local::{Keepers, LocalHost};
pub use os::allow_descriptors;
pub use systemd::Unit;
#[cfg(feature = "emulator")]
pub use terminal_log::Replayed;
pub use terminal_log::{TerminalEvent, TerminalLog};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

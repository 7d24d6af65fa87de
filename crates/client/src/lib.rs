//! The `exeunt` command as a library: workers, dispatches and tasks, here or on other machines.
//!
//! Start at [`Client`]. Each verb of the command is one of its methods. What a method returns
//! serializes to that verb's `--json` line, and [`schema`] describes those lines.
//!
//! ```no_run
//! use exeunt_client::{Client, Launch, WaitOptions};
//!
//! # async fn build() -> Result<(), Box<dyn std::error::Error>> {
//! // `main` begins with `host::become_keeper_if_asked`.
//! let client = Client::builder().open()?;
//! let started = client.start(&Launch::new(["make", "test"]).on("box".parse()?), None).await?;
//! let waited = client.wait(&started.worker.target, &WaitOptions::default()).await?;
//! println!("{}", waited.worker);
//! # Ok(())
//! # }
//! ```
//!
//! # Promises
//! - A name means the same run to every verb (`a_settled_dispatch_is_its_name_s_run_for_every_verb`).
//! - A dispatch is stopped through the ledger, whichever front asks
//!   (`a_plain_stop_of_a_dispatch_goes_through_the_ledger`).
//! - Every [`Error`] has a [code](ErrorCode) that the schema lists (`every_error_code_is_in_the_schema_and_the_manual`).
//! - Nothing is printed. What a person should hear meanwhile goes to [`Client::on_warning`].
//!
//! # Not promised
//! Requests such as [`Launch`] will gain fields, so end a literal with `..Default::default()`.
//! An agent's turn outlives this program, a task is queued, and `notify` is run, only with
//! [`Builder::task_executor`].
//!
//! # Layer
//! Uses every crate but the fronts. Knows nothing of arguments, colours or the user's terminal. It
//! needs a Tokio runtime with IO and timers.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

mod attention;
mod client;
mod delegate;
mod doctor;
mod error;
mod events;
mod files;
mod hosts;
mod install;
mod ledger;
mod notify;
mod pools;
mod program;
mod prune;
mod remotes;
mod resolve;
mod resume;
mod rpc;
mod schema;
mod settings;
mod target;
mod tasks;
pub mod words;
mod work;
mod workers;
mod worktrees;

pub use attention::{Attention, Need, Succession};
pub use client::{Builder, Client};
pub use delegate::Delegate;
pub use doctor::{Check, CheckOutcome, Finding, doctor};
pub use error::{Error, ErrorCode, ErrorReport, Result};
pub use events::{EventKind, Happened, HostEvent, Since, Subject, TaskEvent};
pub use hosts::{Hosts, LOCAL, Scope};
pub use install::HostInstalled;
pub use ledger::{
    Abandoned, DispatchReport, DispatchStopped, Dispatched, Dispatcher, Examined, Observed,
    SweepOutcome, Swept,
};
pub use prune::{PruneFilter, Pruned};
pub use remotes::{HostRemoved, HostReport};
pub use resume::Resumed;
pub use schema::{JsonLine, schema};
pub use settings::{HostSettings, Settings, make_state_dir};
pub use target::Target;
pub use tasks::{
    Answered, ForkPoint, ForkResult, Forked, GroupChange, GroupReport, Interrupted, MessageReport,
    MessageStatus, PlanOptions, TaskChanges, TaskFilter, TaskJournal, TaskListing, TaskOutput,
    TaskRef, TaskRemoved, TaskReport, TaskRequest, TaskTarget, TaskWait, TimedOut, TurnReport,
};
pub use work::{Work, WorkFilter, WorkKind, WorkListing};
pub use workers::{
    Delivered, Exit, Io, Launch, Listing, LogPiece, PromptOutcome, Prompted, Removed, Resized,
    Screen, Signalled, Started, Stopped, Until, WaitOptions, WaitOutcome, Waited, WorkerFilter,
    WorkerReport, is_helper,
};
pub use worktrees::{Diff, WorktreeRequest};
/// The crates whose types this one's interface is made of.
pub use {
    exeunt_attach as attach, exeunt_detached as detached, exeunt_executors as executors,
    exeunt_host as host, exeunt_kubernetes as kubernetes, exeunt_recovery as recovery,
    exeunt_relay as relay,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

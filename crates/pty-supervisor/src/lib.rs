//! Runs processes on a PTY or on pipes, reports exactly how they ended, and ends their whole trees.
//!
//! Start at [`Spec`], which spawns a [`Process`]. Read that for output and the exit, write to its
//! [`Input`], and signal or stop it through its [`Control`]. A [`Supervisor`] runs many of them,
//! with restarts. A [`Tree`] reaches processes that are not our children. A program with no async
//! runtime starts at [`sync`]. With [`handover`], another process carries on when the supervisor dies.
//!
//! ```
//! use exeunt_pty_supervisor::detached::Owner;
//! use exeunt_pty_supervisor::{Event, Mode, Size, Spec};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let owner = Owner::new("example");
//! let spec = Spec::new("sh").args(["-c", "stty size; exit 7"]).pty(Size::default(), Mode::Raw);
//! let mut process = spec.spawn(&owner.runner())?;
//!
//! let (mut buffer, mut output) = ([0; 4096], Vec::new());
//! while let Some(event) = process.next(&mut buffer).await? {
//!     match event {
//!         Event::Output { len, .. } => output.extend_from_slice(&buffer[..len]),
//!         Event::Exited(exit) => assert_eq!(exit.status.code(), Some(7)),
//!     }
//! }
//! assert_eq!(output, b"24 80\n");
//! # Ok(())
//! # }
//! ```
//!
//! # Promises
//! - One exit comes, after the last output (`the_tail_of_the_output_is_never_lost`).
//! - A supervisor's child has one exit, however it ends (`each_child_has_one_exit_however_it_ends`).
//! - One thread can write and read any amount (`one_thread_sends_two_megabytes_through_cat`).
//! - A program that never ran is an error, not an exit (`a_missing_interpreter_is_no_exit_127`).
//! - A process starts clean (`no_signal_is_ignored_or_blocked`).
//! - A failed signal is always an error, and explains itself
//!   (`a_failure_on_a_group_gives_all_five_facts`).
//! - No signal goes to a pid that has changed hands (`a_reaped_process_is_sent_nothing`,
//!   `a_recycled_pid_is_left_alone`).
//! - A stop is complete only when it has seen the tree gone, and names what it could not end
//!   (`what_cannot_be_ended_is_a_survivor_with_its_error`).
//! - Unless asked, it makes no one a subreaper and reaps only its own children
//!   (`unasked_it_adopts_nothing_and_reaps_no_one_elses_child`).
//!
//! # Not promised
//! A daemon that has left both its session and its parent is out of sight, unless
//! [its orphans are adopted](Spec::adopt_orphans), which takes Linux. Without pidfds (macOS, Linux
//! before 5.3) a descendant's identity is checked just before its signal, not atomically with it.
//!
//! # Features
//! - `portable-pty`: the module `portable`, which implements that crate's traits.
//! - `serde`: `Serialize` and `Deserialize` for signals, ids, launch and signal errors, and reports.
//! - `fault-injection`: for tests, `fail_kill` on [`Control`] and [`Tree`].
//!
//! # Layer
//! Knows nothing of names, receipts or sockets. Its async parts need a Tokio runtime with IO and timers.
#![deny(missing_docs, unreachable_pub)]

mod adoption;
mod channel;
mod control;
mod errno;
mod exit;
pub mod handover;
mod identity;
mod input;
mod job;
mod kill;
mod launch;
mod leader;
mod os;
mod output;
#[cfg(feature = "portable-pty")]
pub mod portable;
mod process;
mod reader;
mod scanner;
mod signal;
mod signal_error;
mod size;
mod spec;
mod stdio;
mod stop;
pub mod supervisor;
pub mod sync;
mod table;
mod terminal;
mod tree;
#[cfg(feature = "serde")]
mod wire;

pub use control::{Control, ControlError};
pub use errno::Errno;
/// Where the [`Runner`](detached::Runner) that a spawn takes comes from.
pub use exeunt_detached as detached;
pub use exeunt_sys::process::ProcessId;
pub use exit::Exit;
pub use identity::{Presence, descendants};
pub use input::Input;
pub use job::JobControl;
pub use launch::{GateError, LaunchError, Misuse, Resource};
pub use output::Stream;
pub use process::{Event, Process, ProcessError};
pub use reader::Output;
pub use signal::{Signal, UnknownSignal};
pub use signal_error::{LeaderState, LookupStage, Sent, SignalError, Target, TargetSource};
pub use size::{Size, WindowSize};
pub use spec::{Grouping, Mode, Spec, Stdin};
pub use stop::{StopOptions, StopReport, Stopping, Survivor};
pub use supervisor::Supervisor;
pub use tree::Tree;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

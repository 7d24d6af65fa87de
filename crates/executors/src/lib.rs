//! Runs the turns of durable tasks with a command, or with an Agent Client Protocol agent.
//!
//! Each is an [`Executor`](attach::Executor) for [`Tasks`](attach::Tasks), and runs its processes as
//! workers of any [`Host`](host::Host). So a process that takes a task over can find what
//! the last one started, and knows how it ended.
//!
//! Start at [`CommandExecutor`], or at `AcpExecutor` with the feature `acp`. [`InWorker`] executes a
//! task in the background.
//!
//! ```no_run
//! use exeunt_executors::CommandExecutor;
//! use exeunt_executors::attach::{Spawn, Tasks, Wait};
//! use exeunt_executors::host::{Keepers, Limits, LocalHost};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! // `main` begins with `become_keeper_if_asked`.
//! let host = LocalHost::open("state", Keepers::ThisProgram, Limits::default())?;
//! let tasks = Tasks::open("state").await?;
//! let tasks = tasks.with_executor(CommandExecutor::NAME, CommandExecutor::new(host));
//!
//! let id = tasks.spawn(Spawn::new("hello", CommandExecutor::plan(["rev"]), ".")).await?;
//! println!("{:?}", tasks.wait(id, Wait::new()).await?);
//! # Ok(())
//! # }
//! ```
//!
//! # Promises
//! - A command's turn outlives its executor, and is not run twice
//!   (`a_turn_whose_executor_left_is_adopted`).
//! - It is run again only on proof that it died with its status unknown
//!   (`only_a_turn_that_died_unobserved_is_run_again`, `a_turn_without_evidence_is_not_run_again`),
//!   and once its old tree is seen gone (`a_turn_is_run_again_only_once_its_old_tree_is_gone`).
//! - A result that has lost bytes is no success (`a_result_that_has_lost_bytes_is_no_success`).
//! - What a turn leaves running ends with its task (`what_any_turn_left_running_ends_with_its_task`).
//! - A dead executor's agent is ended before the next one starts
//!   (`a_dead_executors_agent_is_ended_before_the_next_starts`).
//! - An option is applied whenever an agent starts, or is an error
//!   (`options_are_applied_on_every_resume`, `an_option_that_cannot_be_honoured_fails_the_task`).
//! - A known agent asks before it acts, unless the plan approves everything or sets a mode
//!   (`no_known_agent_runs_a_command_unasked_unless_the_task_says_so`).
//! - A failure that an agent signals is no success
//!   (`a_request_that_the_model_refuses_fails_the_task_however_the_agent_says_so`), and a temporary one
//!   ends nothing (`a_rate_limit_and_an_overload_are_retried_in_the_same_session`).
//!
//! # Not promised
//! The host must share this process's file system, where programs are looked for and a turn's input
//! is written. On a remote host, a result that the log has dropped fails its task.
//!
//! An agent's turn ends with its executor and is asked again, so its tools may run twice. Usage is
//! the agent's own word, and a budget ends a turn only once the agent has reported passing it.
//!
//! # Layer
//! Uses `exeunt-attach` and `exeunt-host-api`. Knows nothing of the command line.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

#[cfg(feature = "acp")]
mod acp;
mod background;
mod command;
mod failure;
#[cfg(feature = "acp")]
mod presets;
mod retire;
mod workers;

#[cfg(feature = "acp")]
pub use acp::{AcpExecutor, NotInstalled};
pub use background::InWorker;
pub use command::CommandExecutor;
/// The crate whose tasks these execute.
pub use exeunt_attach as attach;
/// The types of a host, and the local host.
#[cfg(feature = "local")]
pub use exeunt_host as host;
/// The types of a host. The feature `local` adds the local host.
#[cfg(not(feature = "local"))]
pub use exeunt_host_api as host;
#[cfg(feature = "acp")]
pub use presets::{Preset, PresetError, Presets, Ui};
pub use workers::served_task;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

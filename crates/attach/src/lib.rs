//! Durable tasks that any process can resume: the library behind `exeunt task`, not `exeunt attach`.
//!
//! A task is files on disk: a prompt, an inbox, and the turns that have answered them. Whichever
//! process holds its attach lock executes it, and after a crash another carries on from the last
//! committed turn. What a turn does is up to an [`Executor`].
//!
//! Start at [`Tasks`]. It needs a tokio runtime with IO and timers enabled.
//!
//! ```
//! use exeunt_attach::{
//!     Answer, Assignment, Executor, Fault, Plan, Session, Spawn, Tasks, Turn, Wait, async_trait,
//! };
//!
//! struct Shout;
//!
//! #[async_trait]
//! impl Executor for Shout {
//!     async fn open(&self, _: &Assignment) -> Result<Box<dyn Session>, Fault> {
//!         Ok(Box::new(Shout))
//!     }
//! }
//!
//! #[async_trait]
//! impl Session for Shout {
//!     async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
//!         Ok(Answer::complete(turn.input().to_uppercase()))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! let tasks = Tasks::open(home.path()).await?.with_executor("shout", Shout);
//! let id = tasks.spawn(Spawn::new("hello", Plan::new("shout"), ".")).await?;
//! tasks.send(id, "goodbye").await?;
//!
//! let outcome = tasks.wait(id, Wait::new()).await?.done().ok_or("timed out")?;
//! assert_eq!(outcome.result.as_deref(), Some("GOODBYE"));
//! # Ok(())
//! # }
//! ```
//!
//! # Promises
//! - One process executes a task at a time (`many_waiters_make_one_attach`), and nothing is written
//!   after its terminal record (`whoever_gets_the_lock_looks_again`).
//! - A crash loses no committed turn and repeats none, and children finish before their parent
//!   (`a_tree_survives_a_kill_before_every_write_and_again_while_resuming`).
//! - A message gets its own reply, a refusal, or a notice that it has none
//!   (`a_racing_message_never_gets_another_turns_reply`).
//! - A cancel that is accepted wins (`a_cancel_overrides_any_pending_outcome`).
//! - A turn that ended by the deadline counts (`a_turn_that_ended_in_time_counts_after_the_deadline`),
//!   and a timeout costs none (`a_timeout_costs_no_turn_without_a_background`).
//! - A group runs no more tasks than its limit (`a_group_runs_no_more_than_its_limit`), and a task runs only
//!   after its needs have succeeded (`a_task_fails_without_running_when_a_need_fails`).
//! - A wait shows each line once, whoever executes its task
//!   (`a_watcher_that_takes_over_is_shown_each_line_once`).
//! - A suspended process holds up only the tasks that it executes
//!   (`a_client_that_is_suspended_at_any_write_stalls_no_other`).
//! - No call blocks the runtime on a file or a lock (`no_lock_or_file_call_runs_on_the_async_thread`).
//! - A changed record reads as damaged (`a_flipped_digit_is_damage`), and a newer format is never
//!   touched (`a_newer_format_is_refused_by_name_and_left_alone`).
//!
//! # Not promised
//! **Resuming undoes nothing.** A turn that was not committed is asked again, up to
//! [a limit](limits::TURN_ATTEMPTS), so whatever its tools did stays done, and may be done again. An
//! executor avoids that only with a [`Turn::note`].
//!
//! Tasks are local to one machine, and a deadline is a time on its wall clock.
//!
//! # Layer
//! Uses `exeunt-detached` and `exeunt-sys`. Knows nothing of terminals, process hosts, agents or models.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

mod allow;
mod audit;
mod control;
mod drive;
mod error;
mod event;
mod executor;
mod fork;
mod id;
mod journal;
pub mod limits;
mod name;
mod observer;
mod off_thread;
mod outcome;
mod overview;
mod permission;
mod plan;
mod question;
mod queue;
mod remove;
mod rerun;
mod retry;
mod spawn;
mod status;
mod store;
mod tasks;
mod time;
mod tool;
mod turn;
mod usage;
mod wait;
mod watch;

pub use allow::{Allow, InvalidAllow};
pub use async_trait::async_trait;
pub use audit::{Audit, AuditedCall};
pub use drive::ConversationHold;
pub use error::Error;
pub use event::{Event, Step, StepState, ToolState};
pub use executor::{Answer, Branch, Executor, Fault, Session};
pub use exeunt_detached::{BoxError, ForkOutcome};
pub use exeunt_sys::standby::Standby;
pub use fork::Fork;
pub use id::{ConversationId, InvalidId, MessageId, QuestionId, TaskId};
pub use journal::{Cursor, Entry, Journal};
pub use name::Name;
pub use observer::{Milestone, Observer};
pub use outcome::{Ending, Outcome, StoppedBy, TurnRecord};
pub use overview::{Changes, Overview};
pub use plan::{Approve, Budget, Plan};
pub use question::{Approver, Decision, Question, Response};
pub use queue::{Group, Loan, Schedule};
pub use retry::Retry;
pub use spawn::Spawn;
pub use status::{Holder, Listing, Message, MessageState, State, Status};
pub use tasks::Tasks;
pub use tool::{DecidedBy, ToolCall, ToolKind, ToolOutcome};
pub use turn::{Assignment, Note, Stop, Turn};
pub use usage::{Cost, Usage};
pub use wait::{Background, Reply, Wait, Waited};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

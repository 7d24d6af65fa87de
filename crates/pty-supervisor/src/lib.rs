//! Runs processes on a PTY or on pipes, says truthfully how they ended, and ends their whole trees.
#![deny(missing_docs, unreachable_pub)]

mod adoption;
mod census;
mod channel;
mod control;
mod errno;
mod exit;
mod identity;
mod input;
mod kill;
mod launch;
mod leader;
mod os;
mod output;
mod process;
mod refusal;
mod signal;
mod spec;
mod stop;
pub mod supervisor;
mod table;
mod terminal;
mod tree;
#[cfg(feature = "serde")]
mod wire;
mod wiring;

pub use control::{Control, ControlError};
pub use errno::Errno;
pub use exit::Exit;
pub use identity::{Presence, ProcessId};
pub use input::Input;
pub use launch::{GateError, LaunchError, Misuse, Resource};
pub use output::Stream;
pub use process::{Event, Process, ProcessError};
pub use refusal::{LeaderState, LookupStage, Sent, SignalError, Target, TargetSource};
pub use signal::{Signal, UnknownSignal};
pub use spec::{Grouping, Mode, Size, Spec, Stdin};
pub use stop::{StopOptions, StopReport, Stopping, Survivor};
pub use supervisor::Supervisor;
pub use tree::Tree;

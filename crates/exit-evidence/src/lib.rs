//! Durable proof of how a process ended.
//!
//! Start at [`Store`]. A process host [claims](Store::claim) an id before its child runs and
//! [records the exit](Store::record_exit) that it sees. Anyone may then [ask](Store::inspect) for a
//! [`Verdict`], and the owner [consumes](Store::consume) the receipt when it is done with it.
//!
//! ```
//! use exeunt_exit_evidence::{Claim, Ending, Incarnation, ObservedExit, Store, WorkerId};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Store::open(dir.path())?;
//! let id = WorkerId::new("build".parse()?, Incarnation::mint()?);
//!
//! let mut child = std::process::Command::new("sh").args(["-c", "exit 7"]).spawn()?;
//! let mut record = store.claim(Claim::new(id.clone(), child.id(), ()))?;
//! store.record_exit(&mut record, ObservedExit::waited(id.incarnation(), child.wait()?), [])?;
//!
//! assert_eq!(store.inspect(&id).verdict.ending(), Some(Ending::Code(7)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Promises
//! - Only an observation makes a receipt (`housekeeping_writes_no_death`), and nothing overwrites
//!   one (`a_receipt_is_never_overwritten`).
//! - An exit answers for one incarnation (`a_reused_name_inherits_no_exit`).
//! - Reading never removes an exit (`a_read_exit_is_still_held`).
//! - A process that ended unseen gets no code (`a_vanished_process_has_an_unknown_status`).
//! - An incarnation starts at most once (`a_released_id_cannot_start_again`).
//! - A name never falls back to an older run (`a_name_means_its_newest_run_even_once_consumed`).
//! - No wall clock orders an exit or ends a key (`a_wall_clock_alone_expires_nothing`).
//! - A changed record reads as damaged (`a_flipped_digit_is_damage`), and harms no other
//!   (`a_damaged_record_harms_no_other`).
//!
//! # Not promised
//! A missing record is no evidence that a process lives, or that it died.
//!
//! # Layer
//! Knows nothing of terminals, transports or ledgers, and never sends a signal.
#![deny(missing_docs)]

mod exit;
mod id;
mod os;
mod probe;
mod record;
mod source;
mod store;
mod verdict;

pub use exeunt_sys::fs::{DirLock, PrivateDir, StorageError};
pub use exeunt_sys::process::ProcessId;
pub use exeunt_sys::time::Timestamp;
pub use exit::{Ending, ObservedExit, Receipt};
pub use id::{Incarnation, InvalidId, Name, WorkerId};
pub use probe::{Presence, reboot_is_provable};
pub use record::{Detail, Record};
pub use source::ExitSource;
pub use store::{Claim, ClaimError, Finding, Limits, Store};
pub use verdict::{Reason, Seal, Verdict};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

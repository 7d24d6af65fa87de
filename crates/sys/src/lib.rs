//! The operating-system helpers that exeunt's crates share.
//!
//! | For | Use | Feature |
//! |---|---|---|
//! | private directories, atomic writes, file locks | `fs::PrivateDir` | `fs` |
//! | JSON with a format version and a checksum | `record::{encode, decode}` | `record` |
//! | waking when files change | `watch::FileEvents` | `watch` |
//! | process identity, probes and pidfds | `process::{ProcessId, probe, pidfd}` | `process` |
//! | timestamps and the uptime | `time::{Timestamp, uptime}` | `time` |
//! | SHA-256 as hex | `digest::sha256` | `digest` |
//! | delays that double | [`Backoff`] | |
//! | failing on purpose in tests | [`failpoint::reach`] | `failpoints` |
//!
//! # Promises
//! - A changed digit is detected (`any_flipped_digit_is_damage`), and a record that was written without
//!   a checksum still opens (`a_record_without_a_checksum_opens`).
//! - A stored timestamp prints as it was stored (`a_timestamp_keeps_its_precision`).
//!
//! # Not promised
//! The checksum detects accidents, not tampering. File events need Linux; elsewhere callers poll.
//!
//! # Layer
//! Uses `exeunt-detached`. Knows nothing of workers or tasks, and starts no thread or task.
#![deny(missing_docs)]

// Every crate of ours that needs these systems depends on this one, so a build gives only this error.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("this crate of exeunt's needs Linux or macOS; on Windows, build it in WSL");

mod backoff;
#[cfg(feature = "digest")]
pub mod digest;
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub mod failpoint;
#[cfg(all(feature = "fs", any(target_os = "linux", target_os = "macos")))]
pub mod fs;
#[cfg(all(feature = "process", any(target_os = "linux", target_os = "macos")))]
pub mod process;
#[cfg(feature = "record")]
pub mod record;
#[cfg(all(feature = "standby", any(target_os = "linux", target_os = "macos")))]
pub mod standby;
mod text;
#[cfg(all(feature = "time", any(target_os = "linux", target_os = "macos")))]
pub mod time;
#[cfg(all(feature = "watch", any(target_os = "linux", target_os = "macos")))]
pub mod watch;

pub use backoff::Backoff;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

//! Terminal state without a terminal.
//!
//! Start at [`Screen`]: feed it a program's output, send its [`Effects::replies`] back to the
//! program, and give each viewer [`Screen::restore`] and then every [`Effects::shown`].
//!
//! | To | Use | Feature |
//! |---|---|---|
//! | emulate, answer queries, restore a viewer | [`Screen`] | `emulator` (default) |
//! | render a log, as scrollback or as text | [`Replay`], [`Transcript`] | `emulator` |
//! | learn a user's colours | [`AppearanceWatch`] | |
//! | leave a user's terminal as it was | [`Leave`], [`DetachKey`] | |
//! | type | [`Key`], [`paste`] | |
//! | read a pipe's output as text | [`PlainText`] | |
//! | wait for text | `TextFinder`; with the emulator, `ScreenFinder` | `find` |
//!
//! # Promises
//! - A query is answered once and reaches no viewer (`a_query_is_answered_once_and_never_shown`).
//! - A viewer may join at any byte (`a_viewer_who_joins_anywhere_ends_in_the_same_state`).
//! - How the output is cut into reads changes nothing (`any_split_gives_the_same_result`).
//! - A resize loses no text (`no_resize_loses_or_doubles_text_and_every_reader_has_the_same`).
//! - No output causes a panic (`random_bytes_are_harmless`), and every buffer has a bound.
//!
//! # Not promised
//! Images reach a viewer who is there, but are not restored. A
//! [`ProgramStatus`] is the program's own word, and proves nothing about its process.
//!
//! # Layer
//! Knows no processes, no IO and no clock.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

mod appearance;
mod checkpoint;
mod csi;
#[cfg(feature = "emulator")]
mod emulator;
#[cfg(feature = "find")]
mod find;
mod input;
mod leave;
mod line;
mod notification;
mod plain;
mod scan;
mod size;
mod snapshot;
mod status;
mod width;

pub use appearance::{Appearance, AppearanceWatch, Rgb};
pub use checkpoint::{Checkpoint, History};
#[cfg(all(feature = "emulator", feature = "find"))]
pub use emulator::ScreenFinder;
#[cfg(feature = "emulator")]
pub use emulator::{Effects, Replay, Screen, Transcript, history};
#[cfg(feature = "find")]
pub use find::{PatternError, TextFinder};
pub use input::{
    DetachKey, DetachKeyError, DetachWatch, Input, InputModes, Key, KeyError, PasteError, as_xterm,
    paste,
};
pub use leave::Leave;
pub use notification::Notification;
pub use plain::PlainText;
pub use size::{Size, SizeError};
pub use snapshot::{Cursor, Snapshot};
pub use status::{ProgramStatus, State, StateError};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

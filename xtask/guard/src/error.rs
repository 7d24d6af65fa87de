//! Why a check could not be made.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The check could not be made. Code that breaks a rule is a [`Finding`](crate::Finding) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A path to check is missing, or a directory could not be listed.
    #[error("cannot walk the tree")]
    Walk(#[source] io::Error),
    /// A source file, a manifest or a baseline could not be read.
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    /// The baseline could not be written.
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    /// The set-up in this `Cargo.toml` is not valid. The text gives the line and the cause.
    #[error("cannot use the set-up in {}: {}", .0.display(), .1)]
    Setup(PathBuf, String),
    /// Passing a tree without Rust in it would hide a mistyped path.
    #[error("there are no Rust files under {}", .0.display())]
    NothingToCheck(PathBuf),
    /// Passing a tree in which nothing was checked would hide a mistyped glob.
    #[error(
        "every Rust file under {} is skipped: see `include`, `exclude` and `tests` in the set-up",
        .0.display()
    )]
    AllSkipped(PathBuf),
}

pub(crate) fn read(file: &Path) -> Result<String, Error> {
    fs::read_to_string(file).map_err(|error| Error::Read(file.to_owned(), error))
}

//! Small JSON files that carry a format version, and are whole or absent to a reader.
//!
//! None of them is evidence, so none is synced.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use exeunt_exit_evidence::StorageError;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::segments::unless_missing;

/// Adding a field that has a default does not change this.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Versioned { format: FORMAT, value })?;
    line.push(b'\n');
    Ok(line)
}

/// A newer format is refused as [`io::ErrorKind::Unsupported`].
pub(crate) fn decode<T: DeserializeOwned>(stored: &[u8]) -> io::Result<T> {
    let Versioned { format, value: IgnoredAny } = serde_json::from_slice(stored)?;
    if format > FORMAT {
        let newer = format!("it is in format {format}, and this build reads up to {FORMAT}");
        return Err(io::Error::new(io::ErrorKind::Unsupported, newer));
    }
    Ok(serde_json::from_slice::<Versioned<T>>(stored)?.value)
}

/// For a file that has only one writer.
pub(crate) fn write(path: &Path, value: &impl Serialize) -> Result<(), StorageError> {
    let write = || {
        let next = path.with_extension("next");
        let mut options = File::options();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&next)?;
        file.write_all(&encode(value)?)?;
        fs::rename(next, path)
    };
    write().map_err(StorageError::of("write", path))
}

/// A power cut can keep a file's name and lose its contents, which leaves it empty or all zeros. Such
/// a file is as good as absent.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, StorageError> {
    let is_written = |stored: &Vec<u8>| stored.iter().any(|&byte| byte != 0);
    let read =
        || unless_missing(fs::read(path))?.filter(is_written).map(|it| decode(&it)).transpose();
    read().map_err(StorageError::of("read", path))
}

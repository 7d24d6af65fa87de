//! Small checksummed JSON files, replaced atomically. None of them is evidence, so none is synced.

use std::path::Path;

use exeunt_sys::fs::{PrivateDir, StorageError};
use exeunt_sys::record;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn write(dir: &Path, name: &str, value: &impl Serialize) -> Result<(), StorageError> {
    let contents = record::encode(value).map_err(StorageError::of("write", &dir.join(name)))?;
    PrivateDir::at(dir).stage(&contents)?.publish(name)
}

/// A file that is empty or all zeros, as a power cut can leave it, counts as absent.
pub(crate) fn read<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<Option<T>, StorageError> {
    let contents = PrivateDir::at(dir).read(name)?.filter(|it| it.iter().any(|&byte| byte != 0));
    let decoded = contents.map(|it| record::decode(&it)).transpose();
    decoded.map_err(|error| StorageError::of("read", &dir.join(name))(error.into()))
}

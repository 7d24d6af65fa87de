//! Retry keys, each of which maps to the start that used it.

use std::io;

use exeunt_sys::digest::sha256;
use exeunt_sys::record::{FORMAT, decode_flat, encode_flat};
use serde::{Deserialize, Serialize};

use crate::{PrivateDir, StorageError, WorkerId};

/// A key and the request that came with it. Only their digests are kept, since either may be secret.
#[derive(Debug, Clone)]
pub(super) struct Key {
    pub file: String,
    request: String,
    /// The same request, as an earlier release encoded it.
    former: Option<String>,
}

impl Key {
    pub(super) fn new(key: &[u8], request: &[u8]) -> Self {
        Self { file: sha256(key), request: sha256(request), former: None }
    }

    pub(super) fn formerly(self, request: &[u8]) -> Self {
        Self { former: Some(sha256(request)), ..self }
    }

    pub(super) fn is_retry_of(&self, used: &KeyRecord) -> bool {
        used.request == self.request || Some(&used.request) == self.former.as_ref()
    }

    /// The contents of the file that maps this key to `id`.
    pub(super) fn encode_for(&self, id: &WorkerId) -> io::Result<Vec<u8>> {
        encode_flat(&KeyRecord { format: FORMAT, id: id.clone(), request: self.request.clone() })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeyRecord {
    format: u32,
    pub id: WorkerId,
    request: String,
}

#[derive(Debug, Clone)]
pub(super) struct Keys(pub PrivateDir);

impl Keys {
    /// Reads a key. An unreadable one is an error, since treating it as free could start its work
    /// twice.
    pub(super) fn read(&self, file: &str) -> Result<Option<KeyRecord>, StorageError> {
        let Some(stored) = self.0.read(file)? else { return Ok(None) };
        let used = decode_flat(&stored).map(Some).map_err(io::Error::from);
        used.map_err(StorageError::of("read the key in", &self.0.join(file)))
    }

    /// The lock that is held to change that key's file.
    pub(super) fn lock(file: &str) -> String {
        format!("key.{file}")
    }
}

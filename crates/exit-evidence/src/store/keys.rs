//! Which start each retry key stands for.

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

    pub(super) fn is_retry_of(&self, used: &Use) -> bool {
        used.request == self.request || Some(&used.request) == self.former.as_ref()
    }

    /// The contents of the file that gives this key to `id`.
    pub(super) fn given_to(&self, id: &WorkerId) -> io::Result<Vec<u8>> {
        encode_flat(&Use { format: FORMAT, id: id.clone(), request: self.request.clone() })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Use {
    format: u32,
    pub id: WorkerId,
    request: String,
}

#[derive(Debug, Clone)]
pub(super) struct Keys(pub PrivateDir);

impl Keys {
    /// An unreadable key is an error: taking it for a free one could start its work twice.
    pub(super) fn last_use(&self, file: &str) -> Result<Option<Use>, StorageError> {
        let Some(stored) = self.0.read(file)? else { return Ok(None) };
        let used = decode_flat(&stored).map(Some).map_err(io::Error::from);
        used.map_err(StorageError::of("read the key in", &self.0.join(file)))
    }

    /// The lock that is held to change that key's file.
    pub(super) fn lock(file: &str) -> String {
        format!("key.{file}")
    }
}

//! Which start each retry key stands for.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{PrivateDir, StorageError, WorkerId, record::FORMAT};

/// A key and the request that came with it. Only their digests are kept, since either may be secret.
#[derive(Debug, Clone)]
pub(super) struct Key {
    pub file: String,
    request: String,
    /// The same request, as an earlier release encoded it.
    former: Option<String>,
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Key {
    pub(super) fn new(key: &[u8], request: &[u8]) -> Self {
        Self { file: digest(key), request: digest(request), former: None }
    }

    pub(super) fn formerly(self, request: &[u8]) -> Self {
        Self { former: Some(digest(request)), ..self }
    }

    pub(super) fn is_retry_of(&self, used: &Use) -> bool {
        used.request == self.request || Some(&used.request) == self.former.as_ref()
    }

    /// The contents of the file that gives this key to `id`.
    pub(super) fn given_to(&self, id: &WorkerId) -> io::Result<Vec<u8>> {
        let used = Use { format: FORMAT, id: id.clone(), request: self.request.clone() };
        Ok(serde_json::to_vec(&used)?)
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
        let used = match serde_json::from_slice::<Use>(&stored) {
            Ok(used) if used.format == FORMAT => Ok(Some(used)),
            Ok(used) => Err(io::Error::other(format!("it is in format {}", used.format))),
            Err(damaged) => Err(damaged.into()),
        };
        used.map_err(StorageError::of("read the key in", &self.0.join(file)))
    }

    /// The lock that is held to change that key's file.
    pub(super) fn lock(file: &str) -> String {
        format!("key.{file}")
    }
}

//! What to dispatch, as far as the ledger needs to know.

use std::collections::BTreeMap;
use std::time::Duration;

use exeunt_exit_evidence::Name;
use exeunt_sys::digest::sha256;
use serde::{Deserialize, Serialize};

use crate::{Dispatch, HostName};

/// A request for a dispatch. The command itself is between the caller and the host.
#[derive(Debug, Clone)]
#[must_use]
pub struct Order {
    pub(crate) host: HostName,
    pub(crate) name: Name,
    pub(crate) key: Option<Key>,
    former_request: Option<String>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) directory: Option<String>,
    pub(crate) discards_output: bool,
    pub(crate) start_wait: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    pub(crate) text: String,
    /// A digest, since a request may hold secrets.
    pub(crate) request: String,
}

impl Order {
    /// The most bytes in a key.
    pub const MAX_KEY_LEN: usize = 1024;
    /// The most bytes in the labels and the directory together.
    pub const MAX_NOTES_LEN: usize = 64 << 10;

    /// A worker of that name, on that host.
    pub fn new(host: HostName, name: Name) -> Self {
        let (key, former_request, labels, directory, start_wait) = Default::default();
        Self {
            host,
            name,
            key,
            former_request,
            labels,
            directory,
            discards_output: false,
            start_wait,
        }
    }

    /// Makes the dispatch safe to retry: a later order with this key gets the first one's worker.
    ///
    /// `request` is any encoding of all that was asked. It tells a retry from a reuse of the key, and
    /// only its digest is stored. A dispatch that is proved never to have started frees its key.
    pub fn key(self, key: impl Into<String>, request: &[u8]) -> Self {
        Self { key: Some(Key { text: key.into(), request: sha256(request) }), ..self }
    }

    /// Adds an earlier encoding of the request, so that a [key](Self::key) stored with it still
    /// matches.
    pub fn formerly(self, request: &[u8]) -> Self {
        Self { former_request: Some(sha256(request)), ..self }
    }

    pub(crate) fn retries(&self, earlier: &Dispatch) -> bool {
        let (Some(key), Some(earlier)) = (&self.key, &earlier.key) else { return false };
        let is_former = self.former_request.as_ref() == Some(&earlier.request);
        key == earlier || key.text == earlier.text && is_former
    }

    /// Adds a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Notes the working directory, for people.
    pub fn directory(self, directory: impl Into<String>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Whether its output is [discarded](crate::Route::discard) once the ledger has its receipt.
    pub fn discard_output(self, discards_output: bool) -> Self {
        Self { discards_output, ..self }
    }

    /// Gives the start this long beyond the coordinator's timeout, for a host that must first make room.
    pub fn start_wait(self, start_wait: Duration) -> Self {
        Self { start_wait, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if let Some(Key { text, .. }) = &self.key
            && (text.is_empty() || text.len() > Self::MAX_KEY_LEN || text.contains('\0'))
        {
            return Err(format!("a key has 1 to {} bytes, and no NUL", Self::MAX_KEY_LEN));
        }
        let notes = self.labels.iter().flat_map(|(key, value)| [key, value]).chain(&self.directory);
        if notes.map(String::len).sum::<usize>() > Self::MAX_NOTES_LEN {
            let most = Self::MAX_NOTES_LEN >> 10;
            return Err(format!("the labels and the directory hold at most {most} KiB together"));
        }
        Ok(())
    }
}

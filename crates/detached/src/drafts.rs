//! Submitted text, kept until the submission is known to have succeeded or failed.

use std::collections::BTreeMap;
use std::{fmt, mem};

use crate::OperationId;

/// The separator between two drafts in the editor.
const BETWEEN: &str = "\n\n";

/// Keeps each submitted draft under its operation, to give it back if the submission fails.
///
/// The editor's text stays with the program, and is lent to the calls that change it.
///
/// ```
/// use exeunt_detached::{Drafts, Focus};
///
/// let (focus, mut drafts) = (Focus::new("chat"), Drafts::new());
/// let mut editor = String::from("hello");
///
/// let write = focus.capture().id();
/// assert_eq!(drafts.submit(write, &mut editor)?, "hello");
/// editor.push_str("typed meanwhile");
///
/// drafts.restore(write, &mut editor);
/// assert_eq!(editor, "hello\n\ntyped meanwhile");
/// # Ok::<(), exeunt_detached::NotSubmitted>(())
/// ```
#[derive(Default)]
pub struct Drafts {
    held: BTreeMap<OperationId, String>,
    /// What was last put at the head of the editor, so that a late failure can join it in order.
    restored: BTreeMap<OperationId, String>,
}

impl Drafts {
    /// The most submissions that can be pending at once.
    pub const MAX_HELD: usize = 1024;

    /// No drafts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Empties the editor, keeps its text under `operation`, and returns that text to send.
    ///
    /// If this fails the editor is left as it was.
    pub fn submit(
        &mut self,
        operation: OperationId,
        editor: &mut String,
    ) -> Result<&str, NotSubmitted> {
        if self.held.contains_key(&operation) {
            return Err(NotSubmitted::Repeated);
        }
        if self.held.len() >= Self::MAX_HELD {
            return Err(NotSubmitted::TooMany);
        }
        self.restored.clear();
        Ok(self.held.entry(operation).or_insert(mem::take(editor)))
    }

    /// Puts the draft of `operation` back, ahead of whatever has been typed since.
    ///
    /// Drafts come back in the order of their operations, whichever fails first, unless the user has
    /// edited them in between. Returns `false`, and changes nothing, if the draft is no longer held.
    pub fn restore(&mut self, operation: OperationId, editor: &mut String) -> bool {
        let Some(draft) = self.held.remove(&operation) else { return false };
        let head = self.joined("");
        let typed = match editor.strip_prefix(&head) {
            Some("") => Some(""),
            Some(rest) if !head.is_empty() => rest.strip_prefix(BETWEEN),
            Some(_) | None => None,
        };
        // Once the user has edited the restored text, it counts as typed text.
        let typed = typed.unwrap_or_else(|| {
            self.restored.clear();
            editor
        });
        self.restored.insert(operation, draft);
        *editor = self.joined(typed);
        true
    }

    /// Gives up the draft of `operation`, so that it can never be restored.
    ///
    /// Call this when it was delivered. Also call it when the result is unknown, and tell the user
    /// so: restoring the text would invite a second delivery.
    pub fn release(&mut self, operation: OperationId) -> Option<String> {
        self.held.remove(&operation)
    }

    fn joined(&self, typed: &str) -> String {
        let parts = self.restored.values().map(String::as_str).chain([typed]);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(BETWEEN)
    }
}

/// Shows no text, since what a user typed does not belong in a log.
impl fmt::Debug for Drafts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drafts").field("held", &self.held.keys()).finish_non_exhaustive()
    }
}

/// Why [`Drafts::submit`] left the text in the editor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotSubmitted {
    /// That operation holds a draft already.
    #[error("this operation has submitted a draft already")]
    Repeated,
    /// [`Drafts::MAX_HELD`] submissions are still open.
    #[error("{} submissions are still waiting for an answer", Drafts::MAX_HELD)]
    TooMany,
}

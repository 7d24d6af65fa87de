//! A program's call for its user's attention.

use std::fmt;

/// A desktop notification (OSC 9, 99 or 777), or with no text a bell.
///
/// `Display` gives its text with controls escaped, or `bell`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct Notification {
    /// Its heading.
    pub title: Option<String>,
    /// What it says.
    pub message: Option<String>,
}

impl Notification {
    /// Whether it has no text.
    pub fn is_bell(&self) -> bool {
        self.title.is_none() && self.message.is_none()
    }
}

impl fmt::Display for Notification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts =
            Vec::from_iter([&self.title, &self.message].into_iter().flatten().map(String::as_str));
        crate::status::write_escaped(
            f,
            &if self.is_bell() { "bell".to_owned() } else { parts.join(": ") },
        )
    }
}

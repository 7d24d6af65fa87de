//! Turning any error or panic payload into one bounded line.

use std::any::Any;
use std::error::Error;
use std::fmt;

use crate::Failure;
use crate::chain::{Chain, Cutoff, innermost};
use crate::text::{PLACEHOLDER_BYTES, TRUNCATED, append};

/// The most bytes for one message, so that a huge one leaves room for its causes.
const MESSAGE_BYTES: usize = 1024;

/// Past this, only placeholders are added: one for a cut message, one for the rest of the chain.
const TEXT_BYTES: usize = Description::MAX_BYTES - 3 * PLACEHOLDER_BYTES;

const SEPARATOR: &str = ": ";

/// One line about a failure, with no control character and at most [`Self::MAX_BYTES`] long.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Description(String);

impl Description {
    /// No description is longer than this.
    pub const MAX_BYTES: usize = 4096;

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn of_panic(payload: &(dyn Any + Send), location: Option<&str>) -> Self {
        let mut description = Self(String::new());
        match location {
            Some(location) => description.push(format_args!("panicked at {location}")),
            None => description.push(format_args!("panicked")),
        }
        let message = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("<payload is not a string>");
        description.push(format_args!("{message}"));
        description
    }

    fn push(&mut self, message: fmt::Arguments<'_>) {
        if !self.0.is_empty() {
            self.0.push_str(SEPARATOR);
        }
        let limit = MESSAGE_BYTES.min(TEXT_BYTES.saturating_sub(self.0.len()));
        append(&mut self.0, limit, message);
    }

    fn end_with(mut self, placeholder: &str) -> Self {
        self.0.extend([SEPARATOR, placeholder]);
        self
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<Description> for String {
    fn from(description: Description) -> Self {
        description.0
    }
}

/// Describes `error` and its sources, joined by `": "`. This cannot fail or panic.
///
/// What cannot be shown is replaced by a fixed placeholder, and the rest is kept:
///
/// | Placeholder | Stands for |
/// |---|---|
/// | `<formatter panicked>`, `<formatter failed>` | the rest of a message whose `Display` did so |
/// | `<truncated>` | a message past 1 KiB, or a chain past 32 links or [`Description::MAX_BYTES`] |
/// | `<source loops>` | a source that was already shown |
/// | `<source panicked>` | whatever lay behind a `source` that did so |
/// | `<payload is not a string>` | a panic's payload of any other type |
///
/// `Debug` is never called, and control characters are [`escaped`](crate::escaped).
///
/// ```
/// use exeunt_error_boundary::describe;
///
/// let error = std::io::Error::other("no\nroute");
/// assert_eq!(describe(&error).as_str(), r"no\nroute");
/// ```
pub fn describe(error: &(dyn Error + 'static)) -> Description {
    let Chain { links, cutoff } = Chain::of(error);
    let mut description = Description(String::new());
    for link in links.into_iter().map(innermost) {
        if description.0.len() >= TEXT_BYTES {
            return description.end_with(TRUNCATED);
        }
        match link.downcast_ref().and_then(Failure::describe_panic) {
            Some(panic) if description.0.is_empty() => description = panic,
            Some(panic) => description.push(format_args!("{panic}")),
            None => description.push(format_args!("{link}")),
        }
    }
    match cutoff {
        None => description,
        Some(Cutoff::Loops) => description.end_with("<source loops>"),
        Some(Cutoff::TooLong) => description.end_with(TRUNCATED),
        Some(Cutoff::Panicked) => description.end_with("<source panicked>"),
    }
}

/// Describes a panic's payload, as [`describe`] does an error.
///
/// Pass `&*payload`, not `&payload`: a reference to the box is itself an `Any`, and no string.
pub fn describe_panic(payload: &(dyn Any + Send)) -> Description {
    Description::of_panic(payload, None)
}

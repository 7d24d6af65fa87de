//! The size of a screen.

use std::fmt;
use std::str::FromStr;

/// Columns and rows, always within [`Size::MIN`] and [`Size::MAX`]. Written as `COLSxROWS`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "Unchecked"))]
pub struct Size {
    cols: u16,
    rows: u16,
}

/// Text or numbers that are not a [`Size`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not a size: expected COLSxROWS, from {} to {}", Size::MIN, Size::MAX)]
pub struct SizeError {
    given: String,
}

impl Size {
    /// The smallest size. A wide character needs two columns.
    pub const MIN: Self = Self { cols: 2, rows: 1 };
    /// The largest size.
    pub const MAX: Self = Self { cols: 1000, rows: 1000 };

    /// Exactly this size, or an error if it is out of range.
    pub fn new(cols: u16, rows: u16) -> Result<Self, SizeError> {
        let size = Self::clamped(cols, rows);
        if size == (Self { cols, rows }) {
            Ok(size)
        } else {
            Err(SizeError { given: format!("{cols}x{rows}") })
        }
    }

    /// The nearest size that is in range.
    pub fn clamped(cols: u16, rows: u16) -> Self {
        Self {
            cols: cols.clamp(Self::MIN.cols, Self::MAX.cols),
            rows: rows.clamp(Self::MIN.rows, Self::MAX.rows),
        }
    }

    /// The width, in cells.
    pub const fn cols(self) -> u16 {
        self.cols
    }

    /// The height, in cells.
    pub const fn rows(self) -> u16 {
        self.rows
    }
}

impl Default for Size {
    fn default() -> Self {
        Self { cols: 80, rows: 24 }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.cols, self.rows)
    }
}

impl FromStr for Size {
    type Err = SizeError;

    fn from_str(text: &str) -> Result<Self, SizeError> {
        match text.split_once(['x', 'X']).map(|(cols, rows)| (cols.parse(), rows.parse())) {
            Some((Ok(cols), Ok(rows))) => Self::new(cols, rows),
            _ => Err(SizeError { given: text.to_owned() }),
        }
    }
}

#[cfg(feature = "serde")]
#[derive(serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
struct Unchecked {
    cols: u16,
    rows: u16,
}

#[cfg(feature = "serde")]
impl TryFrom<Unchecked> for Size {
    type Error = SizeError;

    fn try_from(Unchecked { cols, rows }: Unchecked) -> Result<Self, SizeError> {
        Self::new(cols, rows)
    }
}

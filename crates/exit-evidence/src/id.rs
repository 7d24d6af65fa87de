//! What a worker is called, and which of its runs is meant.

use std::{fmt, io, str::FromStr};

use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::Timestamp;

/// Text that is not a name, an incarnation or an id.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidId {
    /// The name is empty or too long.
    #[error("a name has 1 to {} characters, not {}", Name::MAX_LEN, .0)]
    NameLength(usize),
    /// The name holds a character outside the allowed set.
    #[error("a name holds only letters, digits and `._-`, not {0:?}")]
    NameCharacter(char),
    /// The name could be taken for an option or a hidden file.
    #[error("a name cannot start with {0:?}")]
    NameStart(char),
    /// The incarnation is malformed.
    #[error("an incarnation is the 26 letters and digits after the `@` of an id")]
    Incarnation,
    /// The id has no incarnation.
    #[error("an id has the form name@incarnation")]
    NoIncarnation,
}

/// What a person calls a worker. It is safe as a file name and as a command-line argument.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The most characters in a name.
    pub const MAX_LEN: usize = 128;

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The placeholder for a name that was lost with its record.
    pub(crate) fn unknown() -> Self {
        Self("unknown".to_owned())
    }
}

impl TryFrom<String> for Name {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        if let Some(bad) = text.chars().find(|&c| !c.is_ascii_alphanumeric() && !"._-".contains(c))
        {
            return Err(InvalidId::NameCharacter(bad));
        }
        match text.chars().next() {
            Some(first @ ('.' | '-')) => Err(InvalidId::NameStart(first)),
            Some(_) if text.len() <= Self::MAX_LEN => Ok(Self(text)),
            Some(_) | None => Err(InvalidId::NameLength(text.len())),
        }
    }
}

impl FromStr for Name {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Exactly one run: a lower-case ULID, so incarnations sort by the millisecond of their minting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct Incarnation(Ulid);

impl Incarnation {
    /// Makes a new one. A caller who mints before the start can ask about it if the reply is lost.
    pub fn mint() -> io::Result<Self> {
        Self::mint_at(Timestamp::now())
    }

    pub(crate) fn mint_at(time: Timestamp) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        Ok(Self(Ulid::from_parts(time.as_millis(), u128::from_ne_bytes(random))))
    }

    /// When it was minted, by the clock of whoever minted it.
    pub fn minted_at(self) -> Timestamp {
        Timestamp::from_millis(self.0.timestamp_ms())
    }

    pub(crate) fn random_bits(self) -> u64 {
        self.0.random() as u64
    }
}

impl FromStr for Incarnation {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        // The decoder drops the bits past 128, which would give one run several spellings.
        match Ulid::from_string(text) {
            Ok(ulid) if text < "8" => Ok(Self(ulid)),
            Ok(_) | Err(_) => Err(InvalidId::Incarnation),
        }
    }
}

impl fmt::Display for Incarnation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = [0; ulid::ULID_LEN];
        let text = self.0.array_to_str(&mut buffer);
        text.make_ascii_lowercase();
        f.pad(text)
    }
}

impl fmt::Debug for Incarnation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A worker's full id, written `name@incarnation`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WorkerId {
    name: Name,
    incarnation: Incarnation,
}

impl WorkerId {
    /// The id of that run of that name.
    pub fn new(name: Name, incarnation: Incarnation) -> Self {
        Self { name, incarnation }
    }

    /// The name, which other runs may share.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The run.
    pub fn incarnation(&self) -> Incarnation {
        self.incarnation
    }
}

impl FromStr for WorkerId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (name, incarnation) = text.split_once('@').ok_or(InvalidId::NoIncarnation)?;
        Ok(Self::new(name.parse()?, incarnation.parse()?))
    }
}

impl fmt::Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.incarnation)
    }
}

exeunt_sys::string_conversions!(Incarnation, WorkerId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_be_neither_a_path_nor_an_option() {
        use InvalidId::*;
        let long = "n".repeat(129);
        for (text, error) in [
            ("", NameLength(0)),
            (&long, NameLength(129)),
            ("..", NameStart('.')),
            ("-rf", NameStart('-')),
            ("a/b", NameCharacter('/')),
            ("a@b", NameCharacter('@')),
            ("é", NameCharacter('é')),
        ] {
            assert_eq!(text.parse::<Name>(), Err(error));
        }
        for text in ["a", "_A.b-9", &long[1..]] {
            assert_eq!(text.parse::<Name>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn an_id_reads_back_as_it_was_written() {
        let minted = Timestamp::from_millis(1_800_000_000_123);
        let id = WorkerId::new("a".parse().unwrap(), Incarnation::mint_at(minted).unwrap());
        assert_eq!(id.to_string().parse(), Ok(id.clone()));
        assert_eq!(id.to_string(), id.to_string().to_lowercase());
        assert_eq!(format!("a@{:?}", id.incarnation()), id.to_string());
        assert_eq!(id.incarnation().minted_at(), minted);
    }

    #[test]
    fn a_cut_or_overflowing_incarnation_is_refused() {
        assert_eq!("a".parse::<WorkerId>(), Err(InvalidId::NoIncarnation));
        for text in ["a@", "a@01k5", "a@80000000000000000000000000"] {
            assert_eq!(text.parse::<WorkerId>(), Err(InvalidId::Incarnation));
        }
    }
}

//! One line of JSON with a format version and a checksum: `{"format":1,…,"checksum":"0a1b2c3d"}`.
//!
//! The checksum is the CRC-32 of the bytes before its comma. It is an ordinary last field, so release
//! 0.1.0 ignores it, and a record that lacks it is read unchecked.

use std::io;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Serialize};

/// The version of a record that [names no other](encode_as). Adding a field that has a default does not change it.
pub const FORMAT: u32 = 1;

const CHECKSUM_FIELD: &str = r#","checksum":""#;

/// Why a record cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// It does not parse, or does not match its checksum.
    #[error(transparent)]
    Damaged(#[from] serde_json::Error),
    /// A later release wrote it, in this format.
    #[error("it is in format {0}, and this build reads up to {FORMAT}")]
    Newer(u32),
}

/// A newer format becomes [`io::ErrorKind::Unsupported`].
impl From<DecodeError> for io::Error {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Damaged(cause) => cause.into(),
            newer @ DecodeError::Newer(_) => Self::new(io::ErrorKind::Unsupported, newer),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    value: T,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// Encodes any value, as the field `value` of a record.
pub fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    encode_as(FORMAT, value)
}

/// Like [`encode`], for a value that builds which know only earlier formats must refuse.
pub fn encode_as(format: u32, value: &impl Serialize) -> io::Result<Vec<u8>> {
    encode_flat(&Envelope { format, value })
}

/// Decodes what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T, DecodeError> {
    decode_up_to(FORMAT, stored)
}

/// Decodes what [`encode_as`] wrote, in that format or an earlier one.
pub fn decode_up_to<T: DeserializeOwned>(newest: u32, stored: &[u8]) -> Result<T, DecodeError> {
    check_and_parse(newest, stored).map(|Envelope { value, .. }| value)
}

/// Encodes a struct whose own first field is `format`, set to [`FORMAT`].
pub fn encode_flat(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.pop_if(|last| *last == b'}').ok_or(io::ErrorKind::InvalidInput)?;
    line.extend_from_slice((trailer(&line) + "\n").as_bytes());
    Ok(line)
}

/// Decodes what [`encode_flat`] wrote.
pub fn decode_flat<T: DeserializeOwned>(stored: &[u8]) -> Result<T, DecodeError> {
    check_and_parse(FORMAT, stored)
}

fn check_and_parse<T: DeserializeOwned>(newest: u32, stored: &[u8]) -> Result<T, DecodeError> {
    let stored = stored.trim_ascii_end();
    // The checksum comes first, so that a flipped version is damage and not a newer format.
    let trailer_len = CHECKSUM_FIELD.len() + r#"00000000"}"#.len();
    let (body, found) = stored.split_at(stored.len().saturating_sub(trailer_len));
    if found.starts_with(CHECKSUM_FIELD.as_bytes()) && found != trailer(body).as_bytes() {
        return Err(serde_json::Error::custom("it does not match its checksum").into());
    }
    // Most records show their version in their first bytes, and need parsing only once.
    if !stored.starts_with(format!(r#"{{"format":{FORMAT},"#).as_bytes()) {
        match serde_json::from_slice::<Header>(stored)?.format {
            0 => return Err(serde_json::Error::custom("there is no format 0").into()),
            newer if newer > newest => return Err(DecodeError::Newer(newer)),
            _ => {}
        }
    }
    Ok(serde_json::from_slice(stored)?)
}

fn trailer(body: &[u8]) -> String {
    format!(r#"{CHECKSUM_FIELD}{:08x}"}}"#, crc32fast::hash(body))
}

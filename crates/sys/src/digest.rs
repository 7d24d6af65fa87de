//! SHA-256 as lower-case hex, which is safe as a file name. Stored keys depend on both encodings.

use sha2::{Digest, Sha256};

/// The digest of `bytes`.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The digest of a list. Each part is prefixed with its length, so moving a boundary changes it.
pub fn sha256_of_parts(parts: &[&[u8]]) -> String {
    let prefixed = |part: &&[u8]| [&(part.len() as u64).to_le_bytes(), *part].concat();
    sha256(&Vec::from_iter(parts.iter().flat_map(prefixed)))
}

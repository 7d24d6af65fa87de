//! Wall-clock times, stored as RFC 3339.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The last second that RFC 3339 can write.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

/// A time so far off that it cannot be written is never.
pub(crate) fn after(start: SystemTime, span: Duration) -> Option<SystemTime> {
    start.checked_add(span).filter(|&time| time <= UNIX_EPOCH + LATEST)
}

pub(crate) fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_rfc3339_nanos((*time).clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST)))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
    humantime::parse_rfc3339(&String::deserialize(from)?).map_err(de::Error::custom)
}

/// For where serde's `with` does not reach, as inside an `Option`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Time(#[serde(with = "self")] pub SystemTime);

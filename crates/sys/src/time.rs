//! Wall-clock timestamps, and the uptime.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// The last second that RFC 3339 can express.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

/// A wall-clock time, written as RFC 3339 in UTC.
///
/// A new one has milliseconds. A parsed one keeps its microseconds or nanoseconds, so that what an
/// earlier release stored prints unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(try_from = "String", into = "String")]
pub struct Timestamp {
    since_epoch: Duration,
    fraction_digits: u8,
}

impl Timestamp {
    /// The current time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Unlike `from`, this does not round: a time between two milliseconds is written in nanoseconds.
    pub fn exact(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default().min(LATEST);
        let is_whole = since_epoch.subsec_nanos().is_multiple_of(1_000_000);
        Self { since_epoch, fraction_digits: if is_whole { 3 } else { 9 } }
    }

    /// The time that many milliseconds after 1970.
    pub fn from_millis(millis: u64) -> Self {
        Self { since_epoch: Duration::from_millis(millis).min(LATEST), fraction_digits: 3 }
    }

    /// The same time, written with at least microseconds, as release 0.1.0 did.
    #[must_use]
    pub fn with_micros(self) -> Self {
        Self { fraction_digits: self.fraction_digits.max(6), ..self }
    }

    /// The milliseconds since 1970.
    pub fn as_millis(self) -> u64 {
        self.since_epoch.as_millis() as u64
    }

    /// The time from `earlier` to this, or zero if the clock went back between them.
    pub fn since(self, earlier: Self) -> Duration {
        self.since_epoch.saturating_sub(earlier.since_epoch)
    }
}

/// Rounds down to a millisecond.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::from_millis(Self::exact(time).as_millis())
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        UNIX_EPOCH + time.since_epoch
    }
}

impl FromStr for Timestamp {
    type Err = humantime::TimestampError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = Self::exact(humantime::parse_rfc3339(text)?);
        let fraction = text.split_once('.').unwrap_or_default().1;
        Ok(match fraction.bytes().take_while(u8::is_ascii_digit).count() {
            0..=3 => time,
            4..=6 => Self { fraction_digits: 6, ..time },
            _ => Self { fraction_digits: 9, ..time },
        })
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = match self.fraction_digits {
            3 => humantime::format_rfc3339_millis,
            6 => humantime::format_rfc3339_micros,
            _ => humantime::format_rfc3339_nanos,
        };
        format((*self).into()).fmt(f)
    }
}

crate::string_conversions!(Timestamp);

/// The time since boot, sleep included. Setting the wall clock does not change it.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    clock_gettime(clock).try_into().unwrap_or_default()
}

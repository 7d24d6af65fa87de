//! Storing a `SystemTime` as a [`Timestamp`].

use std::time::{Duration, SystemTime};

use exeunt_sys::time::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The current time, to the millisecond.
pub(crate) fn now() -> SystemTime {
    Timestamp::now().into()
}

/// `None`, which means never, if the result is too late to be stored.
pub(crate) fn after(start: SystemTime, span: Duration) -> Option<SystemTime> {
    start.checked_add(span).filter(|&time| time <= Timestamp::exact(time).into())
}

pub(crate) fn serialize<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    Timestamp::exact(*time).serialize(to)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
    Timestamp::deserialize(from).map(Into::into)
}

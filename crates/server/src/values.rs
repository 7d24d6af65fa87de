//! The values that parameters are made of.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// A string that reads as it does on the command line.
#[derive(Debug, Clone)]
pub(crate) struct Text<T>(pub T);

impl<T> Text<T> {
    pub(crate) fn of(text: Option<Self>) -> Option<T> {
        text.map(|text| text.0)
    }

    pub(crate) fn all(texts: Vec<Self>) -> Vec<T> {
        texts.into_iter().map(|text| text.0).collect()
    }
}

impl<T> Deref for Text<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map(Self).map_err(D::Error::custom)
    }
}

impl<T> JsonSchema for Text<T> {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

/// A duration, as a number of seconds.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(description = "")]
pub(crate) struct Seconds(Duration);

impl Seconds {
    pub(crate) fn of(seconds: Option<Self>) -> Option<Duration> {
        seconds.map(|seconds| seconds.0)
    }
}

impl TryFrom<f64> for Seconds {
    type Error = std::time::TryFromFloatSecsError;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        Duration::try_from_secs_f64(seconds).map(Self)
    }
}

pub(crate) type Labels = BTreeMap<String, String>;

/// The schema of a struct of parameters, with no references.
pub(crate) fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>()
}

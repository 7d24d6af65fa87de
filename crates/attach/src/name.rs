//! Names of tasks and groups, and finding a task by what a person typed.

use std::fmt;
use std::str::FromStr;

use exeunt_sys::digest::sha256_of_parts;
use serde::{Deserialize, Serialize};

use crate::store::{Dir, Store};
use crate::{Error, InvalidId, TaskId, Tasks};

const MAX_LEN: usize = 64;

/// What a task or a group is called. It is safe as a file name and as an argument.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(with = "String", inline))]
#[serde(try_from = "String", into = "String")]
pub struct Name(String);

impl Name {
    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !(1..=MAX_LEN).contains(&text.len())
            || text.starts_with(['.', '-'])
            || !text.chars().all(is_allowed)
        {
            Err(InvalidId(
                "a name is 1 to 64 letters, digits, dots, hyphens and underscores, and begins with \
                 neither a dot nor a hyphen",
            ))
        } else if text.parse::<TaskId>().is_ok() {
            Err(InvalidId("a name cannot have the form of a task's id"))
        } else {
            Ok(Self(text.to_owned()))
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

exeunt_sys::string_conversions!(Name);

impl Tasks {
    /// The task that has this id, or else the newest that was given this name, or else the only one
    /// whose id begins so. Once the newest of a name is removed, the older ones answer only to their ids.
    pub async fn find(&self, text: &str) -> Result<TaskId, Error> {
        if let Ok(id) = text.parse() {
            return Ok(id);
        }
        let text = text.to_owned();
        self.on_store(move |store| {
            let Ok(name) = text.parse::<Name>() else { return Err(Error::NoMatch(text)) };
            if let Some((_, id)) = NameIndex::of(store, &name).newest(store)? {
                return Ok(id);
            }
            let prefix = text.to_ascii_lowercase();
            let mut matches = store.all.ids()?;
            matches.retain(|id| id.to_string().starts_with(&prefix));
            match matches[..] {
                [] => Err(Error::NoMatch(text)),
                [only] => Ok(only),
                _ => Err(Error::Ambiguous { prefix: text, tasks: matches.len() }),
            }
        })
        .await
    }
}

/// The tasks of one name, as empty files called `NUMBER.ID`. The numbers count up, so no clock orders them.
pub(crate) struct NameIndex(Dir);

impl NameIndex {
    pub(crate) fn of(store: &Store, name: &Name) -> Self {
        // A digest, because some file systems take names that differ in case for one.
        Self(store.root.sub("names").sub(&sha256_of_parts(&[name.0.as_bytes()])))
    }

    /// Makes the name mean `id` once that is published. Spawns call this one at a time.
    pub(crate) fn add(&self, store: &Store, id: TaskId) -> Result<(), Error> {
        let number = self.entries()?.last().map_or(0, |(number, _)| number + 1);
        if let Some((newest, _)) = self.newest(store)? {
            self.remove_before(newest)?;
        }
        self.0.create()?;
        self.0.mark(&format!("{number}.{id}"))?;
        self.0.sync()
    }

    /// Takes out a task that is about to be removed, and those that are older.
    pub(crate) fn remove(&self, id: TaskId) -> Result<(), Error> {
        let own = self.entries()?.into_iter().rfind(|&(_, other)| other == id);
        own.map_or(Ok(()), |(number, _)| self.remove_before(number + 1))
    }

    fn newest(&self, store: &Store) -> Result<Option<(u64, TaskId)>, Error> {
        for (number, id) in self.entries()?.into_iter().rev() {
            if store.has(id)? {
                return Ok(Some((number, id)));
            }
        }
        Ok(None)
    }

    /// Oldest first, so that a crash never leaves the name to an older task.
    fn remove_before(&self, end: u64) -> Result<(), Error> {
        let mut older = self.entries()?.into_iter().take_while(|&(number, _)| number < end);
        older.try_for_each(|(number, id)| self.0.remove(&format!("{number}.{id}")))
    }

    fn entries(&self) -> Result<Vec<(u64, TaskId)>, Error> {
        let parse = |name: &String| {
            let (number, id) = name.split_once('.')?;
            number.parse().ok().zip(id.parse().ok())
        };
        let mut entries = Vec::from_iter(self.0.names()?.iter().filter_map(parse));
        entries.sort_unstable();
        Ok(entries)
    }
}

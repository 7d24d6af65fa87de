//! Private directories of versioned records, each whole or absent.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::failpoint::reach;

/// Adding a field that has a default does not change this.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

#[derive(Debug, Clone)]
pub(crate) struct Dir(PathBuf);

impl Dir {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn sub(&self, name: &str) -> Self {
        Self(self.join(name))
    }

    /// Makes it and its parents, unless they are there.
    pub(crate) fn create(&self) -> Result<(), Error> {
        let create = || DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        change(create).map_err(Error::cannot("create", &self.0))
    }

    /// Makes a directory in this one, which must be there.
    pub(crate) fn create_sub(&self, name: &str) -> Result<(), Error> {
        let path = self.join(name);
        change(|| DirBuilder::new().mode(0o700).create(&path))
            .map_err(Error::cannot("create", &path))
    }

    pub(crate) fn has(&self, name: &str) -> Result<bool, Error> {
        let path = self.join(name);
        path.try_exists().map_err(Error::cannot("read", &path))
    }

    /// The names of its entries, in no order. A directory that is not there has none.
    pub(crate) fn names(&self) -> Result<Vec<String>, Error> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let names = fs::read_dir(&self.0).and_then(|all| all.map(|one| one.map(name)).collect());
        Ok(unless_missing(names).map_err(Error::cannot("read", &self.0))?.unwrap_or_default())
    }

    /// How many of the records `name(0)`, `name(1)` and so on exist. They are made in that order and
    /// never removed, so this takes a number of looks that is logarithmic in the answer.
    pub(crate) fn count(&self, name: impl Fn(u32) -> String) -> Result<u32, Error> {
        let (mut at_least, mut at_most) = (0, 0);
        while self.has(&name(at_most))? {
            (at_least, at_most) = (at_most + 1, at_most * 2 + 1);
        }
        while at_least < at_most {
            let middle = at_least.midpoint(at_most);
            if self.has(&name(middle))? { at_least = middle + 1 } else { at_most = middle }
        }
        Ok(at_least)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let path = self.join(name);
        let stored = unless_missing(fs::read(&path)).map_err(Error::cannot("read", &path))?;
        let Some(stored) = stored else { return Ok(None) };
        let damaged = |cause| Error::damaged(path.clone(), cause);
        let Versioned { format, value: IgnoredAny } =
            serde_json::from_slice(&stored).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::NewerFormat { path, format });
        }
        Ok(Some(serde_json::from_slice::<Versioned<T>>(&stored).map_err(damaged)?.value))
    }

    /// Reads a record that must be there.
    pub(crate) fn require<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        self.read(name)?.ok_or_else(|| Error::damaged(self.join(name), "it is missing"))
    }

    /// Makes or replaces a record, durably. A lock must make the caller that name's only writer.
    pub(crate) fn write(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.replace(name, value, File::sync_data)?;
        self.sync()
    }

    /// Like [`write`](Self::write), for a record that means nothing after a loss of power.
    pub(crate) fn write_lightly(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.replace(name, value, |_| Ok(()))
    }

    fn replace(
        &self,
        name: &str,
        value: &impl Serialize,
        sync: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<(), Error> {
        let (next, path) = (self.join(&format!(".{name}")), self.join(name));
        let replace = || {
            let file = private().truncate(true).open(&next)?;
            encode(&file, name, value)?;
            sync(&file)?;
            change(|| fs::rename(&next, &path))
        };
        replace().map_err(Error::cannot("write", &path))
    }

    /// Makes an empty file, whose name says it all. It is durable after a [`sync`](Self::sync).
    pub(crate) fn mark(&self, name: &str) -> Result<(), Error> {
        let path = self.join(name);
        change(|| private().open(&path).map(drop)).map_err(Error::cannot("write", &path))
    }

    pub(crate) fn remove(&self, name: &str) -> Result<(), Error> {
        let path = self.join(name);
        let remove = || unless_missing(fs::remove_file(&path)).map(drop);
        change(remove).map_err(Error::cannot("remove", &path))
    }

    pub(crate) fn remove_all(&self) -> Result<(), Error> {
        let remove = || unless_missing(fs::remove_dir_all(&self.0)).map(drop);
        change(remove).map_err(Error::cannot("remove", &self.0))
    }

    pub(crate) fn move_to(&self, place: &Self) -> Result<(), Error> {
        change(|| fs::rename(&self.0, &place.0)).map_err(Error::cannot("move", &self.0))
    }

    pub(crate) fn rename(&self, name: &str, to: &str) -> Result<(), Error> {
        let path = self.join(name);
        change(|| fs::rename(&path, self.join(to))).map_err(Error::cannot("move", &path))
    }

    /// Makes its entries durable.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        File::open(&self.0).and_then(|dir| dir.sync_all()).map_err(Error::cannot("sync", &self.0))
    }
}

/// Writes the record of that name into `file`.
pub(super) fn encode(mut file: &File, name: &str, value: &impl Serialize) -> io::Result<()> {
    reach(name.split('.').next().unwrap_or(name))?;
    let mut line = serde_json::to_vec(&Versioned { format: FORMAT, value })?;
    line.push(b'\n');
    file.write_all(&line)
}

/// Opens for writing, and makes the file with mode 0600 if need be.
pub(crate) fn private() -> OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).mode(0o600);
    options
}

/// Every change to a file goes through here, so that a test can crash on either side of each.
pub(crate) fn change(make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    reach("write")?;
    make()?;
    reach("write")
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

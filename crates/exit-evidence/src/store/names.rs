//! Which incarnation took each name last.
//!
//! A link is a pointer and no evidence: whoever follows one reads the record that it names.

use std::{collections::HashMap, fs, os::unix::fs::symlink};

use exeunt_detached::report;

use crate::{Incarnation, Name, PrivateDir, StorageError, WorkerId, dir::unless_missing};

#[derive(Debug, Clone)]
pub(super) struct Names(pub PrivateDir);

impl Names {
    pub(super) fn holder(&self, name: &Name) -> Result<Option<Incarnation>, StorageError> {
        let link = self.0.join(name.as_str());
        let target =
            unless_missing(fs::read_link(&link)).map_err(StorageError::of("read", &link))?;
        Ok(target.and_then(|target| target.to_str()?.parse().ok()))
    }

    /// The name of every holder, for records that can no longer say their own.
    pub(super) fn by_holder(&self) -> Result<HashMap<Incarnation, Name>, StorageError> {
        let mut names = HashMap::new();
        for name in self.0.names()?.into_iter().flat_map(Name::try_from) {
            let holder = report(self.holder(&name), "look up a name").flatten();
            names.extend(holder.map(|holder| (holder, name)));
        }
        Ok(names)
    }

    /// Needs the store's lock.
    pub(super) fn give(&self, id: &WorkerId) -> Result<(), StorageError> {
        // No name starts with a dot.
        const NEXT: &str = ".next";
        let (next, link) = (self.0.join(NEXT), self.0.join(id.name().as_str()));
        self.0.remove(NEXT)?;
        symlink(id.incarnation().to_string(), &next)
            .and_then(|()| fs::rename(&next, &link))
            .map_err(StorageError::of("write", &link))
    }

    /// Frees the name unless a newer worker has it. Needs the store's lock.
    pub(super) fn release(&self, id: &WorkerId) -> Result<(), StorageError> {
        if self.holder(id.name())? == Some(id.incarnation()) {
            self.0.remove(id.name().as_str())?;
        }
        Ok(())
    }
}

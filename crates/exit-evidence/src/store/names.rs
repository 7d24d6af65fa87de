//! Resolving a name to the newest run that was started under it, even if its record is gone.
//!
//! `NAME` links to the incarnation that claimed the name last. `NAME~` links to the run before it,
//! which counts only while there is proof that the last claim never ran.

use std::{collections::HashMap, fs, io, os::unix::fs::symlink};

use exeunt_detached::report;
use exeunt_sys::fs::unless_missing;

use super::{Store, claim_of, fences::Fence};
use crate::{Detail, Incarnation, Name, PrivateDir, StorageError, WorkerId};

#[derive(Debug, Clone)]
pub(super) struct Names(pub PrivateDir);

impl Names {
    /// The lock that is held to change that name's links.
    pub(super) fn lock(name: &Name) -> String {
        format!("name.{name}")
    }

    pub(super) fn all(&self) -> Result<Vec<Name>, StorageError> {
        Ok(self.0.names()?.into_iter().flat_map(Name::try_from).collect())
    }

    pub(super) fn last(&self, name: &Name) -> Result<Option<Incarnation>, StorageError> {
        self.follow(name.as_str())
    }

    pub(super) fn previous(&self, name: &Name) -> Result<Option<Incarnation>, StorageError> {
        self.follow(&format!("{name}~"))
    }

    /// Maps each name's newest run to that name, for records that are too damaged to give theirs.
    pub(super) fn by_holder(&self) -> Result<HashMap<Incarnation, Name>, StorageError> {
        let mut names = HashMap::new();
        for name in self.all()? {
            let holder = report(self.last(&name), "look up a name").flatten();
            names.extend(holder.map(|holder| (holder, name)));
        }
        Ok(names)
    }

    /// Points the name at `id`. The caller must hold the name's lock.
    pub(super) fn assign(
        &self,
        id: &WorkerId,
        previous: Option<Incarnation>,
    ) -> Result<(), StorageError> {
        if let Some(previous) = previous {
            self.link(&format!("{}~", id.name()), previous)?;
        }
        self.link(id.name().as_str(), id.incarnation())
    }

    fn follow(&self, link: &str) -> Result<Option<Incarnation>, StorageError> {
        let link = self.0.join(link);
        let target =
            unless_missing(fs::read_link(&link)).map_err(StorageError::of("read", &link))?;
        Ok(target.and_then(|target| target.to_str()?.parse().ok()))
    }

    fn link(&self, link: &str, to: Incarnation) -> Result<(), StorageError> {
        let (path, target) = (self.0.join(link), to.to_string());
        let linked = match symlink(&target, &path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let next = format!("{link}+");
                self.0.remove(&next)?;
                let next = self.0.join(next);
                symlink(&target, &next).and_then(|()| fs::rename(&next, &path))
            }
            linked => linked,
        };
        linked.map_err(StorageError::of("write", &path))
    }
}

impl<D: Detail> Store<D> {
    /// The run that the name means.
    pub(super) fn holder(&self, name: &Name) -> Result<Option<Incarnation>, StorageError> {
        match self.names.last(name)? {
            Some(last) if self.has_not_run(last)? => self.names.previous(name),
            last => Ok(last),
        }
    }

    /// Whether its claim is proved not to have been granted, or to have been retracted.
    fn has_not_run(&self, incarnation: Incarnation) -> Result<bool, StorageError> {
        if self.holds(incarnation)? {
            return Ok(false);
        }
        let claim = claim_of(incarnation);
        let is_pending = self.unpinned.has(&claim)? || self.pinned.has(&claim)?;
        Ok(match self.fences.find(incarnation)? {
            Some(Fence::Released) => false,
            Some(Fence::Sealed) => true,
            Some(Fence::Expired) | None => is_pending,
        })
    }
}

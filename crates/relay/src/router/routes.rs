//! Which host has which worker, for those not known to have ended. This is a hint, and no evidence.

use std::collections::HashMap;

use exeunt_exit_evidence::{Incarnation, Name, WorkerId};

/// Past this many names no more are learnt, and their workers' hosts have to be named.
const MAX_NAMES: usize = 100_000;

/// A host is known by its place among the router's.
#[derive(Debug, Default)]
pub(super) struct Routes(HashMap<Name, Vec<(Incarnation, usize)>>);

impl Routes {
    pub(super) fn host_of(&self, id: &WorkerId) -> Option<usize> {
        let claims = self.0.get(id.name())?;
        claims.iter().find(|(run, _)| *run == id.incarnation()).map(|&(_, host)| host)
    }

    /// The hosts that have a worker of that name.
    pub(super) fn claimants(&self, name: &Name) -> Vec<usize> {
        self.0.get(name).into_iter().flatten().map(|&(_, host)| host).collect()
    }

    /// A host has one live worker of a name, so this replaces any other of that host's.
    pub(super) fn learn(&mut self, id: &WorkerId, host: usize) {
        if self.0.len() < MAX_NAMES || self.0.contains_key(id.name()) {
            let claims = self.0.entry(id.name().clone()).or_default();
            claims.retain(|&(_, other)| other != host);
            claims.push((id.incarnation(), host));
        }
    }

    pub(super) fn forget(&mut self, id: &WorkerId, host: usize) {
        if let Some(claims) = self.0.get_mut(id.name()) {
            claims.retain(|&claim| claim != (id.incarnation(), host));
            if claims.is_empty() {
                self.0.remove(id.name());
            }
        }
    }
}

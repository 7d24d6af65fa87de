//! Which host has which worker, for those not known to have ended. This is a hint, and no evidence.

use std::collections::HashMap;

use exeunt_exit_evidence::{Incarnation, Name, WorkerId};

/// The most names that have routes. Past it, the caller has to name the host.
const MAX_NAMES: usize = 100_000;

/// For each name, its incarnations with the indices of their hosts.
#[derive(Debug, Default)]
pub(super) struct Routes(HashMap<Name, Vec<(Incarnation, usize)>>);

impl Routes {
    pub(super) fn host_of(&self, id: &WorkerId) -> Option<usize> {
        let claims = self.0.get(id.name())?;
        claims.iter().find(|(run, _)| *run == id.incarnation()).map(|&(_, host)| host)
    }

    /// The hosts that have a worker of that name.
    pub(super) fn hosts_of_name(&self, name: &Name) -> Vec<usize> {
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

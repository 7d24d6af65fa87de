//! Finding the processes that belong to a tree.
//!
//! A process belongs if it is a root, if it belonged at the last count, or if one that belongs
//! vouches for it: as its parent, as the head of its group, or by sharing a session that was
//! founded inside the tree. Only a process that is in the table can vouch. While it is there, the
//! kernel gives its pid, group and session numbers to no one else.

use std::collections::{HashMap, HashSet};

use crate::os::{self, Row};
use crate::{Errno, ProcessId};

/// How often the table is listed again in pursuit of a process that forks and exits in a loop.
const MAX_LISTINGS: usize = 16;

/// Says which processes to leave out, each with all that descends from it.
pub(crate) type Spare<'a> = &'a dyn Fn(ProcessId) -> bool;

/// What is remembered of a tree from one count to the next.
#[derive(Debug)]
pub(crate) struct Census {
    /// The leader comes first.
    roots: Vec<ProcessId>,
    /// This process adopts the tree's orphans, so each of its children belongs.
    adopting: bool,
    /// Sessions that the tree shares with strangers.
    outer_sessions: Option<HashSet<u32>>,
    known: Vec<ProcessId>,
    spared: HashSet<ProcessId>,
}

/// A tree at one moment.
#[derive(Debug, Default)]
pub(crate) struct Count {
    /// Each comes after the one that vouched for it. Zombies are included.
    pub(crate) members: Vec<Row>,
    /// Members that could not be probed this time.
    pub(crate) unknown: Vec<(ProcessId, Errno)>,
    /// Groups that hold a process which is not a member.
    pub(crate) shared_groups: HashSet<u32>,
    /// Why there may be members that are not listed.
    pub(crate) doubt: Option<Errno>,
}

impl Count {
    pub(crate) fn running(&self) -> impl DoubleEndedIterator<Item = &Row> {
        self.members.iter().filter(|row| !row.ended)
    }

    /// Every member that has not been seen to end.
    pub(crate) fn remaining(&self) -> impl DoubleEndedIterator<Item = ProcessId> {
        self.running().map(Row::id).chain(self.unknown.iter().map(|&(id, _)| id))
    }

    pub(crate) fn forget(&mut self, id: ProcessId) {
        self.members.retain(|row| row.id() != id);
        self.unknown.retain(|&(other, _)| other != id);
    }

    pub(crate) fn into_list(self) -> Result<Vec<ProcessId>, Errno> {
        let remaining: Vec<_> = self.remaining().collect();
        match self.doubt {
            Some(errno) if remaining.is_empty() => Err(errno),
            Some(_) | None => Ok(remaining),
        }
    }
}

impl Census {
    pub(crate) fn new(roots: Vec<ProcessId>, adopting: bool) -> Self {
        let known = roots.clone();
        Self { roots, adopting, outer_sessions: None, known, spared: HashSet::new() }
    }

    pub(crate) fn is_adopting(&self) -> bool {
        self.adopting
    }

    /// Reads the process table. If that fails, all that is known of the tree becomes unknown.
    pub(crate) fn take(&mut self, spare: Spare<'_>) -> Count {
        match Table::read() {
            Ok(table) => self.count(&table, spare),
            Err(errno) => Count {
                unknown: self.known.iter().map(|&id| (id, errno)).collect(),
                doubt: Some(errno),
                ..Count::default()
            },
        }
    }

    fn count(&mut self, table: &Table, spare: Spare<'_>) -> Count {
        let myself = std::process::id();
        let outer = self.outer_sessions.get_or_insert_with(|| {
            let founders: HashSet<_> = self.roots.iter().map(|root| root.pid).collect();
            let sessions = self.roots.iter().filter_map(|&id| Some(table.find(id)?.session));
            let ours = table.rows.get(&myself).map(|row| row.session);
            sessions.chain(ours).filter(|session| !founders.contains(session)).collect()
        });
        let inner_session = |row: &Row| Some(row.session).filter(|id| !outer.contains(id));

        let adopted = table.rows.values().filter(|row| self.adopting && row.parent == myself);
        let known = self.known.iter().filter_map(|&id| table.find(id));
        let mut members = table.reach(known.chain(adopted), inner_session);

        let leader = self.roots.first().copied();
        let is_spared = |row: &&Row| {
            let asked = || Some(row.id()) != leader && !row.ended && spare(row.id());
            row.pid == myself || self.spared.contains(&row.id()) || asked()
        };
        let spared = table.reach(members.iter().filter(is_spared), |_| None);
        self.spared = spared.iter().map(Row::id).collect();
        members.retain(|row| !self.spared.contains(&row.id()));

        let unreadable = |&id: &ProcessId| Some((id, *table.unreadable.get(&id.pid)?));
        let unknown: Vec<_> = self.known.iter().filter_map(unreadable).collect();
        self.known = members.iter().map(Row::id).chain(unknown.iter().map(|&(id, _)| id)).collect();

        let pids: HashSet<_> = self.known.iter().map(|id| id.pid).collect();
        let strangers = table.rows.values().filter(|row| !pids.contains(&row.pid));
        // A setuid descendant can be closed to us and still show its session.
        let sessions: HashSet<_> = members.iter().filter_map(inner_session).collect();
        let hidden = table.unreadable.iter().find(|&(pid, _)| {
            !pids.contains(pid) && os::session_of(*pid).is_ok_and(|id| sessions.contains(&id))
        });
        Count {
            members,
            unknown,
            shared_groups: strangers.map(|row| row.group).collect(),
            doubt: hidden.map(|(_, &errno)| errno).or(table.doubt),
        }
    }
}

/// What one process has in common with others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Tie {
    Parent(u32),
    Group(u32),
    Session(u32),
}

/// Every process on the machine. Its rows are read one by one, so it is no snapshot.
#[derive(Debug, Default)]
struct Table {
    rows: HashMap<u32, Row>,
    ties: HashMap<Tie, Vec<u32>>,
    unreadable: HashMap<u32, Errno>,
    doubt: Option<Errno>,
}

impl Table {
    /// A process that is listed, and has ended by the time it is probed, may have left a child
    /// that is not listed. So we list again until every new pid turns out to be running.
    fn read() -> Result<Self, Errno> {
        let mut table = Self::default();
        let mut seen = HashSet::new();
        for _ in 0..MAX_LISTINGS {
            let mut settled = true;
            for pid in os::all_pids()?.into_iter().filter(|&pid| seen.insert(pid)) {
                match os::probe(pid) {
                    Ok(row) => {
                        settled &= row.is_some_and(|row| !row.ended);
                        row.into_iter().for_each(|row| table.insert(row));
                    }
                    Err(errno @ (Errno::PERM | Errno::ACCES)) => {
                        table.unreadable.insert(pid, errno);
                    }
                    Err(errno) => return Err(errno),
                }
            }
            if settled {
                return Ok(table);
            }
        }
        Ok(Self { doubt: Some(Errno::new(libc::EAGAIN)), ..table })
    }

    fn insert(&mut self, row: Row) {
        for tie in [Tie::Parent(row.parent), Tie::Group(row.group), Tie::Session(row.session)] {
            self.ties.entry(tie).or_default().push(row.pid);
        }
        self.rows.insert(row.pid, row);
    }

    fn find(&self, id: ProcessId) -> Option<&Row> {
        self.rows.get(&id.pid).filter(|row| row.id() == id)
    }

    /// `seeds`, and all that they vouch for. Each tie is followed once.
    fn reach<'a>(
        &self,
        seeds: impl Iterator<Item = &'a Row>,
        shared_session: impl Fn(&Row) -> Option<u32>,
    ) -> Vec<Row> {
        let mut seen = HashSet::new();
        let mut reached: Vec<Row> = seeds.filter(|row| seen.insert(row.pid)).copied().collect();
        let mut followed = HashSet::new();
        let mut next = 0;
        while let Some(&voucher) = reached.get(next) {
            next += 1;
            // Zero stands for a session that is not known, or lies outside our pid namespace.
            let session = shared_session(&voucher).filter(|&id| id != 0).map(Tie::Session);
            let own = [Tie::Parent, Tie::Group, Tie::Session].map(|tie| tie(voucher.pid));
            let ties = own.into_iter().chain(session).filter(|&tie| followed.insert(tie));
            let tied = ties.filter_map(|tie| self.ties.get(&tie)).flatten();
            let fresh: Vec<_> = tied.filter(|pid| !seen.contains(*pid)).collect();
            if fresh.is_empty() || has_been_replaced(&voucher) {
                continue;
            }
            let fresh = fresh.into_iter().filter(|&&pid| seen.insert(pid));
            reached.extend(fresh.filter_map(|pid| self.rows.get(pid)));
        }
        reached
    }
}

/// Whether its pid changed hands while the table was read. Later rows may then mean the new holder.
fn has_been_replaced(row: &Row) -> bool {
    matches!(os::probe(row.pid), Ok(Some(now)) if now.id() != row.id())
}

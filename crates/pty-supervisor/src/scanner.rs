//! Finding the processes that belong to a tree.
//!
//! A process is a member if it is a root, if it was one at the last scan, or if it is related to a
//! member: as its child, through a group that the member leads, or through a session that was
//! created inside the tree. Only a member that is still in the process table counts for this,
//! because until it is reaped the kernel does not reuse its pid, group id or session id.

use std::collections::HashSet;

use crate::os::{self, ProcessInfo};
use crate::table::{LazyTable, Relation, Table};
use crate::{Errno, ProcessId};

/// Says which processes to leave out, each with all that descends from it.
pub(crate) type Spare<'a> = &'a dyn Fn(ProcessId) -> bool;

/// Scans a tree repeatedly, and remembers its members between scans.
#[derive(Debug)]
pub(crate) struct Scanner {
    /// The leader comes first.
    roots: Vec<ProcessId>,
    /// The process that adopts the tree's orphans. It is no member, and each of its children is.
    adopter: Option<u32>,
    /// A session that a non-member created for this tree alone.
    session: Option<u32>,
    /// Sessions that the tree shares with unrelated processes, as of the first scan.
    outer_sessions: Option<HashSet<u32>>,
    known: Vec<ProcessId>,
    spared: HashSet<ProcessId>,
    /// Sessions that a spared subtree shares with the rest.
    sessions_above_spared: HashSet<u32>,
}

/// A tree at one moment.
#[derive(Debug, Default)]
pub(crate) struct Scan {
    /// Each comes after the member through which it was found. Zombies are included.
    pub(crate) members: Vec<ProcessInfo>,
    /// Members that could not be probed this time.
    pub(crate) unknown: Vec<(ProcessId, Errno)>,
    /// The groups that hold members and nothing else.
    pub(crate) whole_groups: HashSet<u32>,
    /// Why there may be members that are not listed.
    pub(crate) incomplete: Option<Errno>,
}

impl Scan {
    pub(crate) fn running(&self) -> impl DoubleEndedIterator<Item = &ProcessInfo> {
        self.members.iter().filter(|row| !row.ended)
    }

    /// Every member that has not been seen to end.
    pub(crate) fn remaining(&self) -> impl DoubleEndedIterator<Item = ProcessId> {
        self.running().map(ProcessInfo::id).chain(self.unknown.iter().map(|&(id, _)| id))
    }

    /// The remaining members, without `except`. An empty list is an error if the scan was incomplete.
    pub(crate) fn list(&self, except: Option<ProcessId>) -> Result<Vec<ProcessId>, Errno> {
        let remaining: Vec<_> = self.remaining().filter(|&id| Some(id) != except).collect();
        match self.incomplete {
            Some(errno) if remaining.is_empty() => Err(errno),
            Some(_) | None => Ok(remaining),
        }
    }
}

impl Scanner {
    pub(crate) fn new(roots: Vec<ProcessId>, adopter: Option<u32>, session: Option<u32>) -> Self {
        let known = roots.clone();
        let (outer_sessions, spared, sessions_above_spared) = Default::default();
        Self { roots, adopter, session, outer_sessions, known, spared, sessions_above_spared }
    }

    /// Adds the members that an earlier scanner of the same tree found.
    pub(crate) fn with_known(mut self, members: &[ProcessId]) -> Self {
        self.known.extend(members);
        self
    }

    /// If the table cannot be read, all that is known of the tree becomes unknown.
    pub(crate) fn scan(&mut self, snapshot: &LazyTable, spare: Spare<'_>) -> Scan {
        match snapshot.table() {
            Ok(table) => self.scan_table(table, spare),
            Err(errno) => Scan {
                unknown: self.known.iter().map(|&id| (id, errno)).collect(),
                incomplete: Some(errno),
                ..Scan::default()
            },
        }
    }

    fn scan_table(&mut self, table: &Table, spare: Spare<'_>) -> Scan {
        let myself = std::process::id();
        // While we are in the session, its id cannot be reused, so all in it but its leader are members.
        let led_session = self.session.filter(|&id| Some(id) == os::own_session());
        let outer = self.outer_sessions.get_or_insert_with(|| {
            let session_leaders = self.roots.iter().map(|root| root.pid);
            let session_leaders: HashSet<_> =
                session_leaders.chain(self.session.filter(|_| led_session.is_none())).collect();
            let sessions = self.roots.iter().filter_map(|&id| Some(table.find(id)?.session));
            // Zero stands for a session that is not known, or lies outside our pid namespace.
            let host = os::session_of(self.adopter.unwrap_or(myself));
            let sessions = sessions.chain(host).chain([0]);
            sessions.filter(|session| !session_leaders.contains(session)).collect()
        });
        let outer = outer.clone();
        let inner_session = |row: &ProcessInfo| Some(row.session).filter(|id| !outer.contains(id));

        // Spared processes are traversed too, so that their new children are known to be spared.
        let known = self.known.iter().chain(&self.spared).filter_map(|&id| table.find(id));
        let relations = self
            .adopter
            .map(Relation::Parent)
            .into_iter()
            .chain(led_session.map(Relation::Session));
        let adopted = relations.flat_map(|relation| table.related(relation));
        let adopted = adopted.filter(|row| ![self.adopter, led_session].contains(&Some(row.pid)));
        let mut members = traverse(table, known.chain(adopted), inner_session);
        for row in members.iter_mut().filter(|row| row.hidden) {
            row.start = self.known.iter().find(|id| id.pid == row.pid).map_or(0, |id| id.start);
        }

        self.update_spared(table, &members, spare);
        members.retain(|row| !self.spared.contains(&row.id()));

        let unreadable = |&id: &ProcessId| Some((id, table.why_unreadable(id.pid)?));
        let mut unknown: Vec<_> = self.known.iter().filter_map(unreadable).collect();
        let is_spared = |id: &ProcessId| self.spared.contains(id);
        unknown.retain(|(id, _)| !is_spared(id) && members.iter().all(|row| row.pid != id.pid));
        self.known =
            members.iter().map(ProcessInfo::id).chain(unknown.iter().map(|&(id, _)| id)).collect();

        let pids: HashSet<_> = self.known.iter().map(|id| id.pid).collect();
        let mut whole_groups: HashSet<_> = members.iter().map(|row| row.group).collect();
        whole_groups
            .retain(|&id| table.related(Relation::Group(id)).all(|row| pids.contains(&row.pid)));
        let sessions: HashSet<_> =
            members.iter().filter_map(inner_session).chain(led_session).collect();
        let mut hidden = sessions.into_iter().flat_map(|session| table.unreadable_in(session));
        let hidden =
            hidden.find(|pid| !pids.contains(pid)).and_then(|pid| table.why_unreadable(pid));
        let incomplete = hidden
            .or(self.has_lost_track(table, &pids).then_some(Errno::CHILD))
            .or(table.may_miss_processes().then_some(Errno::ACCES))
            .or(table.unsettled.then_some(Errno::new(libc::EAGAIN)));
        Scan { members, unknown, whole_groups, incomplete }
    }

    /// Brings the spared subtrees up to date, by the same rules as the tree itself.
    fn update_spared(&mut self, table: &Table, members: &[ProcessInfo], spare: Spare<'_>) {
        let is_root = |row: &ProcessInfo| {
            let asked = || Some(&row.id()) != self.roots.first() && !row.ended && spare(row.id());
            row.pid == std::process::id() || asked()
        };
        let (old, others): (Vec<&ProcessInfo>, Vec<_>) =
            members.iter().partition(|row| self.spared.contains(&row.id()));
        let new: Vec<_> = others.into_iter().filter(|row| is_root(row)).collect();
        let inherited = new.iter().filter(|root| root.session != root.pid);
        self.sessions_above_spared.extend(inherited.map(|root| root.session));
        let own_session = |row: &ProcessInfo| {
            Some(row.session).filter(|id| !self.sessions_above_spared.contains(id))
        };
        let spared = traverse(table, old.into_iter().chain(new), own_session);
        self.spared = spared.iter().map(ProcessInfo::id).collect();
    }

    /// Whether a non-member runs in a group or session whose id is the pid of the leader, or of the
    /// session's creator, and that process is gone. It may be a descendant, or the id may have been
    /// reused.
    fn has_lost_track(&self, table: &Table, members: &HashSet<u32>) -> bool {
        // The session's creator may be dead and not yet reaped.
        let session = self.session.filter(|&id| !table.runs(id) && Some(id) != os::own_session());
        // If another process has the pid, the number has been free, and so the group empty.
        let leader = self.roots.first().map(|leader| leader.pid).filter(|&pid| !table.has(pid));
        let relations =
            leader.into_iter().flat_map(|pid| [Relation::Group(pid), Relation::Session(pid)]);
        let related = relations
            .chain(session.map(Relation::Session))
            .flat_map(|relation| table.related(relation));
        let mut running = related.filter(|row| !row.ended);
        running.any(|row| !members.contains(&row.pid) && !self.spared.contains(&row.id()))
    }
}

/// `seeds`, and everything related to them, transitively. Each relation is followed once.
fn traverse<'a>(
    table: &Table,
    seeds: impl Iterator<Item = &'a ProcessInfo>,
    shared_session: impl Fn(&ProcessInfo) -> Option<u32>,
) -> Vec<ProcessInfo> {
    let (mut seen, mut followed) = (HashSet::new(), HashSet::new());
    let mut reached: Vec<ProcessInfo> = seeds.filter(|row| seen.insert(row.pid)).copied().collect();
    let mut next = 0;
    while let Some(&member) = reached.get(next) {
        next += 1;
        let own = [Relation::Parent, Relation::Group, Relation::Session]
            .map(|relation| relation(member.pid));
        let relations = own.into_iter().chain(shared_session(&member).map(Relation::Session));
        let related = relations
            .filter(|&relation| followed.insert(relation))
            .flat_map(|relation| table.related(relation));
        let fresh: Vec<_> = related.filter(|row| !seen.contains(&row.pid)).collect();
        if !fresh.is_empty() && !has_been_replaced(&member) {
            reached.extend(fresh.into_iter().filter(|row| seen.insert(row.pid)));
        }
    }
    reached
}

/// Whether its pid changed hands while the table was read. Later rows may then mean the new holder.
fn has_been_replaced(row: &ProcessInfo) -> bool {
    !row.hidden && matches!(os::probe(row.pid), Ok(Some(now)) if now.id() != row.id())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Above every real pid, so that no probe finds these.
    const BASE: u32 = 1 << 30;

    fn id(pid: u32) -> ProcessId {
        ProcessId { pid: BASE + pid, start: 1 }
    }

    /// Each row is a pid, its parent, its group and its session.
    fn table(rows: &[[u32; 4]]) -> Table {
        let mut table = Table::default();
        for row in rows {
            let [pid, parent, group, session] = row.map(|number| BASE + number);
            table.insert(ProcessInfo {
                pid,
                start: 1,
                parent,
                group,
                session,
                ..ProcessInfo::default()
            });
        }
        table
    }

    /// The root is 10, and 66 is to be spared.
    fn check(counts: &[(&[[u32; 4]], &[u32])]) -> Scan {
        let (mut scanner, mut scan) = (Scanner::new(vec![id(10)], None, None), Scan::default());
        for (rows, expected) in counts {
            scan = scanner.scan_table(&table(rows), &|other| other == id(66));
            let mut found: Vec<_> = scan.remaining().map(|id| id.pid - BASE).collect();
            found.sort_unstable();
            assert_eq!(found, *expected);
        }
        scan
    }

    #[test]
    fn an_orphan_belongs_by_a_session_that_was_founded_in_the_tree() {
        let rows =
            [[10, 1, 10, 10], [11, 1, 11, 10], [13, 10, 12, 12], [14, 1, 14, 12], [9, 1, 9, 9]];
        check(&[(&rows, &[10, 11, 13, 14])]);
    }

    #[test]
    fn an_inherited_session_or_group_links_no_one() {
        let scan =
            check(&[(&[[5, 1, 5, 5], [10, 5, 5, 5], [11, 10, 5, 5], [12, 5, 5, 5]], &[10, 11])]);
        assert_eq!(scan.whole_groups, HashSet::new());
    }

    #[test]
    fn a_member_is_remembered_once_its_parent_has_gone() {
        check(&[(&[[10, 1, 10, 10], [11, 10, 11, 11]], &[10, 11]), (&[[11, 1, 11, 11]], &[11])]);
    }

    #[test]
    fn a_number_links_no_one_once_its_holder_has_gone() {
        let scan = check(&[(&[[10, 1, 10, 10]], &[10]), (&[[11, 1, 10, 10]], &[])]);
        assert_eq!(scan.list(None), Err(Errno::CHILD));
    }

    #[test]
    fn a_spared_subtree_stays_spared_when_its_root_has_gone() {
        let scan = check(&[
            (&[[10, 1, 10, 10], [66, 10, 10, 10], [67, 66, 10, 10]], &[10]),
            (&[[10, 1, 10, 10], [67, 1, 10, 10]], &[10]),
        ]);
        assert_eq!(scan.whole_groups, HashSet::new());
    }

    #[test]
    fn a_session_that_was_founded_in_a_spared_subtree_is_spared() {
        let rows = [
            [10, 1, 10, 10],
            [11, 10, 10, 10],
            [66, 10, 10, 10],
            [68, 66, 67, 67],
            [69, 1, 69, 67],
        ];
        check(&[(&rows, &[10, 11])]);
    }

    #[test]
    fn a_member_that_cannot_be_probed_is_unknown_and_not_gone() {
        let mut table = table(&[]);
        table.insert_unreadable(id(10).pid, Errno::PERM);
        let scan = Scanner::new(vec![id(10)], None, None).scan_table(&table, &|_| false);
        assert_eq!(scan.unknown, [(id(10), Errno::PERM)]);
        assert_eq!(scan.list(None), Ok(vec![id(10)]));
    }
}

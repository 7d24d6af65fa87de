//! Finding the processes that belong to a tree.
//!
//! A process belongs if it is a root, if it belonged at the last count, or if one that belongs
//! vouches for it: as its parent, as the head of its group, or by sharing a session that was
//! founded inside the tree. Only a process that is in the table can vouch. While it is there, the
//! kernel gives its pid, group and session numbers to no one else.

use std::collections::HashSet;

use crate::os::{self, ProcessInfo};
use crate::table::{Reading, Table, Tie};
use crate::{Errno, ProcessId};

/// Says which processes to leave out, each with all that descends from it.
pub(crate) type Spare<'a> = &'a dyn Fn(ProcessId) -> bool;

/// What is remembered of a tree from one count to the next.
#[derive(Debug)]
pub(crate) struct Census {
    /// The leader comes first.
    roots: Vec<ProcessId>,
    /// The process that adopts the tree's orphans. It is no member, and each of its children is.
    adopter: Option<u32>,
    /// A session that a non-member founded for this tree alone.
    session: Option<u32>,
    /// Sessions that the tree shares with strangers, as of the first count.
    outer_sessions: Option<HashSet<u32>>,
    known: Vec<ProcessId>,
    spared: HashSet<ProcessId>,
    /// Sessions that a spared subtree shares with the rest.
    sessions_above_spared: HashSet<u32>,
}

/// A tree at one moment.
#[derive(Debug, Default)]
pub(crate) struct Count {
    /// Each comes after the one that vouched for it. Zombies are included.
    pub(crate) members: Vec<ProcessInfo>,
    /// Members that could not be probed this time.
    pub(crate) unknown: Vec<(ProcessId, Errno)>,
    /// The groups that hold members and nothing else.
    pub(crate) whole_groups: HashSet<u32>,
    /// Why there may be members that are not listed.
    pub(crate) doubt: Option<Errno>,
}

impl Count {
    pub(crate) fn running(&self) -> impl DoubleEndedIterator<Item = &ProcessInfo> {
        self.members.iter().filter(|row| !row.ended)
    }

    /// Every member that has not been seen to end.
    pub(crate) fn remaining(&self) -> impl DoubleEndedIterator<Item = ProcessId> {
        self.running().map(ProcessInfo::id).chain(self.unknown.iter().map(|&(id, _)| id))
    }

    /// What remains, but for `except`. Finding nothing is an answer only if there is no doubt.
    pub(crate) fn list(&self, except: Option<ProcessId>) -> Result<Vec<ProcessId>, Errno> {
        let remaining: Vec<_> = self.remaining().filter(|&id| Some(id) != except).collect();
        match self.doubt {
            Some(errno) if remaining.is_empty() => Err(errno),
            Some(_) | None => Ok(remaining),
        }
    }
}

impl Census {
    pub(crate) fn new(roots: Vec<ProcessId>, adopter: Option<u32>) -> Self {
        let known = roots.clone();
        let (outer_sessions, spared, sessions_above_spared) = Default::default();
        Self { roots, adopter, session: None, outer_sessions, known, spared, sessions_above_spared }
    }

    pub(crate) fn in_session(self, session: Option<u32>) -> Self {
        Self { session, ..self }
    }

    /// Adds what an earlier census of the same tree found.
    pub(crate) fn knowing(mut self, members: &[ProcessId]) -> Self {
        self.known.extend(members);
        self
    }

    /// If the table cannot be read, all that is known of the tree becomes unknown.
    pub(crate) fn take(&mut self, reading: &Reading, spare: Spare<'_>) -> Count {
        match reading.table() {
            Ok(table) => self.count(table, spare),
            Err(errno) => Count {
                unknown: self.known.iter().map(|&id| (id, errno)).collect(),
                doubt: Some(errno),
                ..Count::default()
            },
        }
    }

    fn count(&mut self, table: &Table, spare: Spare<'_>) -> Count {
        let myself = std::process::id();
        // While the adopter leads the session, its number alone vouches for those in it.
        let led_session = self.session.filter(|&id| Some(id) == self.adopter);
        let outer = self.outer_sessions.get_or_insert_with(|| {
            let founders = self.roots.iter().map(|root| root.pid);
            let founders: HashSet<_> =
                founders.chain(self.session.filter(|_| led_session.is_none())).collect();
            let sessions = self.roots.iter().filter_map(|&id| Some(table.find(id)?.session));
            // Zero stands for a session that is not known, or lies outside our pid namespace.
            let host = os::session_of(self.adopter.unwrap_or(myself));
            let sessions = sessions.chain(host).chain([0]);
            sessions.filter(|session| !founders.contains(session)).collect()
        });
        let outer = outer.clone();
        let inner_session = |row: &ProcessInfo| Some(row.session).filter(|id| !outer.contains(id));

        // The spared are reached again too, so that what they start is known to be theirs.
        let known = self.known.iter().chain(&self.spared).filter_map(|&id| table.find(id));
        let ties = self.adopter.map(Tie::Parent).into_iter().chain(led_session.map(Tie::Session));
        let adopted = ties.flat_map(|tie| table.tied(tie));
        let adopted = adopted.filter(|row| Some(row.pid) != self.adopter);
        let mut members = reach(table, known.chain(adopted), inner_session);
        for row in members.iter_mut().filter(|row| row.hidden) {
            row.start = self.known.iter().find(|id| id.pid == row.pid).map_or(0, |id| id.start);
        }

        self.set_aside(table, &members, spare);
        members.retain(|row| !self.spared.contains(&row.id()));

        let unreadable = |&id: &ProcessId| Some((id, table.why_unreadable(id.pid)?));
        let mut unknown: Vec<_> = self.known.iter().filter_map(unreadable).collect();
        let is_spared = |id: &ProcessId| self.spared.contains(id);
        unknown.retain(|(id, _)| !is_spared(id) && members.iter().all(|row| row.pid != id.pid));
        self.known =
            members.iter().map(ProcessInfo::id).chain(unknown.iter().map(|&(id, _)| id)).collect();

        let pids: HashSet<_> = self.known.iter().map(|id| id.pid).collect();
        let mut whole_groups: HashSet<_> = members.iter().map(|row| row.group).collect();
        whole_groups.retain(|&id| table.tied(Tie::Group(id)).all(|row| pids.contains(&row.pid)));
        let sessions: HashSet<_> =
            members.iter().filter_map(inner_session).chain(led_session).collect();
        let mut hidden = sessions.into_iter().flat_map(|session| table.unreadable_in(session));
        let hidden =
            hidden.find(|pid| !pids.contains(pid)).and_then(|pid| table.why_unreadable(pid));
        let doubt = hidden
            .or(self.has_lost_track(table, &pids).then_some(Errno::CHILD))
            .or(table.is_blind().then_some(Errno::ACCES))
            .or(table.unsettled.then_some(Errno::new(libc::EAGAIN)));
        Count { members, unknown, whole_groups, doubt }
    }

    /// Brings the spared subtrees up to date, by the same rules as the tree itself.
    fn set_aside(&mut self, table: &Table, members: &[ProcessInfo], spare: Spare<'_>) {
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
        self.spared = reach(table, old.into_iter().chain(new), own_session)
            .iter()
            .map(ProcessInfo::id)
            .collect();
    }

    /// Whether something runs in a group or session that bears the number of the leader or of the
    /// session's founder, with no one left to vouch for it. It may be ours, or the number may have
    /// been handed out again.
    fn has_lost_track(&self, table: &Table, members: &HashSet<u32>) -> bool {
        // A founder that has died may not have been reaped yet.
        let session = self.session.filter(|&founder| !table.runs(founder));
        // If another process has the pid, the number has been free, and so the group empty.
        let leader = self.roots.first().map(|leader| leader.pid).filter(|&pid| !table.has(pid));
        let ties = leader.into_iter().flat_map(|pid| [Tie::Group(pid), Tie::Session(pid)]);
        let tied = ties.chain(session.map(Tie::Session)).flat_map(|tie| table.tied(tie));
        let mut running = tied.filter(|row| !row.ended);
        running.any(|row| !members.contains(&row.pid) && !self.spared.contains(&row.id()))
    }
}

/// `seeds`, and all that they vouch for. Each tie is followed once.
fn reach<'a>(
    table: &Table,
    seeds: impl Iterator<Item = &'a ProcessInfo>,
    shared_session: impl Fn(&ProcessInfo) -> Option<u32>,
) -> Vec<ProcessInfo> {
    let (mut seen, mut followed) = (HashSet::new(), HashSet::new());
    let mut reached: Vec<ProcessInfo> = seeds.filter(|row| seen.insert(row.pid)).copied().collect();
    let mut next = 0;
    while let Some(&voucher) = reached.get(next) {
        next += 1;
        let own = [Tie::Parent, Tie::Group, Tie::Session].map(|tie| tie(voucher.pid));
        let ties = own.into_iter().chain(shared_session(&voucher).map(Tie::Session));
        let tied = ties.filter(|&tie| followed.insert(tie)).flat_map(|tie| table.tied(tie));
        let fresh: Vec<_> = tied.filter(|row| !seen.contains(&row.pid)).collect();
        if !fresh.is_empty() && !has_been_replaced(&voucher) {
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
    fn check(counts: &[(&[[u32; 4]], &[u32])]) -> Count {
        let (mut census, mut count) = (Census::new(vec![id(10)], None), Count::default());
        for (rows, expected) in counts {
            count = census.count(&table(rows), &|other| other == id(66));
            let mut found: Vec<_> = count.remaining().map(|id| id.pid - BASE).collect();
            found.sort_unstable();
            assert_eq!(found, *expected);
        }
        count
    }

    #[test]
    fn an_orphan_belongs_by_a_session_that_was_founded_in_the_tree() {
        let rows =
            [[10, 1, 10, 10], [11, 1, 11, 10], [13, 10, 12, 12], [14, 1, 14, 12], [9, 1, 9, 9]];
        check(&[(&rows, &[10, 11, 13, 14])]);
    }

    #[test]
    fn an_inherited_session_or_group_vouches_for_no_one() {
        let count =
            check(&[(&[[5, 1, 5, 5], [10, 5, 5, 5], [11, 10, 5, 5], [12, 5, 5, 5]], &[10, 11])]);
        assert_eq!(count.whole_groups, HashSet::new());
    }

    #[test]
    fn a_member_is_remembered_once_its_ties_are_cut() {
        check(&[(&[[10, 1, 10, 10], [11, 10, 11, 11]], &[10, 11]), (&[[11, 1, 11, 11]], &[11])]);
    }

    #[test]
    fn a_number_vouches_for_no_one_once_its_holder_has_gone() {
        let count = check(&[(&[[10, 1, 10, 10]], &[10]), (&[[11, 1, 10, 10]], &[])]);
        assert_eq!(count.list(None), Err(Errno::CHILD));
    }

    #[test]
    fn a_spared_subtree_stays_spared_when_its_root_has_gone() {
        let count = check(&[
            (&[[10, 1, 10, 10], [66, 10, 10, 10], [67, 66, 10, 10]], &[10]),
            (&[[10, 1, 10, 10], [67, 1, 10, 10]], &[10]),
        ]);
        assert_eq!(count.whole_groups, HashSet::new());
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
        let count = Census::new(vec![id(10)], None).count(&table, &|_| false);
        assert_eq!(count.unknown, [(id(10), Errno::PERM)]);
        assert_eq!(count.list(None), Ok(vec![id(10)]));
    }
}

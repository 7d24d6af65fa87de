//! The process table, indexed by parent, group and session.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::os::{self, ProcessInfo};
use crate::{Errno, ProcessId};

/// How often the table is listed again in pursuit of a process that forks and exits in a loop.
const MAX_LISTINGS: usize = 16;

/// The process table, read when it is first needed. Many trees can be scanned from one reading.
#[derive(Debug, Default)]
pub(crate) struct LazyTable(OnceCell<Result<Table, Errno>>);

impl LazyTable {
    pub(crate) fn table(&self) -> Result<&Table, Errno> {
        self.0.get_or_init(Table::read).as_ref().map_err(|&errno| errno)
    }
}

/// What one process has in common with others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    Parent(u32),
    Group(u32),
    Session(u32),
}

/// Its rows are read one by one, so it is no snapshot.
#[derive(Debug, Default)]
pub(crate) struct Table {
    rows: HashMap<u32, ProcessInfo>,
    relations: HashMap<Relation, Vec<u32>>,
    /// Processes whose entry we may not read, as with a setuid one.
    unreadable: HashMap<u32, Errno>,
    /// Such a process still shows its session.
    unreadable_in_session: HashMap<u32, Vec<u32>>,
    /// Some processes may not be listed at all, as under `hidepid`.
    is_partial: bool,
    /// Processes kept ending faster than they could be read.
    pub(crate) unsettled: bool,
}

impl Table {
    /// A process that is listed, and has ended by the time it is probed, may have left a child
    /// that is not listed. So we list again until every new pid turns out to be running.
    fn read() -> Result<Self, Errno> {
        let mut table = Self { is_partial: os::hides_processes(), ..Self::default() };
        let mut seen = HashSet::new();
        for _ in 0..MAX_LISTINGS {
            table.unsettled = false;
            for pid in os::all_pids()?.into_iter().filter(|&pid| seen.insert(pid)) {
                table.probe(pid)?;
            }
            if table.is_partial {
                table.add_hidden_children(&mut seen)?;
            }
            if !table.unsettled {
                break;
            }
        }
        Ok(table)
    }

    fn probe(&mut self, pid: u32) -> Result<(), Errno> {
        match os::probe(pid) {
            Ok(Some(row)) => self.insert(row),
            Ok(None) => self.unsettled = true,
            Err(errno @ (Errno::PERM | Errno::ACCES)) => self.insert_unreadable(pid, errno),
            Err(errno) => return Err(errno),
        }
        Ok(())
    }

    /// A hidden process is still in its parent's list of children, and shows its group and session.
    fn add_hidden_children(&mut self, seen: &mut HashSet<u32>) -> Result<(), Errno> {
        let parents = self.rows.values().filter(|row| !row.hidden && !row.ended);
        for parent in parents.map(|row| row.pid).collect::<Vec<_>>() {
            let children = match os::children(parent) {
                // It has just hidden itself.
                Err(Errno::PERM | Errno::ACCES) => continue,
                listed => listed?,
            };
            for pid in children {
                if seen.insert(pid) {
                    self.probe(pid)?;
                }
                if self.unreadable.contains_key(&pid) && !self.rows.contains_key(&pid) {
                    let (group, session) = (os::group_of(pid), os::session_of(pid));
                    let (group, session) = (group.unwrap_or(0), session.unwrap_or(0));
                    let hidden = ProcessInfo { hidden: true, ..ProcessInfo::default() };
                    self.insert(ProcessInfo { pid, parent, group, session, ..hidden });
                }
            }
        }
        Ok(())
    }

    pub(crate) fn insert(&mut self, row: ProcessInfo) {
        for relation in [
            Relation::Parent(row.parent),
            Relation::Group(row.group),
            Relation::Session(row.session),
        ] {
            self.relations.entry(relation).or_default().push(row.pid);
        }
        self.unsettled |= row.ended;
        self.rows.insert(row.pid, row);
    }

    pub(crate) fn insert_unreadable(&mut self, pid: u32, errno: Errno) {
        self.unreadable.insert(pid, errno);
        if let Ok(session) = os::session_of(pid) {
            self.unreadable_in_session.entry(session).or_default().push(pid);
        }
    }

    pub(crate) fn find(&self, id: ProcessId) -> Option<&ProcessInfo> {
        self.rows.get(&id.pid).filter(|row| row.id() == id)
    }

    pub(crate) fn has(&self, pid: u32) -> bool {
        self.rows.contains_key(&pid) || self.unreadable.contains_key(&pid)
    }

    /// Whether processes may be hidden that not even their parents' lists of children would show.
    pub(crate) fn may_miss_processes(&self) -> bool {
        self.is_partial && !os::lists_children()
    }

    pub(crate) fn runs(&self, pid: u32) -> bool {
        self.rows.get(&pid).map_or(self.unreadable.contains_key(&pid), |row| !row.ended)
    }

    pub(crate) fn related(&self, relation: Relation) -> impl Iterator<Item = &ProcessInfo> {
        self.relations.get(&relation).into_iter().flatten().filter_map(|pid| self.rows.get(pid))
    }

    pub(crate) fn why_unreadable(&self, pid: u32) -> Option<Errno> {
        let unlisted = || (self.is_partial && !self.has(pid)).then(|| os::probe(pid).err())?;
        self.unreadable.get(&pid).copied().or_else(unlisted)
    }

    pub(crate) fn unreadable_in(&self, session: u32) -> impl Iterator<Item = u32> {
        self.unreadable_in_session.get(&session).into_iter().flatten().copied()
    }
}

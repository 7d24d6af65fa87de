//! The machine's processes, indexed by what ties one to another.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::os::{self, Row};
use crate::{Errno, ProcessId};

/// How often the table is listed again in pursuit of a process that forks and exits in a loop.
const MAX_LISTINGS: usize = 16;

/// One reading of the table, made when it is first needed. Many trees can be counted from it.
#[derive(Debug, Default)]
pub(crate) struct Reading(OnceCell<Result<Table, Errno>>);

impl Reading {
    pub(crate) fn table(&self) -> Result<&Table, Errno> {
        self.0.get_or_init(Table::read).as_ref().map_err(|&errno| errno)
    }
}

/// What one process has in common with others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Tie {
    Parent(u32),
    Group(u32),
    Session(u32),
}

/// Its rows are read one by one, so it is no snapshot.
#[derive(Debug, Default)]
pub(crate) struct Table {
    rows: HashMap<u32, Row>,
    ties: HashMap<Tie, Vec<u32>>,
    /// Processes that are closed to us, as a setuid one can be.
    unreadable: HashMap<u32, Errno>,
    /// Such a process still shows its session.
    unreadable_in_session: HashMap<u32, Vec<u32>>,
    /// Processes kept ending faster than they could be read.
    pub(crate) unsettled: bool,
}

impl Table {
    /// A process that is listed, and has ended by the time it is probed, may have left a child
    /// that is not listed. So we list again until every new pid turns out to be running.
    fn read() -> Result<Self, Errno> {
        let mut table = Self::default();
        let mut seen = HashSet::new();
        for _ in 0..MAX_LISTINGS {
            table.unsettled = false;
            for pid in os::all_pids()?.into_iter().filter(|&pid| seen.insert(pid)) {
                match os::probe(pid) {
                    Ok(Some(row)) => table.insert(row),
                    Ok(None) => table.unsettled = true,
                    Err(errno @ (Errno::PERM | Errno::ACCES)) => {
                        table.insert_unreadable(pid, errno)
                    }
                    Err(errno) => return Err(errno),
                }
            }
            if !table.unsettled {
                break;
            }
        }
        Ok(table)
    }

    pub(crate) fn insert(&mut self, row: Row) {
        for tie in [Tie::Parent(row.parent), Tie::Group(row.group), Tie::Session(row.session)] {
            self.ties.entry(tie).or_default().push(row.pid);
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

    pub(crate) fn find(&self, id: ProcessId) -> Option<&Row> {
        self.rows.get(&id.pid).filter(|row| row.id() == id)
    }

    pub(crate) fn has(&self, pid: u32) -> bool {
        self.rows.contains_key(&pid) || self.unreadable.contains_key(&pid)
    }

    pub(crate) fn tied(&self, tie: Tie) -> impl Iterator<Item = &Row> {
        self.ties.get(&tie).into_iter().flatten().filter_map(|pid| self.rows.get(pid))
    }

    pub(crate) fn why_unreadable(&self, pid: u32) -> Option<Errno> {
        self.unreadable.get(&pid).copied()
    }

    pub(crate) fn unreadable_in(&self, session: u32) -> impl Iterator<Item = u32> {
        self.unreadable_in_session.get(&session).into_iter().flatten().copied()
    }
}

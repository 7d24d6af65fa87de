//! Bounding the number of files in a log directory, at almost no cost to most processes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::file::open_private;

/// How many ended processes keep their files: this many that logged a warning, and as many others.
const KEPT: usize = 128;

/// One process in this many prunes the directory for the rest.
const PRUNE_EVERY: u64 = 64;

/// The files that one process can leave.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Log,
    Old,
    /// An empty file which says that the log holds a warning or an error. A listing shows it, so
    /// pruning reads no log.
    Warned,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Log, Self::Old, Self::Warned];

    fn extension(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Old => "log.old",
            Self::Warned => "warned",
        }
    }
}

/// A directory of files named `<name>-<pid>.<extension>`. Anything else in it is left alone.
#[derive(Debug)]
pub(super) struct Directory {
    pub path: PathBuf,
    pub name: String,
}

impl Directory {
    pub(super) fn file(&self, pid: u32, kind: Kind) -> PathBuf {
        self.path.join(format!("{}-{pid}.{}", self.name, kind.extension()))
    }

    pub(super) fn mark_warned(&self, pid: u32) -> io::Result<()> {
        open_private(&self.file(pid, Kind::Warned), OFlags::NOFOLLOW).map(drop)
    }

    /// Counts one more process, and prunes if it is that one's turn.
    ///
    /// The count is the length of a hidden file, to which each process appends a byte. That needs
    /// no lock: a race can only make two processes prune at once, which is harmless.
    pub(super) fn count_new_file(&self) -> io::Result<()> {
        let counter = self.path.join(format!(".{}-tally", self.name));
        let mut counter = open_private(&counter, OFlags::NOFOLLOW)?;
        if counter.metadata()?.len() + 1 < PRUNE_EVERY {
            return counter.write_all(b"\n");
        }
        counter.set_len(0)?;
        self.prune()
    }

    fn prune(&self) -> io::Result<()> {
        let mut ended = BTreeMap::<u32, Vec<Kind>>::new();
        for entry in fs::read_dir(&self.path)? {
            if let Some((pid, kind)) = entry?.file_name().to_str().and_then(|name| self.parse(name))
                && has_ended(pid)
            {
                ended.entry(pid).or_default().push(kind);
            }
        }
        let (warned, routine) =
            ended.into_iter().partition(|(_, kinds)| kinds.contains(&Kind::Warned));
        self.keep_newest(routine).and(self.keep_newest(warned))
    }

    /// Removes all but the newest. A failure to remove one file does not stop the rest.
    fn keep_newest(&self, mut processes: Vec<(u32, Vec<Kind>)>) -> io::Result<()> {
        if processes.len() <= KEPT {
            return Ok(());
        }
        processes.sort_by_cached_key(|&(pid, _)| {
            // Leftovers without a log go first.
            let log = fs::symlink_metadata(self.file(pid, Kind::Log));
            Reverse(log.and_then(|log| log.modified()).unwrap_or(UNIX_EPOCH))
        });
        let mut outcome = Ok(());
        for (pid, kinds) in processes.drain(KEPT..) {
            for kind in kinds {
                outcome = outcome.and(remove(&self.file(pid, kind)));
            }
        }
        outcome
    }

    fn parse(&self, file_name: &str) -> Option<(u32, Kind)> {
        let rest = file_name.strip_prefix(&self.name)?.strip_prefix('-')?;
        let (pid, extension) = rest.split_once('.')?;
        let kind = Kind::ALL.into_iter().find(|kind| kind.extension() == extension)?;
        Some((pid.parse().ok()?, kind))
    }
}

/// A reused pid only keeps a file for longer, which is harmless.
fn has_ended(pid: u32) -> bool {
    let pid = i32::try_from(pid).map_or(None, Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_another_process_pruned_first_are_no_error() {
        let empty = tempfile::tempdir().unwrap();
        let listed = (1..=200).map(|pid| (pid, Kind::ALL.into())).collect();
        let directory = Directory { path: empty.path().into(), name: "app".into() };
        assert!(directory.keep_newest(listed).is_ok());
    }
}

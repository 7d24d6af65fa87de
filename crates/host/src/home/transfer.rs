//! Copying the log of an ended worker from one state directory to another.
//!
//! Each file is a line, `LENGTH NAME`, and then its bytes. An empty line ends the copy.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::path::Path;
use std::time::Duration;

use exeunt_exit_evidence::{Incarnation, PrivateDir, StorageError, Timestamp, WorkerId};
use exeunt_sys::fs::{private_file, unless_missing};

use super::Home;

/// The most files in one copy, and the longest line before one.
const MAX_FILES: usize = 65_536;
const MAX_LINE: u64 = 256;
/// How the name of a copy's directory ends until it is whole, and how long that can take.
const INCOMING: &str = ".incoming";
const MAX_COPY_TIME: Duration = Duration::from_secs(24 * 3600);

impl Home {
    pub(crate) fn export_log(&self, id: &WorkerId, to: impl Write) -> Result<(), StorageError> {
        if let Some(run) = self.read_worker(id).run {
            self.save_log_end(id, &run.notes)?;
        }
        let dir = self.worker_dir(id);
        pack(&dir, to).map_err(StorageError::of("copy", &dir))
    }

    pub(crate) fn import_log(&self, id: &WorkerId, from: impl BufRead) -> Result<(), StorageError> {
        self.add_log(id, |dir| unpack(from, dir).map_err(StorageError::of("copy a log to", dir)))
    }

    pub(crate) fn import_lost_log(
        &self,
        id: &WorkerId,
        end: Option<u64>,
    ) -> Result<(), StorageError> {
        self.add_log(id, |dir| Self::save_lost_log_end(dir, end))
    }

    /// The log appears whole or not at all, and is durable, since its source is about to be deleted.
    fn add_log(
        &self,
        id: &WorkerId,
        fill: impl FnOnce(&Path) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let (workers, dir) = (&self.0.workers, self.worker_dir(id));
        let unique = Incarnation::mint().map_err(StorageError::of("name a copy of", &dir))?;
        let staged = PrivateDir::open(workers.join(format!("{unique}{INCOMING}")))?;
        let filled = fill(staged.path()).and_then(|()| staged.sync());
        let added = filled.and_then(|()| match fs::rename(staged.path(), &dir) {
            // Another process has made the same copy.
            Err(_) if self.has_log(id) => Ok(()),
            renamed => renamed.map_err(StorageError::of("make", &dir)),
        });
        let cleared = unless_missing(fs::remove_dir_all(staged.path()));
        added?;
        cleared.map_err(StorageError::of("delete", staged.path()))?;
        workers.sync()?;
        self.count_ended_log(id)
    }
}

/// Whether that entry of `workers` is a copy that a crash cut short.
pub(super) fn is_abandoned(name: &str) -> bool {
    let begun = name.strip_suffix(INCOMING).and_then(|it| it.parse::<Incarnation>().ok());
    begun.is_some_and(|it| Timestamp::now().since(it.minted_at()) > MAX_COPY_TIME)
}

/// The names that a log's files have. The copy may come from anywhere, so no other is accepted.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')
}

fn pack(dir: &Path, mut to: impl Write) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let Some(name) = entry.file_name().into_string().ok().filter(|name| is_plain(name)) else {
            continue;
        };
        // A keeper that stays after the exit may still trim the log.
        let Some(file) = unless_missing(File::open(entry.path()))? else { continue };
        let len = file.metadata()?.len();
        writeln!(to, "{len} {name}")?;
        copy_exactly(file, len, &mut to)?;
    }
    writeln!(to)?;
    to.flush()
}

fn unpack(mut from: impl BufRead, dir: &Path) -> io::Result<()> {
    for _ in 0..MAX_FILES {
        let mut line = String::new();
        (&mut from).take(MAX_LINE).read_line(&mut line)?;
        if line == "\n" {
            return Ok(());
        }
        let parts = line.strip_suffix('\n').and_then(|line| line.split_once(' '));
        let Some((Ok(len), name)) =
            parts.filter(|it| is_plain(it.1)).map(|it| (it.0.parse(), it.1))
        else {
            return Err(io::Error::other(format!("it is cut short, or is no log, at {line:?}")));
        };
        let mut file = private_file().create_new(true).open(dir.join(name))?;
        copy_exactly(&mut from, len, &mut file)?;
        file.sync_all()?;
    }
    Err(io::Error::other(format!("it has over {MAX_FILES} files")))
}

fn copy_exactly(from: impl Read, len: u64, to: &mut impl Write) -> io::Result<()> {
    match io::copy(&mut from.take(len), to)? == len {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Limits;

    #[test]
    fn a_copy_that_is_cut_or_names_a_path_leaves_nothing() {
        let state = tempfile::tempdir().unwrap();
        let home = Home::open(state.path(), Limits::default()).unwrap();
        let id = WorkerId::new("a".parse().unwrap(), Incarnation::mint().unwrap());
        let whole = "2 0.out\nhi\n";
        let cut = (0..whole.len()).map(|len| &whole[..len]);
        for copy in cut.chain(["2 ../x\nhi\n", "2 /x\nhi\n", "2 a/b\nhi\n", "2 ..\nhi\n"]) {
            assert!(home.import_log(&id, copy.as_bytes()).is_err(), "{copy:?}");
            assert_eq!(home.0.workers.names().unwrap(), [""; 0], "{copy:?}");
        }
        for _ in 0..2 {
            home.import_log(&id, whole.as_bytes()).unwrap();
        }
        let mut again = Vec::new();
        home.export_log(&id, &mut again).unwrap();
        assert_eq!(again, whole.as_bytes());
    }
}

//! The copy of the source that mutants are applied to.
//!
//! It lasts from run to run, and only the files that differ are rewritten, so builds in it are
//! incremental. The real source is only ever read.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use ignore::{Walk, WalkBuilder};
use xshell::Shell;

use crate::workspace::Workspace;

/// Lints are no concern of a mutant's, not even those that the workspace denies. Nor is a backtrace,
/// or the speed of its one test.
const RUSTC_WRAPPER: &str =
    "#!/bin/sh\nexec \"$@\" --cap-lints allow -C debuginfo=0 -C opt-level=0\n";
/// sccache would take a wrapper called `rustc` for the compiler, and ask it for its version.
const WRAPPER_NAME: &str = "cap-lints";

/// The files of a tree, by their paths from its root.
type Tree = BTreeMap<PathBuf, Entry>;

#[derive(Debug, Clone, PartialEq)]
enum Entry {
    File { bytes: Vec<u8>, permissions: Permissions },
    Link(PathBuf),
}

#[derive(Debug)]
pub(super) struct Scratch {
    dir: PathBuf,
    /// The working tree as it was when the run began, uncommitted files included.
    source: Tree,
    /// Keeps a second run out of `dir`.
    _lock: File,
}

impl Scratch {
    pub(super) fn of(workspace: &Workspace) -> Result<Self> {
        let dir = workspace.target_dir().join("mutants");
        fs::create_dir_all(dir.join("tree"))?;
        let lock = File::create(dir.join("lock"))?;
        lock.lock()?;
        fs::write(dir.join(WRAPPER_NAME), RUSTC_WRAPPER)?;
        fs::set_permissions(dir.join(WRAPPER_NAME), Permissions::from_mode(0o755))?;

        let outputs = [workspace.target_dir(), workspace.build_dir()].map(Path::to_owned);
        let walk = WalkBuilder::new(workspace.root())
            .hidden(false)
            .parents(false)
            .require_git(false)
            .filter_entry(move |entry| {
                entry.file_name() != ".git" && !outputs.iter().any(|dir| dir == entry.path())
            })
            .build();
        Ok(Self { source: read_tree(workspace.root(), walk)?, dir, _lock: lock })
    }

    /// A shell in which Cargo builds the copy.
    ///
    /// It shares the workspace's intermediate artifacts, so dependencies are built once for both.
    /// No mutated code can reach a real build that way: Cargo files the members' artifacts under a
    /// hash of the workspace wrapper, and the finished binaries go to a directory of their own.
    pub(super) fn shell(&self, workspace: &Workspace) -> Result<Shell> {
        let sh = workspace.shell()?;
        sh.change_dir(self.dir.join("tree"));
        sh.set_var("CARGO_BUILD_BUILD_DIR", workspace.build_dir());
        sh.set_var("CARGO_TARGET_DIR", self.dir.join("target"));
        sh.set_var("RUSTC_WORKSPACE_WRAPPER", self.dir.join(WRAPPER_NAME));
        sh.set_var("CARGO_INCREMENTAL", "1");
        Ok(sh)
    }

    /// The text of a source file, if there is such a file.
    pub(super) fn original(&self, file: &Path) -> Option<&str> {
        match self.source.get(file)? {
            Entry::File { bytes, .. } => str::from_utf8(bytes).ok(),
            Entry::Link(_) => None,
        }
    }

    /// Makes the copy equal to the source, but for the new text of at most one file.
    ///
    /// This also undoes whatever an earlier mutant, its test or an interrupted run left behind.
    pub(super) fn lay_out(&self, edit: Option<(&Path, String)>) -> Result<()> {
        let mut wanted = self.source.clone();
        if let Some((file, text)) = edit
            && let Some(Entry::File { bytes, .. }) = wanted.get_mut(file)
        {
            *bytes = text.into_bytes();
        }

        let root = self.dir.join("tree");
        let walk = WalkBuilder::new(&root).standard_filters(false).build();
        for (path, entry) in read_tree(&root, walk)? {
            if wanted.get(&path) == Some(&entry) {
                wanted.remove(&path);
            } else {
                remove(&root.join(path))?;
            }
        }
        self.wait_for_tick()?;
        for (path, entry) in wanted {
            let path = root.join(path);
            entry.write(&path).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Cargo rebuilds only for a file strictly newer than the last build, and a file system's clock
    /// can be as coarse as two seconds.
    fn wait_for_tick(&self) -> Result<()> {
        let now = || -> Result<_> { Ok(tempfile::tempfile_in(&self.dir)?.metadata()?.modified()?) };
        let before = now()?;
        while now()? == before {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}

impl Entry {
    fn read(path: &Path) -> Result<Option<Self>> {
        let metadata = path.symlink_metadata()?;
        Ok(if metadata.is_file() {
            Some(Entry::File { bytes: fs::read(path)?, permissions: metadata.permissions() })
        } else if metadata.is_symlink() {
            Some(Entry::Link(path.read_link()?))
        } else {
            None
        })
    }

    fn write(self, path: &Path) -> Result<()> {
        fs::create_dir_all(path.parent().context("it has no parent")?)?;
        match self {
            Entry::File { bytes, permissions } => {
                fs::write(path, bytes)?;
                fs::set_permissions(path, permissions)?;
            }
            Entry::Link(target) => symlink(target, path)?,
        }
        Ok(())
    }
}

fn read_tree(root: &Path, walk: Walk) -> Result<Tree> {
    let mut tree = Tree::new();
    for found in walk {
        let path = found?.into_path();
        let entry =
            Entry::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(entry) = entry {
            tree.insert(path.strip_prefix(root)?.to_owned(), entry);
        }
    }
    Ok(tree)
}

/// Removes a file, and the directories that this empties: Cargo takes an empty one under `crates/`
/// for a broken member.
fn remove(file: &Path) -> Result<()> {
    fs::remove_file(file)?;
    for dir in file.ancestors().skip(1) {
        if dir.read_dir()?.next().is_some() {
            break;
        }
        fs::remove_dir(dir)?;
    }
    Ok(())
}

//! Lists the files to check, and the other files of their project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, io};

use ignore::WalkBuilder;

use crate::error::Error;
use crate::manifest::Manifests;

/// A directory or a file that the caller named.
#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) given: PathBuf,
    /// The directory, or the one that the file is in: absolute, and with no link in it.
    pub(crate) dir: PathBuf,
    /// That directory, or the file in it.
    path: PathBuf,
}

impl Target {
    pub(crate) fn new(given: &Path) -> Result<Self, Error> {
        let missing = |error: io::Error| {
            Error::Walk(io::Error::new(error.kind(), format!("{}: {error}", given.display())))
        };
        let is_dir = given.metadata().map_err(missing)?.is_dir();
        let (dir, path) = match (given.parent(), given.file_name()) {
            // The file may be a link, and is known by its own name as it is in a walk.
            (Some(parent), Some(name)) if !is_dir => {
                let dir = Path::new(".").join(parent).canonicalize().map_err(missing)?;
                (dir.clone(), dir.join(name))
            }
            _ => given.canonicalize().map(|dir| (dir.clone(), dir)).map_err(missing)?,
        };
        Ok(Self { given: given.to_owned(), dir, path })
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.path == self.dir
    }

    /// How to show the absolute `path`, if it is this target or is within it.
    pub(crate) fn shown(&self, path: &Path) -> Option<PathBuf> {
        let whole = self.given.iter().chain(path.strip_prefix(&self.path).ok()?);
        Some(whole.skip_while(|part| *part == ".").collect())
    }
}

#[derive(Debug)]
pub(crate) struct Source {
    /// Absolute.
    pub(crate) path: PathBuf,
    /// The path to report. `None` if the file is only read for what it declares.
    pub(crate) shown: Option<PathBuf>,
    /// The outermost directory whose manifest applies.
    pub(crate) project: PathBuf,
}

impl Source {
    /// The path from `dir`, or the absolute one if the file is not in there.
    pub(crate) fn path_from(&self, dir: &Path) -> &Path {
        self.path.strip_prefix(dir).unwrap_or(&self.path)
    }
}

/// Each file once, in order of path.
///
/// The rest of the project comes too, so that a file has the same findings however it is reached.
pub(crate) fn list(targets: &[Target], manifests: &mut Manifests) -> Result<Vec<Source>, Error> {
    let mut sources = BTreeMap::new();
    let mut projects = BTreeSet::new();
    for target in targets {
        let project = manifests.project(&target.dir)?;
        projects.extend(project.filter(|project| *project != target.path));
        let files = if target.is_dir() {
            let files: Result<Vec<_>, _> = walk(&target.dir).collect();
            files.map_err(|error| Error::Walk(io::Error::other(error)))?
        } else {
            vec![target.path.clone()]
        };
        if files.is_empty() {
            return Err(Error::NothingToCheck(target.given.clone()));
        }
        for path in files {
            let (shown, project) = (target.shown(&path), project.unwrap_or(&target.dir).to_owned());
            sources.entry(path.clone()).or_insert(Source { path, shown, project });
        }
    }
    for project in projects {
        // A directory that was not asked for may be unreadable without failing the check.
        for path in walk(project).flatten() {
            let source = Source { path: path.clone(), shown: None, project: project.to_owned() };
            sources.entry(path).or_insert(source);
        }
    }
    Ok(sources.into_values().collect())
}

fn walk(dir: &Path) -> impl Iterator<Item = Result<PathBuf, ignore::Error>> {
    let is_rust = |path: &PathBuf| path.extension().is_some_and(|it| it == "rs") && path.is_file();
    WalkBuilder::new(dir)
        // An ignore file above the tree may belong to something else, such as a home directory.
        .parents(false)
        .require_git(false)
        .git_global(false)
        .filter_entry(|entry| !entry.path().join("CACHEDIR.TAG").exists())
        .build()
        .map(|entry| entry.map(ignore::DirEntry::into_path))
        .filter(move |path| path.as_ref().map_or(true, is_rust))
}

/// Shortens an absolute path that is within the current directory.
pub(crate) fn from_here(path: &Path) -> PathBuf {
    let relative = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    relative.unwrap_or(path).to_owned()
}

//! Copying the ignored files that `.worktreeinclude` lists, such as `.env`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use exeunt_sys::digest::sha256_of_parts;
use exeunt_sys::fs::{StorageError, unless_missing};

use super::git::{Git, failed};
use crate::Result;
use crate::files::on_disk;

const LIST: &str = ".worktreeinclude";

/// Copies them from the top of a working tree, and returns the digest of each.
pub(super) async fn copy(source: &Git, to: &Path) -> Result<BTreeMap<PathBuf, String>> {
    if !source.dir.join(LIST).exists() {
        return Ok(BTreeMap::new());
    }
    let listed =
        source.run(&["ls-files", "-z", "--others", "--ignored", "--exclude-from", LIST]).await?;
    let check = ["check-ignore", "-z", "--stdin"];
    let ignored = match source.status(&check, &listed).await? {
        none if none.status.code() == Some(1) => Vec::new(),
        ran => ran.output().map_err(|how| failed(&check, &how))?,
    };
    let (from, to) = (source.dir.clone(), to.to_owned());
    on_disk(move || {
        let mut copied = BTreeMap::new();
        // A repository inside this one is listed as a directory.
        let files =
            ignored.split(|&byte| byte == 0).filter(|it| !it.is_empty() && !it.ends_with(b"/"));
        for file in files.map(|file| Path::new(OsStr::from_bytes(file))) {
            let digest =
                copy_one(&from, &to, file).map_err(StorageError::of("copy", &from.join(file)))?;
            // The record is JSON.
            copied
                .extend(digest.filter(|_| file.to_str().is_some()).map(|it| (file.to_owned(), it)));
        }
        Ok(copied)
    })
    .await
}

/// `None` if the worktree has a file there already.
fn copy_one(from: &Path, to: &Path, file: &Path) -> io::Result<Option<String>> {
    let (source, target) = (from.join(file), to.join(file));
    if file.ancestors().skip(1).any(|dir| to.join(dir).is_symlink()) {
        return Err(io::Error::other("in the new worktree, its directory is a symbolic link"));
    } else if unless_missing(target.symlink_metadata())?.is_some() {
        return Ok(None);
    }
    fs::create_dir_all(target.parent().unwrap_or(to))?;
    match source.is_symlink() {
        true => std::os::unix::fs::symlink(fs::read_link(source)?, &target)?,
        false => fs::copy(source, &target).map(drop)?,
    }
    digest(&target).map(Some)
}

/// The first of the copies that has been edited since.
pub(super) fn edited(
    worktree: &Path,
    copied: &BTreeMap<PathBuf, String>,
) -> Result<Option<PathBuf>, StorageError> {
    for (file, original) in copied {
        let path = worktree.join(file);
        let now = unless_missing(digest(&path)).map_err(StorageError::of("read", &path))?;
        if now.is_some_and(|now| now != *original) {
            return Ok(Some(file.clone()));
        }
    }
    Ok(None)
}

fn digest(path: &Path) -> io::Result<String> {
    Ok(match path.is_symlink() {
        true => sha256_of_parts(&[fs::read_link(path)?.as_os_str().as_bytes()]),
        false => sha256_of_parts(&[&fs::read(path)?]),
    })
}

//! Making a worktree. If any step fails, nothing of it is left.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use exeunt_sys::digest::sha256_of_parts;
use exeunt_sys::fs::{PrivateDir, StorageError};

use super::git::{Git, command_in};
use super::{Place, Record, Worktree, WorktreeRequest, include};
use crate::files::on_disk;
use crate::{Client, Error, ErrorCode, Result, program};

/// The repository that a directory is in.
struct Repository {
    /// The top of the working tree.
    top: PathBuf,
    /// The git directory that all its worktrees share.
    common: PathBuf,
    /// The way from the top to that directory.
    prefix: PathBuf,
}

impl Repository {
    async fn around(git: &Git) -> Result<Self> {
        let dir = git.dir.clone();
        if let Err(how) = git.status(&["rev-parse", "--show-toplevel"], b"").await?.output() {
            let message = format!("{dir:?} is not in a git repository: git {how}");
            return Err(Error::new(ErrorCode::NoRepository, message));
        }
        let top = git.path(&["rev-parse", "--show-toplevel"]).await?;
        let common = git.path(&["rev-parse", "--git-common-dir"]).await?;
        on_disk(move || {
            let canonical =
                |path: &Path| path.canonicalize().map_err(StorageError::of("read", path));
            let (top, common) = (canonical(&top)?, canonical(&common)?);
            let prefix =
                canonical(&dir)?.strip_prefix(&top).map(Path::to_owned).unwrap_or_default();
            Ok(Self { top, common, prefix })
        })
        .await
    }

    /// A name for people, and a digest that tells it from others of that name.
    fn directory_name(&self) -> String {
        let named =
            self.common.ancestors().filter_map(Path::file_name).find(|name| *name != ".git");
        let name = named.unwrap_or_default().to_string_lossy();
        let name = String::from_iter(name.trim_start_matches('.').chars().take(40));
        format!("{name}-{:.8}", sha256_of_parts(&[self.common.as_os_str().as_encoded_bytes()]))
    }
}

impl Client {
    /// Returns the place in the worktree that `cwd` has in its own, and whether the worktree is new. It
    /// is not if a request with the same key has made it.
    pub(crate) async fn add_worktree_here(
        &self,
        cwd: Option<PathBuf>,
        request: WorktreeRequest,
        key: Option<String>,
    ) -> Result<(PathBuf, bool)> {
        let git = self.git_in(&self.local_path(cwd.as_deref())?);
        let (repository, name) = (Repository::around(&git).await?, request.name.as_str());
        let place =
            Place::new(&self.worktrees_dir().await?.join(repository.directory_name()), name);
        let is_branch =
            git.status(&["check-ref-format", &place.branch()], b"").await?.status.success();
        if !is_branch || name == "HEAD" {
            return Err(Error::usage(format!("git does not allow a branch to be called {name}")));
        }
        let revision = request.base.as_deref().unwrap_or("HEAD");
        let unknown = format!("{revision:?} is no commit of {:?}", repository.top);
        let base = git.commit(revision).await?.ok_or(Error::new(ErrorCode::GitFailed, unknown))?;

        let records = place.records.path().to_owned();
        on_disk(move || PrivateDir::open(records)).await?;
        let _lock = place.lock().await?;
        let key = key.map(|key| sha256_of_parts(&[key.as_bytes()]));
        let workspace = place.path.join(&repository.prefix).components().collect();
        let git = git.at(&place.path);
        match place.read().await? {
            Some(earlier) if earlier.is_ready && key.is_some() && earlier.key == key => {
                return Ok((workspace, false));
            }
            // The process that was making it has died.
            Some(record) if !record.is_ready => {
                Worktree { place: place.clone(), record, git: git.clone() }.undo().await?;
            }
            Some(_) | None => {}
        }

        let (repository_dir, copied) = (repository.common.clone(), Default::default());
        let record = Record { repository: repository_dir, base, key, copied, is_ready: false };
        let mut worktree = Worktree { place, record, git };
        worktree.check_free(&repository).await?;
        match self.make(&mut worktree, &repository, &workspace).await {
            Ok(()) => Ok((workspace, true)),
            Err(error) => Err(match worktree.undo().await {
                Ok(()) => error,
                Err(stuck) => error.and(format_args!("{:?} is left: {stuck}", worktree.path())),
            }),
        }
    }

    async fn make(
        &self,
        worktree: &mut Worktree,
        repository: &Repository,
        workspace: &Path,
    ) -> Result<()> {
        let Worktree { place, record, git } = worktree;
        let (source, settings) = (git.at(&repository.top), self.settings());
        place.write(record).await?;
        let add = ["worktree", "add", "--quiet", "--no-checkout", "-b", &place.name, "--"]
            .map(OsStr::new);
        let add = [&add[..], &[place.path.as_os_str(), record.base.as_ref()]].concat();
        let repository_lock = place.lock_repository().await?;
        Git { limit: settings.hook_timeout(), ..source.clone() }.run(&add).await?;
        drop(repository_lock);

        git.run(&["reset", "--quiet", "--hard", "--no-recurse-submodules"]).await?;
        record.copied = include::copy(&source, &place.path).await?;
        // There is nothing left to check out, so this only runs the hook.
        let hook = Git { limit: settings.hook_timeout(), ..git.clone() };
        hook.run(&["checkout", "--quiet"]).await.map_err(|error| {
            Error::new(ErrorCode::HookFailed, format!("the post-checkout hook failed: {error}"))
        })?;
        // The base may lack the directory that we were asked from.
        let dir = workspace.to_owned();
        on_disk(move || std::fs::create_dir_all(&dir).map_err(StorageError::of("create", &dir)))
            .await?;

        if let [program, args @ ..] = &*settings.worktree_setup {
            let setup = command_in(&place.path, program)
                .args(args)
                .env("EXEUNT_REPOSITORY", &repository.top);
            let ran = program::run(setup, b"", git.limit).await.and_then(program::Ran::output);
            ran.map_err(|how| {
                Error::new(ErrorCode::HookFailed, format!("the command of `worktree_setup` {how}"))
            })?;
        }
        record.is_ready = true;
        place.write(record).await
    }
}

impl Worktree {
    /// After this, the branch and the directory are ours to delete if the making fails.
    async fn check_free(&self, repository: &Repository) -> Result<()> {
        let Place { name, path, .. } = &self.place;
        let taken = match self.git.at(&repository.top).commit(&self.place.branch()).await? {
            Some(_) => format!("the branch {name} already exists in {:?}", repository.top),
            None if path.symlink_metadata().is_ok() => format!("{path:?} already exists"),
            None => return Ok(()),
        };
        Err(Error::new(ErrorCode::BranchExists, taken).and("choose another name for the worktree"))
    }

    /// Takes back a worktree that nothing has been given. A branch that has moved is somebody's, and stays.
    async fn undo(&self) -> Result<()> {
        self.delete(true, Some(&self.record.base)).await
    }
}

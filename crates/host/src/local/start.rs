//! Starting a keeper, sending it the launch request, and learning the outcome.

pub(super) mod login;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use exeunt_detached::{Runner, describe, ignore};
use exeunt_exit_evidence::{ExitSource, Seal, WorkerId};
use exeunt_sys::standby::Standby;

use super::dial::{KEEPER_TIMEOUT, KeeperClient, reply_error};
use super::{LocalHost, attach, nesting, run_blocking};
use crate::backend::{Io, OsText, Stdin};
use crate::connection::{Connection, Frames};
use crate::keeper::entry::{self, CANNOT_FORK};
use crate::protocol::{Launch, Reply, VERSION};
use crate::role::MARKER;
use crate::{Host, HostError, Start, Started, Worker, os};

/// How often a start is tried if the earlier start with the same key then fails to launch.
const KEY_ATTEMPTS: usize = 8;

/// Where the keepers of new workers come from. Existing workers are served by their own.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Keepers {
    /// This program, whose `main` begins with [`become_keeper_if_asked`](crate::become_keeper_if_asked).
    ThisProgram,
    /// Another program whose `main` does, such as `exeunt-keeper`.
    Program(PathBuf),
    /// Threads of this process, owned through that runner. Such workers end with this process.
    ///
    /// On macOS only those on a terminal do, by its hang-up.
    InProcess(Runner),
}

pub(super) async fn start(host: &LocalHost, mut start: Start) -> Result<Started, HostError> {
    if let Some(view) = &mut start.view {
        (view.inside, view.rejoins) = (nesting::enclosing_worker(host).await?, true);
    }
    let (id, view) = (start.id.clone(), start.view.clone());
    let is_terminal = matches!(start.io, Io::Pty(_));
    let request = launch_request(host, start, None).await?;
    for _ in 0..KEY_ATTEMPTS {
        let mut connection = new_keeper(&host.keepers, &id).await?;
        let worker = match ask(&mut connection, &request).await {
            Ok(Reply::Worker(worker)) => *worker,
            Ok(Reply::Retry(earlier)) => match retried(host, &earlier).await? {
                Some(started) => return Ok(started),
                None => continue,
            },
            Ok(other) => return Err(reply_error(other)),
            Err(lost) => settle(host, id.clone(), &lost).await?,
        };
        // After a lost reply the connection is at its end, and the viewer joins the keeper's successor.
        let client = KeeperClient { id, connection, takes_appearance: true };
        let attachment = view.map(|view| attach::from_start(host, client, view, is_terminal));
        return Ok(Started::new(worker, false, attachment));
    }
    Err(HostError::Internal("other starts with the same key keep failing to launch".to_owned()))
}

/// Starts a worker that nobody will ask about, or leaves that to a keeper on standby.
pub(super) async fn unattended(
    host: &LocalHost,
    start: Start,
    standby: Option<Standby>,
) -> Result<(), HostError> {
    let id = start.id.clone();
    let request = launch_request(host, start, standby).await?;
    let reply = ask(&mut new_keeper(&host.keepers, &id).await?, &request).await;
    match reply.map_err(HostError::cannot("start a worker"))? {
        Reply::Worker(_) | Reply::Done => Ok(()),
        other => Err(reply_error(other)),
    }
}

async fn launch_request(
    host: &LocalHost,
    mut start: Start,
    standby: Option<Standby>,
) -> Result<Frames, HostError> {
    start.check()?;
    make_paths_absolute(&mut start)?;
    if start.login {
        let exported = login::environment().await?;
        start.inherited = exported.len();
        start.env.splice(..0, exported);
    }
    let (home, limits) = (OsText::new(host.home.path()), host.home.limits());
    let launch =
        Launch { version: VERSION, home, limits, start, standby, alert: host.alert.to_vec() };
    let mut request = Frames::default();
    request.message(&launch).map_err(|error| HostError::OverLimit(error.to_string()))?;
    Ok(request)
}

async fn ask(keeper: &mut Connection, request: &Frames) -> io::Result<Reply> {
    keeper.writer.write(request).await?;
    keeper.reader.message().await?.ok_or(io::Error::other("its keeper ended without an answer"))
}

/// Paths are taken from where the caller is. The keeper has none of the caller's descriptors, so a
/// name such as `/dev/stdin` is resolved here too.
fn make_paths_absolute(start: &mut Start) -> Result<(), HostError> {
    let unusable = |what: &str, path: &OsText, cause: io::Error| {
        HostError::Invalid(format!("cannot use {:?} as {what}: {cause}", path.0))
    };
    if let Some(cwd) = &mut start.cwd {
        // A directory that is missing is left for the launch to refuse.
        let anchored = std::fs::canonicalize(&cwd.0).or_else(|_| std::path::absolute(&cwd.0));
        *cwd = OsText::new(anchored.map_err(|cause| unusable("a directory", cwd, cause))?);
    }
    if let Io::Pipes(Stdin::File(file)) = &mut start.io {
        let found = std::fs::canonicalize(&file.0).and_then(|found| match found.is_dir() {
            true => Err(io::ErrorKind::IsADirectory.into()),
            false => Ok(found),
        });
        *file = OsText::new(found.map_err(|cause| unusable("standard input", file, cause))?);
    }
    Ok(())
}

async fn new_keeper(keepers: &Keepers, id: &WorkerId) -> Result<Connection, HostError> {
    let failed = || HostError::cannot("start a keeper");
    let (ours, theirs) = UnixStream::pair().map_err(failed())?;
    let program = match keepers {
        Keepers::ThisProgram if !entry::this_program_can_keep() => {
            let why = "this program's main does not begin with become_keeper_if_asked";
            return Err(HostError::Invalid(why.to_owned()));
        }
        Keepers::ThisProgram => os::this_program().map_err(|cause| {
            HostError::NoKeeper(format!("cannot find this program, to be a keeper: {cause}"))
        })?,
        Keepers::Program(program) => program.clone(),
        Keepers::InProcess(runner) => {
            let runner = runner.with_context(id.to_string());
            runner.run_thread("keeper", |_| entry::as_thread(theirs)).map_err(failed())?;
            return Connection::from_std(ours).map_err(failed());
        }
    };
    let id = id.clone();
    run_blocking(move || {
        let cannot =
            |cause| HostError::NoKeeper(format!("cannot start the keeper {program:?}: {cause}"));
        spawn(&program, &id, theirs).map_err(cannot)
    })
    .await?;
    Connection::from_std(ours).map_err(failed())
}

fn spawn(program: &Path, id: &WorkerId, socket: UnixStream) -> io::Result<()> {
    let mut command = Command::new(program);
    command.arg0("exeunt-keeper").arg(MARKER).arg(id.to_string()).process_group(0);
    command.stdin(OwnedFd::from(socket)).stdout(Stdio::null()).stderr(Stdio::null());
    crate::os::restore_descriptor_limit(&mut command);
    // The keeper forks at once, and this reaps its parent.
    match command.spawn()?.wait() {
        Ok(status) if status.code() == Some(CANNOT_FORK) => Err(rustix::io::Errno::AGAIN.into()),
        Ok(status) if !status.success() => Err(io::Error::other(format!("it ended with {status}"))),
        waited => {
            ignore(waited, "a caller that ignores SIGCHLD has no child to reap");
            Ok(())
        }
    }
}

/// `None` if the earlier start has turned out never to have run, which frees its key.
async fn retried(host: &LocalHost, earlier: &WorkerId) -> Result<Option<Started>, HostError> {
    // Its keeper says hello only once the launch has succeeded.
    drop(host.dial_with_retry(earlier, KEEPER_TIMEOUT).await?);
    let worker = host.status(earlier).await?;
    let never_ran = worker.is_unknown() && host.seal(earlier).await? == Seal::Forbidden;
    Ok((!never_ran).then(|| Started::new(worker, true, None)))
}

/// Settles a start whose reply was lost. A seal either finds it, or ensures that it never happens.
async fn settle(host: &LocalHost, id: WorkerId, lost: &io::Error) -> Result<Worker, HostError> {
    let cause = describe(lost).to_string();
    match host.seal(&id).await {
        Ok(Seal::Started(_)) => host.status(&id).await,
        Ok(Seal::Forbidden) => Err(HostError::Internal(format!("{id} did not start: {cause}"))),
        Ok(Seal::Unprovable) => Err(HostError::StartUnknown { id, cause }),
        Err(error) => Err(HostError::StartUnknown { id, cause: format!("{cause}; {error}") }),
    }
}

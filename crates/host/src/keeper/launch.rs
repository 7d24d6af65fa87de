//! Starting the worker. The child waits before its exec until its record, log and socket exist.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use exeunt_detached::{Runner, describe, report};
use exeunt_exit_evidence::{Claim, ClaimError, PrivateDir, Record, StorageError};
use exeunt_pty_supervisor::{self as supervisor, GateError, Grouping, Mode, Process, Spec};
use exeunt_screen::Size;
use parking_lot::Mutex;

use super::serve::Listener;
use super::tty::Tty;
use super::{Fanout, Keeper, KeeperMode, WorkerInput, environment, ssh_agent, terminal_size};
use crate::backend::{Io, Rules, Stdin};
use crate::home::Home;
use crate::protocol::{Launch, Reply, VERSION};
use crate::{HostError, Notes, Start, WORKER_ID_VARIABLE, failpoint, log};

/// The most of a command line that a record keeps.
const MAX_RECORDED_COMMAND: usize = 2048;

impl<E: Into<HostError>> From<E> for Reply {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Launched {
    pub keeper: Keeper,
    pub process: Process,
    pub listener: Listener,
    /// For the viewer that started a worker on pipes.
    pub tty: Option<Arc<Tty>>,
}

/// The error is the reply that refuses the start.
pub(super) fn launch(
    request: &Launch,
    input: Option<File>,
    mode: KeeperMode,
    runner: &Runner,
) -> Result<Launched, Reply> {
    let Launch { version, home, limits, start, .. } = request;
    if *version != VERSION {
        let versions = format!("the keeper speaks protocol {VERSION}, and its client {version}");
        return Err(HostError::Unsupported(versions).into());
    }
    let home = Home::open(Path::new(home), *limits)?;
    let rules = Rules::compile(&start.status_rules)?;
    if rules.is_some() && cfg!(not(feature = "emulator")) {
        return Err(HostError::Unsupported("status rules need the emulator".to_owned()).into());
    }
    let agent = ssh_agent::wanted(start, &home);
    let mut tty = open_tty(start, mode);
    let grouping = if tty.is_some() { Grouping::OwnGroup } else { Grouping::OwnSession };
    let mut spec = spec(start, mode, grouping)?;
    if let Some(input) = input {
        spec = spec.pipes(input, grouping);
    }
    if agent.is_some() {
        spec = spec.env(ssh_agent::VARIABLE, home.agent_link(start.id.incarnation()));
    }

    let (mut claimed, mut created) = (None, None);
    let spawned = spec.spawn_gated(runner, |pid| {
        claimed = Some(claim(&home, start, mode, pid)?);
        failpoint::reach("claimed");
        created = Some(create_log_and_socket(&home, start, agent.as_deref())?);
        report(tty.as_mut().map_or(Ok(()), |tty| tty.give_to(pid)), "give a worker its /dev/tty");
        Ok(())
    });
    let (mut process, record, (mut log, listener)) = match (spawned, claimed, created) {
        (Ok(process), Some(record), Some(created)) => (process, record, created),
        (failed, claimed, _) => {
            if let Some(record) = claimed {
                report(retract(&home, record), "take back a start");
            }
            return Err(match failed {
                Err(GateError::Refused(refusal)) => refusal,
                Err(GateError::Launch(error)) => error.into(),
                Ok(_) => HostError::Internal("the worker passed no gate".to_owned()).into(),
            });
        }
    };
    failpoint::reach("launched");
    failpoint::arm(&process.control());
    if let KeeperMode::OwnProcess { .. } = mode {
        // A directory that is somebody's working directory cannot be unmounted.
        report(env::set_current_dir("/"), "leave the working directory");
    }

    let home = report(home.following_renames(), "hold the state directory").unwrap_or(home);
    log.use_path(&home.worker_dir(&start.id));

    let (size, tty) = (terminal_of(start), tty.map(Arc::new));
    let keeper = Keeper {
        home,
        id: start.id.clone(),
        pty: size.is_some(),
        record: Mutex::new(record),
        control: process.control(),
        fanout: Mutex::new(Fanout::new(log, size, start.appearance, rules)),
        worker_input: WorkerInput::new(process.take_input()),
        fanout_changed: Default::default(),
        query_seen: Default::default(),
        status_changed: Default::default(),
        tty: tty.as_ref().map(Arc::downgrade).unwrap_or_default(),
        notified: Default::default(),
        progress: Default::default(),
        ended: Default::default(),
        tree_gone: Default::default(),
    };
    Ok(Launched { keeper, process, listener: listener.sized_for(mode), tty })
}

fn terminal_of(start: &Start) -> Option<Size> {
    match start.io {
        Io::Pty(size) => Some(size),
        Io::Pipes(_) => None,
    }
}

/// A thread cannot lead a session. A worker that gets no `/dev/tty` runs without.
fn open_tty(start: &Start, mode: KeeperMode) -> Option<Tty> {
    let can_have_one =
        terminal_of(start).is_none() && matches!(mode, KeeperMode::OwnProcess { .. });
    let view = start.view.as_ref().filter(|view| view.foreground && can_have_one)?;
    report(Tty::open(view.size.unwrap_or_default()), "open a /dev/tty for a worker")
}

/// Stores the request, if the worker is one that could be started again.
pub(super) fn save(keeper: &Keeper, start: Start) {
    if !start.pinned && !start.remove_at_exit {
        let is_recorded =
            start.command().eq(keeper.record.lock().detail.command.iter().map(OsStr::new));
        report(keeper.home.save_start(start, !is_recorded), "store a worker's request");
    }
}

fn spec(start: &Start, mode: KeeperMode, grouping: Grouping) -> Result<Spec, HostError> {
    let mut spec = Spec::new(&start.program).args(&start.args);
    if let Some(cwd) = &start.cwd {
        spec = spec.cwd(cwd).env("PWD", cwd);
    }
    let (inherited, given) = start.env.split_at(start.inherited.min(start.env.len()));
    spec = spec.envs(inherited.iter().cloned());
    if terminal_of(start).is_some() {
        spec = environment::describe_terminal(spec);
    }
    spec = spec.envs(given.iter().cloned());
    spec = spec.env(WORKER_ID_VARIABLE, start.id.to_string());
    spec = match &start.io {
        Io::Pty(size) => spec.pty(terminal_size(*size, &start.appearance), Mode::Canonical),
        Io::Pipes(stdin) => spec.pipes(open(stdin)?, grouping),
    };
    Ok(match mode {
        KeeperMode::OwnProcess { umask } => spec.umask(umask).adopt_orphans().lead_session(),
        KeeperMode::Thread => spec.die_with_thread(),
    })
}

fn open(stdin: &Stdin) -> Result<supervisor::Stdin, HostError> {
    Ok(match stdin {
        Stdin::Empty => supervisor::Stdin::Null,
        Stdin::Open => supervisor::Stdin::Piped,
        Stdin::File(path) => {
            let file =
                File::open(Path::new(path)).map_err(StorageError::of("read", Path::new(path)));
            file.map_err(|error| HostError::Invalid(describe(&error).to_string()))?.into()
        }
    })
}

fn claim(home: &Home, start: &Start, mode: KeeperMode, pid: u32) -> Result<Record<Notes>, Reply> {
    // A directory that has been deleted has no path, and a worker can still run in it.
    let cwd = start.cwd.as_ref().map(PathBuf::from).or_else(|| env::current_dir().ok());
    let cwd = cwd.unwrap_or_default();
    let mut notes = Notes::default();
    notes.command = abridged(start.command());
    notes.cwd = cwd.to_string_lossy().into_owned();
    notes.labels = start.labels.clone();
    notes.pty = matches!(start.io, Io::Pty(_));
    notes.in_process = matches!(mode, KeeperMode::Thread);
    let mut claim = Claim::new(start.id.clone(), pid, notes).pinned(start.pinned);
    if let Some(key) = &start.key {
        claim = claim.key(key.0.as_encoded_bytes(), &start.request(Some(&cwd))?);
        claim = claim.formerly(&start.former_request(&cwd)?);
    }
    home.store().claim(claim).map_err(|refusal| {
        let cause = describe(&refusal).to_string();
        Reply::Failed(match refusal {
            ClaimError::Retry(earlier) => return Reply::Retry(earlier),
            ClaimError::NameInUse(holder) => HostError::NameInUse(holder),
            ClaimError::KeyConflict(earlier) => HostError::KeyConflict(earlier),
            ClaimError::AlreadyStarted | ClaimError::Sealed | ClaimError::TooOld => {
                HostError::Fenced { id: start.id.clone(), cause }
            }
            ClaimError::TooManyPinned(_) => HostError::OverLimit(cause),
            ClaimError::Storage(_) => HostError::Storage(cause),
            _ => HostError::Internal(cause),
        })
    })
}

fn abridged<'a>(command: impl Iterator<Item = &'a OsStr>) -> Vec<String> {
    let (mut words, mut room) = (Vec::new(), MAX_RECORDED_COMMAND);
    for word in command.map(OsStr::to_string_lossy) {
        let Some(left) = room.checked_sub(word.len() + 1) else {
            words.push(format!("{}…", &word[..word.floor_char_boundary(room)]));
            break;
        };
        words.push(word.into_owned());
        room = left;
    }
    words
}

/// Runs only after the claim, so that a refused start cannot overwrite an earlier one's files.
fn create_log_and_socket(
    home: &Home,
    start: &Start,
    agent: Option<&Path>,
) -> Result<(log::Writer, Listener), StorageError> {
    let dir = PrivateDir::open(home.worker_dir(&start.id))?;
    let mut log = log::Writer::create(dir.path(), start.log_limit, terminal_of(start))?;
    if let Some(limit) = start.capture_stdout {
        log.capture_stdout(limit)?;
    }
    let listener = Listener::open(&home.socket(start.id.incarnation()))?;
    if let Some(agent) = agent {
        ssh_agent::point_link_at(agent, home, start.id.incarnation())?;
    }
    Ok((log, listener))
}

fn retract(home: &Home, record: Record<Notes>) -> Result<(), StorageError> {
    let id = record.id().clone();
    home.store().retract(record)?;
    home.remove_socket(id.incarnation())?;
    home.delete_log(&id).map(drop)
}

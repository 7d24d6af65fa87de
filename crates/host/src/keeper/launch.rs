//! The start. The child is held before its exec until it is on record and can be served.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use exeunt_detached::{Runner, describe, report};
use exeunt_exit_evidence::{Claim, ClaimError, PrivateDir, Record, StorageError, WorkerId};
use exeunt_pty_supervisor::{self as supervisor, GateError, Grouping, Mode, Process, Spec};
use parking_lot::Mutex;

use super::serve::Door;
use super::{Keeper, Keyboard, Seat, Stage, agent, terminal_size};
use crate::backend::{Io, Rules, Stdin};
use crate::home::Home;
use crate::protocol::{Launch, VERSION};
use crate::{HostError, Notes, Start, WORKER_ID_VARIABLE, failpoint, log};

/// The most of a command line that a record keeps.
const COMMAND_NOTED: usize = 2048;

pub(super) struct Launched {
    pub keeper: Keeper,
    pub process: Process,
    pub door: Door,
}

pub(super) enum Refusal {
    Retry(WorkerId),
    Failed(HostError),
}

impl<E: Into<HostError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) fn launch(order: &Launch, seat: Seat, runner: &Runner) -> Result<Launched, Refusal> {
    let Launch { version, home, limits, start } = order;
    if *version != VERSION {
        let versions = format!("the keeper speaks protocol {VERSION}, and its client {version}");
        return Err(HostError::Unsupported(versions).into());
    }
    let home = Home::open(Path::new(home), *limits)?;
    let rules = Rules::compile(&start.status_rules)?;
    if rules.is_some() && cfg!(not(feature = "emulator")) {
        return Err(HostError::Unsupported("status rules need the emulator".to_owned()).into());
    }
    let agent = agent::wanted(start, &home);
    let mut spec = spec(start, seat)?;
    if agent.is_some() {
        spec = spec.env(agent::VARIABLE, home.agent_link(start.id.incarnation()));
    }

    let (mut claimed, mut furnished) = (None, None);
    let spawned = spec.spawn_gated(runner, |pid| {
        claimed = Some(claim(&home, start, seat, pid)?);
        failpoint::reach("claimed");
        furnished = Some(furnish(&home, start, agent.as_deref())?);
        Ok(())
    });
    let (mut process, record, (mut log, door)) = match (spawned, claimed, furnished) {
        (Ok(process), Some(record), Some(furnished)) => (process, record, furnished),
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
    if let Seat::OwnProcess { .. } = seat {
        // A directory that is somebody's working directory cannot be unmounted.
        report(env::set_current_dir("/"), "leave the working directory");
    }

    let home = report(home.following_renames(), "hold the state directory").unwrap_or(home);
    log.use_path(&home.worker_dir(&start.id));

    let size = match start.io {
        Io::Pty(size) => Some(size),
        Io::Pipes(_) => None,
    };
    let keeper = Keeper {
        home,
        id: start.id.clone(),
        pty: size.is_some(),
        record: Mutex::new(record),
        control: process.control(),
        stage: Mutex::new(Stage::new(log, size, rules)),
        keyboard: Keyboard::new(process.take_input()),
        stage_changed: Default::default(),
        asked: Default::default(),
        reported: Default::default(),
        progress: Default::default(),
        ended: Default::default(),
        tree_gone: Default::default(),
    };
    Ok(Launched { keeper, process, door: door.sized_for(seat) })
}

fn spec(start: &Start, seat: Seat) -> Result<Spec, HostError> {
    let mut spec = Spec::new(&start.program).args(&start.args);
    if let Some(cwd) = &start.cwd {
        spec = spec.cwd(cwd).env("PWD", cwd);
    }
    spec = start.env.iter().fold(spec, |spec, (name, value)| spec.env(name, value));
    spec = spec.env(WORKER_ID_VARIABLE, start.id.to_string());
    spec = match &start.io {
        Io::Pty(size) => spec.pty(terminal_size(*size), Mode::Canonical),
        Io::Pipes(stdin) => spec.pipes(open(stdin)?, Grouping::OwnSession),
    };
    Ok(match seat {
        Seat::OwnProcess { umask } => spec.umask(umask).adopt_orphans().lead_session(),
        Seat::Thread => spec.die_with_thread(),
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

fn claim(home: &Home, start: &Start, seat: Seat, pid: u32) -> Result<Record<Notes>, Refusal> {
    // A directory that has been deleted has no path, and a worker can still run in it.
    let cwd = start.cwd.as_ref().map(PathBuf::from).or_else(|| env::current_dir().ok());
    let cwd = cwd.unwrap_or_default();
    let mut notes = Notes::default();
    notes.command = abridged(start.command());
    notes.cwd = cwd.to_string_lossy().into_owned();
    notes.labels = start.labels.clone();
    notes.pty = matches!(start.io, Io::Pty(_));
    notes.in_process = matches!(seat, Seat::Thread);
    let mut claim = Claim::new(start.id.clone(), pid, notes).pinned(start.pinned);
    if let Some(key) = &start.key {
        claim = claim.key(key.0.as_encoded_bytes(), &start.request(Some(&cwd))?);
        claim = claim.formerly(&start.former_request(&cwd)?);
    }
    home.store().claim(claim).map_err(|refusal| {
        let cause = describe(&refusal).to_string();
        Refusal::Failed(match refusal {
            ClaimError::Retry(earlier) => return Refusal::Retry(earlier),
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
    let (mut words, mut room) = (Vec::new(), COMMAND_NOTED);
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

/// Only the holder of the claim may touch these, so a refused start harms no earlier one.
fn furnish(
    home: &Home,
    start: &Start,
    agent: Option<&Path>,
) -> Result<(log::Writer, Door), StorageError> {
    let dir = PrivateDir::open(home.worker_dir(&start.id))?;
    let mut log = log::Writer::create(dir.path(), start.log_limit)?;
    if let Some(limit) = start.capture_stdout {
        log.capture_stdout(limit)?;
    }
    let door = Door::open(&home.socket(start.id.incarnation()))?;
    if let Some(agent) = agent {
        agent::lead_to(agent, home, start.id.incarnation())?;
    }
    Ok((log, door))
}

fn retract(home: &Home, record: Record<Notes>) -> Result<(), StorageError> {
    let id = record.id().clone();
    home.store().retract(record)?;
    home.remove_socket(id.incarnation())?;
    home.delete_log(&id).map(drop)
}

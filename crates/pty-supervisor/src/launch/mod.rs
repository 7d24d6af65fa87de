//! From a [`Spec`] to a [`Process`]. Whatever can fail is tried before the program runs.

mod environment;
mod error;
mod program;

use std::ffi::CString;
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use exeunt_detached::Runner;

use self::environment::Environment;
pub use self::error::{GateError, LaunchError, Misuse, Resource};
use self::program::Program;
use crate::adoption::Adoption;
use crate::exit::ExitWatch;
use crate::leader::Leader;
use crate::os::fork::{Blueprint, Failure, Newborn, Step};
use crate::spec::Streams;
use crate::wiring::Wiring;
use crate::{Control, Errno, Grouping, Process, ProcessId, Spec, job, os};

/// Who keeps the child from running its program.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gate {
    /// Only we do, until we can observe it. That overlaps its setting up, and saves a round trip.
    Ours,
    /// The caller does too, and is shown a child that has been set up.
    Callers,
}

/// A child at the gate, or on its way there. Dropping it ends the child, which has run nothing.
pub(crate) struct Held<'a> {
    newborn: Newborn,
    spec: &'a Spec,
    runner: &'a Runner,
    program: Program,
    leader: Leader,
    watch: ExitWatch,
    adoption: Option<Arc<Adoption>>,
}

pub(crate) fn hold<'a>(
    spec: &'a Spec,
    runner: &'a Runner,
    gate: Gate,
) -> Result<Held<'a>, LaunchError> {
    let adoption = prepare_caller(spec)?;
    let directory = spec.directory.as_deref();
    let (environment, program) = locate(spec)?;
    let arguments = iter::once(&spec.program).chain(&spec.arguments);
    let arguments: Vec<_> = arguments.map(|a| c_string(a.as_bytes())).collect::<Result<_, _>>()?;
    let grouping = match spec.streams {
        Streams::Pty(..) if spec.lead_session => Grouping::OwnGroup,
        Streams::Pty(..) => Grouping::OwnSession,
        Streams::Pipes(_, grouping) => grouping,
    };

    let (wiring, far_ends) = Wiring::open(&spec.streams)?;
    if let Some(terminal) = wiring.terminal().filter(|_| spec.lead_session) {
        terminal.take_control().map_err(Resource::Terminal.denied())?;
    }
    let c_path = |path: &Path| c_string(path.as_os_str().as_bytes());
    let forked = Newborn::fork(&Blueprint {
        program: &c_path(&program.path)?,
        arguments: &arguments,
        environment: &environment.into_c_strings()?,
        directory: directory.map(c_path).transpose()?.as_deref(),
        umask: spec.umask,
        stdio: far_ends.stdio(),
        grouping,
        on_terminal: wiring.terminal().is_some(),
        die_with_thread: spec.die_with_thread,
        reports_at_gate: gate == Gate::Callers,
    });
    drop(far_ends);
    let mut newborn = forked.map_err(|failure| explain(failure, spec, &program))?;

    let watch = ExitWatch::new(newborn.pid()).map_err(Resource::Observation.denied())?;
    let id =
        ProcessId::of(newborn.pid()).map_err(Errno::from).and_then(|id| id.ok_or(Errno::NOENT));
    let id = id.map_err(Resource::Observation.denied())?;
    if gate == Gate::Callers {
        newborn.wait_at_gate().map_err(|failure| explain(failure, spec, &program))?;
    }
    let leader = Leader::new(id, grouping, wiring, adoption.as_ref());
    Ok(Held { newborn, spec, runner, program, leader, watch, adoption })
}

impl Held<'_> {
    pub(crate) fn pid(&self) -> u32 {
        self.newborn.pid()
    }

    pub(crate) fn release(self) -> Result<Process, LaunchError> {
        let Self { newborn, spec, runner, program, leader, watch, adoption } = self;
        let pid = newborn.pid();
        newborn.release().map_err(|failure| explain(failure, spec, &program))?;
        if let Some(adoption) = &adoption {
            adoption.reap_orphans_of(pid, runner);
        }
        let control = Control::new(leader, watch, runner.clone());
        if control.leader().job().is_some() {
            let control = control.clone();
            runner.run_detached("resume a suspended job", |cancel| async move {
                tokio::select! {
                    kept = job::keep_running(control) => kept,
                    () = cancel.cancelled() => Ok(()),
                }
            });
        }
        Ok(Process::new(control, adoption))
    }
}

pub(crate) fn check(spec: &Spec) -> Result<(), LaunchError> {
    locate(spec).map(drop)
}

fn locate(spec: &Spec) -> Result<(Environment, Program), LaunchError> {
    let directory = spec.directory.as_deref();
    // First, or a relative program would take the blame for a missing directory.
    directory.map(check_directory).transpose()?;
    let environment = Environment::of(spec)?;
    let program = Program::find(&spec.program, environment.get("PATH"), directory)?;
    Ok((environment, program))
}

/// Makes sure that this process can see its child's exit.
fn prepare_caller(spec: &Spec) -> Result<Option<Arc<Adoption>>, LaunchError> {
    if tokio::runtime::Handle::try_current().is_err() {
        return Err(Misuse::NoRuntime.into());
    }
    let adoption = Adoption::claim(spec.adopt_orphans)?;
    if os::discards_exits().map_err(Resource::Observation.denied())? {
        return Err(Misuse::ExitsDiscarded.into());
    }
    Ok(adoption)
}

fn check_directory(path: &Path) -> Result<(), LaunchError> {
    // Resolving the final dot takes what entering does: a directory, and leave to search it.
    let entered = path.metadata().and_then(|_| path.join(".").metadata());
    entered
        .map(drop)
        .map_err(|error| LaunchError::WorkingDirectory { path: path.into(), errno: error.into() })
}

fn explain(Failure { step, errno }: Failure, spec: &Spec, program: &Program) -> LaunchError {
    match step {
        Step::Exec => program.explain(errno),
        Step::Directory => LaunchError::WorkingDirectory {
            path: spec.directory.clone().unwrap_or_default(),
            errno,
        },
        Step::Descriptors => Resource::Descriptors.denied()(errno),
        Step::Fork | Step::Grouping | Step::Signals | Step::Gate => {
            Resource::Process.denied()(errno)
        }
    }
}

fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString, LaunchError> {
    CString::new(bytes).map_err(|_| Misuse::NulByte.into())
}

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
use crate::os::fork::{ExecPlan, Failure, ForkedChild, Step};
use crate::spec::Streams;
use crate::stdio::Stdio;
use crate::{Control, Errno, Grouping, Process, ProcessId, Spec, job, os};

/// Who holds the child before its exec.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gate {
    /// This crate, until it can observe the child. That overlaps the child's setup, and saves a
    /// round trip.
    Internal,
    /// The caller too, who gets the pid once the child is set up.
    Caller,
}

/// A child that has not passed the gate. Dropping it kills the child, which has run nothing.
pub(crate) struct GatedChild<'a> {
    forked_child: ForkedChild,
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
) -> Result<GatedChild<'a>, LaunchError> {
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

    let (stdio, child_stdio) = Stdio::open(&spec.streams)?;
    if let Some(terminal) = stdio.terminal().filter(|_| spec.lead_session) {
        terminal.take_control().map_err(Resource::Terminal.denied())?;
    }
    let c_path = |path: &Path| c_string(path.as_os_str().as_bytes());
    let forked = ForkedChild::fork(&ExecPlan {
        program: &c_path(&program.path)?,
        arguments: &arguments,
        environment: &environment.into_c_strings()?,
        directory: directory.map(c_path).transpose()?.as_deref(),
        umask: spec.umask,
        stdio: child_stdio.stdio(),
        grouping,
        on_terminal: stdio.terminal().is_some(),
        die_with_thread: spec.die_with_thread,
        reports_at_gate: gate == Gate::Caller,
    });
    drop(child_stdio);
    let mut forked_child = forked.map_err(|failure| explain(failure, spec, &program))?;

    let watch = ExitWatch::new(forked_child.pid()).map_err(Resource::Observation.denied())?;
    let id = ProcessId::of(forked_child.pid()).map_err(Resource::Observation.denied())?;
    let id = id.ok_or(Errno::NOENT).map_err(Resource::Observation.denied())?;
    if gate == Gate::Caller {
        forked_child.wait_at_gate().map_err(|failure| explain(failure, spec, &program))?;
    }
    let leader = Leader::new(id, grouping, stdio, adoption.as_ref());
    Ok(GatedChild { forked_child, spec, runner, program, leader, watch, adoption })
}

impl GatedChild<'_> {
    pub(crate) fn pid(&self) -> u32 {
        self.forked_child.pid()
    }

    pub(crate) fn release(self) -> Result<Process, LaunchError> {
        let Self { forked_child, spec, runner, program, leader, watch, adoption } = self;
        let pid = forked_child.pid();
        forked_child.release().map_err(|failure| explain(failure, spec, &program))?;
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
    // Checked first, or a missing directory would be reported as a missing relative program.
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
    // Resolving the final dot needs what `chdir` needs: a directory with search permission.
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

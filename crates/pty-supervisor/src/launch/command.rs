//! A spec with its program found and its strings ready for an exec.

use std::ffi::CString;
use std::iter;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Gate;
use super::environment::Environment;
use super::program::Program;
use crate::os::fork::{ExecPlan, Failure, ForkedChild, Step};
use crate::{Errno, Grouping, LaunchError, Misuse, ProcessId, Resource, Spec};

pub(super) struct Command<'a> {
    spec: &'a Spec,
    program: Program,
    arguments: Vec<CString>,
    environment: Vec<CString>,
}

impl<'a> Command<'a> {
    pub(super) fn new(spec: &'a Spec) -> Result<Self, LaunchError> {
        let directory = spec.directory.as_deref();
        // Checked first, or a missing directory would be reported as a missing relative program.
        directory.map(check_directory).transpose()?;
        let environment = Environment::of(spec)?;
        let program = Program::find(&spec.program, environment.get("PATH"), directory)?;
        let words = iter::once(spec.arg0.as_ref().unwrap_or(&spec.program)).chain(&spec.arguments);
        let arguments = words.map(|word| c_string(word.as_bytes())).collect::<Result<_, _>>()?;
        Ok(Self { spec, program, arguments, environment: environment.into_c_strings()? })
    }

    /// Forks a child that waits at the gate. See [`ExecPlan`] for the arguments.
    pub(super) fn fork(
        &self,
        stdio: [BorrowedFd<'_>; 3],
        grouping: Grouping,
        on_terminal: bool,
        gate: Gate,
    ) -> Result<(ForkedChild, ProcessId), LaunchError> {
        let c_path = |path: &Path| c_string(path.as_os_str().as_bytes());
        let forked = ForkedChild::fork(&ExecPlan {
            program: &c_path(&self.program.path)?,
            arguments: &self.arguments,
            environment: &self.environment,
            directory: self.spec.directory.as_deref().map(c_path).transpose()?.as_deref(),
            umask: self.spec.umask,
            stdio,
            grouping,
            on_terminal,
            die_with_thread: self.spec.die_with_thread,
            reports_at_gate: gate == Gate::Caller,
        });
        let child = forked.map_err(|failure| self.explain(failure))?;
        let id = ProcessId::of(child.pid()).map_err(Resource::Observation.denied())?;
        Ok((child, id.ok_or(Errno::NOENT).map_err(Resource::Observation.denied())?))
    }

    pub(super) fn explain(&self, Failure { step, errno }: Failure) -> LaunchError {
        match step {
            Step::Exec => self.program.explain(errno),
            Step::Directory => LaunchError::WorkingDirectory {
                path: self.spec.directory.clone().unwrap_or_default(),
                errno,
            },
            Step::Descriptors => Resource::Descriptors.denied()(errno),
            Step::Fork | Step::Grouping | Step::Signals | Step::Gate => {
                Resource::Process.denied()(errno)
            }
        }
    }
}

fn check_directory(path: &Path) -> Result<(), LaunchError> {
    // Resolving the final dot needs what `chdir` needs: a directory with search permission.
    let entered = path.metadata().and_then(|_| path.join(".").metadata());
    entered
        .map(drop)
        .map_err(|error| LaunchError::WorkingDirectory { path: path.into(), errno: error.into() })
}

pub(super) fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString, LaunchError> {
    CString::new(bytes).map_err(|_| Misuse::NulByte.into())
}

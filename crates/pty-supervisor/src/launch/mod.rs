//! From a [`Spec`] to a [`Process`]. Whatever can fail is tried before the program runs.

mod command;
mod environment;
mod error;
mod program;

use std::sync::Arc;

use exeunt_detached::Runner;

use self::command::Command;
pub use self::error::{GateError, LaunchError, Misuse, Resource};
use crate::adoption::Adoption;
use crate::exit::ExitWatch;
use crate::handover::Descriptors;
use crate::job::Job;
use crate::leader::Leader;
use crate::os::fork::ForkedChild;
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
    command: Command<'a>,
    runner: &'a Runner,
    leader: Leader,
    watch: ExitWatch,
    adoption: Option<Arc<Adoption>>,
}

pub(crate) fn hold<'a>(
    spec: &'a Spec,
    runner: &'a Runner,
    gate: Gate,
) -> Result<GatedChild<'a>, LaunchError> {
    if tokio::runtime::Handle::try_current().is_err() {
        return Err(Misuse::NoRuntime.into());
    }
    let adoption = prepare_caller(spec)?;
    let command = Command::new(spec)?;
    let grouping = match spec.streams {
        Streams::Pty(..) if spec.lead_session => Grouping::OwnGroup,
        Streams::Pty(..) => Grouping::OwnSession,
        Streams::SessionTerminal(_) => Grouping::OwnGroup,
        Streams::Pipes(_, grouping) => grouping,
    };

    let (stdio, child_stdio) = Stdio::open(&spec.streams)?;
    if let Some(terminal) = stdio.terminal().filter(|_| spec.lead_session)
        && matches!(spec.streams, Streams::Pty(..))
    {
        terminal.take_control().map_err(Resource::Terminal.denied())?;
    }
    let on_terminal = stdio.terminal().is_some();
    let (mut forked_child, id) = command.fork(child_stdio.stdio(), grouping, on_terminal, gate)?;
    drop(child_stdio);

    let watch = ExitWatch::new(id.pid).map_err(Resource::Observation.denied())?;
    if gate == Gate::Caller {
        forked_child.wait_at_gate().map_err(|failure| command.explain(failure))?;
    }
    let job = (spec.lead_session && grouping != Grouping::CallersGroup).then(Job::default);
    let leader = Leader::new(id, grouping, stdio, adoption.as_ref(), job);
    Ok(GatedChild { forked_child, command, runner, leader, watch, adoption })
}

/// Starts a session on a terminal that the caller reads and writes itself. This needs no runtime.
#[cfg(feature = "portable-pty")]
pub(crate) fn on_open_terminal(
    spec: &Spec,
    master: std::sync::Weak<std::os::fd::OwnedFd>,
    slave: std::os::fd::BorrowedFd<'_>,
    is_controlling: bool,
) -> Result<Leader, LaunchError> {
    let (adoption, grouping) = (prepare_caller(spec)?, Grouping::OwnSession);
    let command = Command::new(spec)?;
    let (child, id) = command.fork([slave; 3], grouping, is_controlling, Gate::Internal)?;
    child.release().map_err(|failure| command.explain(failure))?;
    Ok(Leader::new(id, grouping, Stdio::External(master), adoption.as_ref(), None))
}

impl GatedChild<'_> {
    pub(crate) fn id(&self) -> ProcessId {
        self.leader.id()
    }

    pub(crate) fn descriptors(&self) -> Result<Descriptors, Errno> {
        let (pidfd, gate) = (os::pidfd(self.id().pid)?, Some(self.forked_child.gate()?));
        Ok(Descriptors { pidfd, gate, ..self.leader.stdio().descriptors()? })
    }

    pub(crate) fn release(self) -> Result<Process, LaunchError> {
        let Self { forked_child, command, runner, leader, watch, adoption } = self;
        forked_child.release().map_err(|failure| command.explain(failure))?;
        Ok(supervise(leader, watch, adoption, runner))
    }
}

/// Starts the background work for a leader that runs its program.
pub(crate) fn supervise(
    leader: Leader,
    watch: ExitWatch,
    adoption: Option<Arc<Adoption>>,
    runner: &Runner,
) -> Process {
    if let Some(adoption) = &adoption {
        adoption.reap_orphans_of(leader.id().pid, runner);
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
    Process::new(control, adoption)
}

pub(crate) fn check(spec: &Spec) -> Result<(), LaunchError> {
    Command::new(spec).map(drop)
}

/// Makes sure that this process can see its child's exit.
fn prepare_caller(spec: &Spec) -> Result<Option<Arc<Adoption>>, LaunchError> {
    let adoption = Adoption::claim(spec.adopt_orphans)?;
    if os::discards_exits().map_err(Resource::Observation.denied())? {
        return Err(Misuse::ExitsDiscarded.into());
    }
    Ok(adoption)
}

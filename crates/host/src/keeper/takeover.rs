//! How a successor carries on where a dead keeper stopped.
//!
//! It may be killed at any point too, so it changes nothing in a way that the next one could not go on from.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use exeunt_detached::{Owner, Root, report};
use exeunt_exit_evidence::{ProcessId, Record};
use exeunt_pty_supervisor::handover::{Descriptors, Subreaper, Takeover};
use exeunt_pty_supervisor::{Grouping, Presence, Process};
use serde::Deserialize;

use super::serve::Listener;
use super::supervise::{self, Beginning};
use super::tty::Tty;
use super::{Fanout, Handover, Keeper, KeeperMode, Parts, Plan, Starter, starter};
use crate::backend::Rules;
use crate::holder::{Field, Held, Link, Shared, Slot};
use crate::home::Home;
use crate::log::{Intake, Writer};
use crate::{HostError, Notes, orphans, os};

/// What the holder has passed on.
pub(super) struct Inheritance {
    pub plan: Plan,
    pub handover: Arc<Handover>,
    shared: Shared,
    /// The state directory. Paths lead through it, so it must stay open until the keeper's last step.
    pub home: Arc<File>,
    /// As it was claimed. It stands in for one that has been removed since.
    record: Option<Record<Notes>>,
}

impl Inheritance {
    pub(super) fn receive(link: Link) -> io::Result<Self> {
        let mut held = Held::default();
        link.receive(&mut held)?;
        let needed = |slot| {
            held.copy(slot)?.ok_or_else(|| io::Error::other(format!("the holder lacks {slot:?}")))
        };
        let (shared, home) =
            (Shared::open(needed(Slot::Shared)?), Arc::new(needed(Slot::Home)?.into()));
        let lines = shared.lines()?;
        let mut values = serde_json::Deserializer::from_slice(&lines);
        let (plan, record) =
            (Plan::deserialize(&mut values)?, Record::deserialize(&mut values).ok());
        Ok(Self { plan, handover: Arc::new(Handover::new(link, held)), shared, home, record })
    }

    /// A path to the state directory, even if that has been renamed.
    pub(super) fn home_path(&self) -> PathBuf {
        os::path_through(&self.home).unwrap_or_else(|| Path::new(&self.plan.home).to_owned())
    }

    /// Supervises the worker until it has ended. One that was never claimed exits at its gate.
    pub(super) async fn take_over(mut self, root: &Root) -> Result<(), HostError> {
        let failed = || HostError::cannot("take a worker over");
        let home = Home::open(&self.home_path(), self.plan.limits)?;
        let Some(mut record) = self.find_record(&home) else { return Ok(()) };
        tracing::warn!(id = %self.plan.id, "the keeper has died, and is replaced");
        report(home.store().succeed_observer(&mut record), "name a new keeper");
        if record.receipt().is_some() {
            self.shared.set(Field::Recorded, 1);
        }

        let (log, listener) = self.open_files(&home)?;
        let linger_listener =
            self.copy(Slot::LingerListener)?.map(Listener::inherit).transpose().map_err(failed())?;
        let rules = Rules::compile(&self.plan.status_rules)?;
        let mut fanout = Fanout::new(&self.plan, log.writer.path(), rules, self.shared.clone());
        let reports = report(home.reports(&self.plan.id), "read a status").unwrap_or_default();
        let written = fanout.recover(log.writer.path(), log.writer.end(), reports);
        let (tty, old_connection) =
            (self.copy(Slot::Tty)?.map(Tty::inherit), self.copy(Slot::Starter)?);

        // This comes last, since dropping the process would kill it.
        let (clients, background) = (Owner::new("clients"), Owner::new("keeper"));
        let mut process = Process::take_over(self.process(&record)?, &background.runner())
            .map_err(HostError::cannot("take a worker over"))?;
        self.handover.release(Slot::Gate);
        let Self { plan, handover, shared, .. } = self;
        let (mode, starter) = (KeeperMode::Successor, Starter::new(tty));
        let keeper = Keeper::new(
            Parts { home, mode, plan, record, handover, shared, log, fanout, starter },
            &mut process,
        );
        // Waiters compare this count with the last that they saw.
        keeper
            .progress
            .send_modify(|progress| progress.reports = u64::from(std::process::id()) << 32);
        keeper.publish(&written);
        if let Some(connection) = old_connection {
            let awaited = starter::await_rejoin(&keeper, connection);
            clients.runner().run_detached("wait for the starter", |_| awaited);
        }
        supervise::announce(root, &keeper).await;
        let beginning = Beginning { process, listener, linger_listener, clients, background };
        supervise::run(keeper, beginning).await
    }

    fn find_record(&mut self, home: &Home) -> Option<Record<Notes>> {
        let stored = home.store().inspect(&self.plan.id).record;
        // A start that is refused finds the record of another with the same id.
        let stored = stored.filter(|record| record.process() == self.plan.leader);
        if let (Some(stored), None) = (&stored, &self.record) {
            report(self.shared.append(stored), "leave a copy of the record");
        }
        // A start that was taken back has a copy too, and has not been announced.
        stored.or(self.record.take().filter(|_| self.shared.get(Field::Announced) == 1))
    }

    /// Makes what the first keeper did not get to, if the worker is still at its gate.
    fn open_files(&self, home: &Home) -> Result<(Intake, Option<Listener>), HostError> {
        let (plan, dir) = (&self.plan, home.worker_dir(&self.plan.id));
        let is_at_gate = self.copy(Slot::Gate)?.is_some();
        let writer = match is_at_gate && !Writer::exists(&dir) {
            true => plan.create_files(home)?,
            false => Writer::resume(
                &dir,
                plan.log_limit,
                plan.size.is_some(),
                self.shared.get(Field::Recorded) == 1,
            )?,
        };
        let mut log = plan.intake(writer, &self.handover, &self.shared)?;
        log.recover().map_err(HostError::cannot("go on with a log"))?;
        let listener = match self.copy(Slot::Listener)? {
            Some(socket) => {
                Some(Listener::inherit(socket).map_err(HostError::cannot("listen again"))?)
            }
            None if is_at_gate => {
                let listener = Listener::replace(&home.socket(plan.id.incarnation()))?;
                self.handover.hold_copy(Slot::Listener, &listener);
                Some(listener)
            }
            None => None,
        };
        Ok((log, listener))
    }

    fn process(&self, record: &Record<Notes>) -> Result<Takeover, HostError> {
        let mut descriptors = Descriptors::default();
        for (fd, slot) in [
            (&mut descriptors.terminal, Slot::Terminal),
            (&mut descriptors.stdin, Slot::Stdin),
            (&mut descriptors.stdout, Slot::Stdout),
            (&mut descriptors.stderr, Slot::Stderr),
            (&mut descriptors.pidfd, Slot::Pidfd),
            (&mut descriptors.gate, Slot::Gate),
        ] {
            *fd = self.copy(slot)?;
        }
        Ok(Takeover {
            id: self.plan.leader,
            on_terminal: self.plan.size.is_some(),
            grouping: if self.plan.is_job { Grouping::OwnGroup } else { Grouping::OwnSession },
            descriptors,
            subreaper: Box::new(FirstHolder {
                shared: self.shared.clone(),
                record: record.clone(),
            }),
        })
    }

    fn copy(&self, slot: Slot) -> Result<Option<OwnedFd>, HostError> {
        self.handover.copy(slot).map_err(HostError::cannot("take a worker over"))
    }
}

#[derive(Debug)]
struct FirstHolder {
    shared: Shared,
    record: Record<Notes>,
}

impl Subreaper for FirstHolder {
    fn is_running(&self) -> bool {
        holder_runs(&self.record.detail)
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.shared.exit()
    }

    fn take_suspension(&self) -> Option<i32> {
        let signal = Some(self.shared.get(Field::Suspension)).filter(|&signal| signal > 0)?;
        self.shared.set(Field::Suspension, 0);
        i32::try_from(signal).ok()
    }

    fn lost_orphans(&self) -> Vec<ProcessId> {
        orphans::find(&self.record)
    }
}

/// Whether the first holder is still there to adopt orphans.
pub(super) fn holder_runs(notes: &Notes) -> bool {
    notes.holder.is_some_and(|holder| Presence::of(holder) == Presence::Present)
}

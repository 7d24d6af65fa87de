//! What every command is given.

use exeunt_error_boundary::SinkHandle;
use exeunt_exit_evidence::{Reason, WorkerId};
use exeunt_host::{Host, HostError, Worker};
use parking_lot::Mutex;

use crate::commands::Settled;
use crate::diagnostics;
use crate::fault::{Class, Fault};
use crate::hosts::{Hosts, Route};
use crate::out::Out;
use crate::report::Report;
use crate::session::Interrupt;
use crate::settings::{self, Settings};
use crate::target::{FullId, Target};

pub(crate) struct App {
    pub out: Out,
    pub settings: Settings,
    pub hosts: Hosts,
    pub settled: Settled,
    pub sink: SinkHandle,
    /// Set by a command that is to end by `SIGINT`, and not with its status.
    pub interrupt: Mutex<Option<Interrupt>>,
}

/// One incarnation, and the host that answers for it.
#[derive(Clone)]
pub(crate) struct Located {
    pub route: Route,
    pub id: WorkerId,
}

impl App {
    pub(crate) fn open(out: Out) -> Result<Self, Fault> {
        let (state, settings) = (settings::state_dir()?, Settings::load()?);
        // The directory is vetted before any diagnostic is written into it.
        let hosts = Hosts::open(&state, &settings)?;
        let sink = diagnostics::install(&state, true);
        let sink =
            sink.map_err(|error| Fault::new(Class::Failed, "bad_settings", error.to_string()))?;
        Ok(Self {
            out,
            settings,
            hosts,
            settled: Settled::default(),
            sink,
            interrupt: Mutex::default(),
        })
    }

    /// A bare name stands for the newest run that was started under it, and is resolved only once.
    ///
    /// Its host knows which that is. Only for a name that the host has forgotten is the ledger asked.
    pub(crate) async fn locate(&self, target: &Target) -> Result<Located, Fault> {
        let route = self.hosts.find(target.on.as_ref());
        let route = route.ok_or_else(|| Fault::unknown(target, Reason::NoRoute))?;
        let id = match target.incarnation {
            Some(incarnation) => WorkerId::new(target.name.clone(), incarnation),
            None => {
                let mut newest =
                    route.host.resolve(&target.name).await.map_err(|error| route.fault(error))?;
                if newest.is_none() {
                    newest = self.settled.newest(self, target).await;
                }
                newest.ok_or_else(|| Fault::unknown(target, Reason::NoRecord))?
            }
        };
        Ok(Located { route, id })
    }

    /// Asks about a worker. That it is unverifiable is an answer here, and no error.
    pub(crate) async fn report(
        &self,
        target: &Target,
        ask: impl AsyncFnOnce(&dyn Host, &WorkerId) -> Result<Worker, HostError>,
    ) -> Result<Report, Fault> {
        match self.locate(target).await {
            Ok(worker) => worker.report(ask).await,
            Err(fault) => Report::unverifiable(target.clone(), fault),
        }
    }
}

impl Located {
    pub(crate) fn full(&self) -> FullId<'_> {
        self.route.full(&self.id)
    }

    pub(crate) fn fault(&self, error: HostError) -> Fault {
        self.route.fault(error).about(self.full())
    }

    pub(crate) async fn ask<T>(
        &self,
        ask: impl AsyncFnOnce(&dyn Host, &WorkerId) -> Result<T, HostError>,
    ) -> Result<T, Fault> {
        ask(&*self.route.host, &self.id).await.map_err(|error| self.fault(error))
    }

    pub(crate) async fn report(
        &self,
        ask: impl AsyncFnOnce(&dyn Host, &WorkerId) -> Result<Worker, HostError>,
    ) -> Result<Report, Fault> {
        match self.ask(ask).await {
            Ok(worker) => Ok(Report::new(self.route.on.as_ref(), worker)),
            Err(fault) => Report::unverifiable(self.full().into(), fault),
        }
    }
}

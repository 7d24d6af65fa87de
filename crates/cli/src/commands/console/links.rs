//! The links behind the overview, which are apart from those that a session attaches through.
//!
//! They fail as soon as they are lost, for the overview must say so, and tries again by itself. They
//! never write to the terminal, and prompt on it only while the user is logging in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::SingleFlight;
use exeunt_exit_evidence::Name;
use exeunt_relay::{Attendant, Notice};

use crate::app::App;
use crate::desk::Desk;
use crate::fault::Fault;
use crate::hosts::Hosts;

pub(super) struct Links {
    pub hosts: Hosts,
    logins: BTreeMap<Name, SingleFlight>,
}

/// The desk, while a login is in flight, and otherwise nobody.
struct Porter {
    desk: Arc<Desk>,
    login: SingleFlight,
}

impl Links {
    pub(super) fn new(app: &App) -> Self {
        let mut logins = BTreeMap::<Name, SingleFlight>::new();
        let remotes = app.settings.hosts.iter().map(|(name, remote)| {
            let login = logins.entry(name.clone()).or_default().clone();
            let porter = Arc::new(Porter { desk: Arc::clone(&app.hosts.desk), login });
            let link = remote.builder(name).reconnect_for(Duration::ZERO).attendant(porter);
            (name.clone(), link.build())
        });
        Self { hosts: app.hosts.with_remotes(remotes.collect()), logins }
    }

    pub(super) async fn log_in(&self, host: &Name) -> Result<(), Fault> {
        let _flight_guard = self.logins.get(host).and_then(SingleFlight::try_launch);
        self.hosts.on(Some(host))?.connect().await
    }
}

#[async_trait]
impl Attendant for Porter {
    fn notice(&self, host: &str, notice: Notice) {
        if self.login.is_in_flight() {
            self.desk.notice(host, notice);
        }
    }

    async fn lend_terminal(&self) -> Option<Box<dyn Send>> {
        if self.login.is_in_flight() { self.desk.lend_terminal().await } else { None }
    }
}

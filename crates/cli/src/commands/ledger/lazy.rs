//! The ledger, for a program that runs for long and must not make one.

use std::sync::Arc;

use exeunt_recovery::{Coordinator, Database, LedgerError};
use tokio::sync::OnceCell;

use super::database;
use super::routes::Routes;
use crate::app::App;
use crate::fault::Fault;
use crate::hosts::Hosts;

pub(crate) struct LazyLedger {
    database: Database,
    hosts: Hosts,
    opened: OnceCell<Coordinator>,
}

impl LazyLedger {
    pub(crate) fn new(app: &App, hosts: Hosts) -> Result<Self, Fault> {
        Ok(Self { database: database(app)?, hosts, opened: OnceCell::new() })
    }

    /// `None` until the first dispatch has made it. After a failure, the next call tries again.
    pub(crate) async fn coordinator(&self) -> Result<Option<Coordinator>, LedgerError> {
        if !self.opened.initialized() && self.database.is_absent() {
            return Ok(None);
        }
        let open = async || {
            Ok(Coordinator::new(self.database.open().await?, Arc::new(Routes(self.hosts.clone()))))
        };
        self.opened.get_or_try_init(open).await.cloned().map(Some)
    }
}

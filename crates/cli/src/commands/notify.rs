//! `exeunt notify`, which only a host runs.

use clap::Args;
use exeunt_client::Result;

use crate::app::App;
use crate::status::Status;

/// Run the setting `notify` for the event that is in the environment
#[derive(Debug, Args)]
pub(crate) struct Notify {
    /// The program and its arguments
    #[arg(value_name = "CMD", last = true)]
    command: Vec<String>,
}

impl Notify {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        app.client.notify_of_alert(&self.command).await.map(|()| Status::DONE)
    }
}

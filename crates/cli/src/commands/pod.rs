//! `exeunt pod`, which a pool runs inside its pods, and the wait for a pod to start.

use std::env;
use std::io::{self, BufWriter};
use std::pin::pin;
use std::time::Duration;

use clap::{Args, Subcommand};
use exeunt_client::kubernetes::inside;
use exeunt_client::{Error, ErrorCode, Result};
use exeunt_exit_evidence::{Name, WorkerId};

use super::{duration, relay};
use crate::app::App;
use crate::session::Signals;
use crate::status::Status;

/// What a pool runs inside its pods
#[derive(Debug, Args)]
pub(crate) struct Pod {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    /// Put this program in its place, if it has arrived whole
    Install { program_len: u64, settings_len: usize },
    /// Be the container's first process
    Init {
        /// The worker whose exit is to be reported
        #[arg(long)]
        worker: Option<WorkerId>,
        /// The grace of the stop at SIGTERM
        #[arg(long, value_parser = duration)]
        grace: Duration,
    },
    /// Be the relay, for work in this directory
    Relay,
    /// Write the log of a worker that has ended
    Export { id: WorkerId },
}

impl Pod {
    pub(super) async fn run(self, app: &App) -> Result<Status> {
        let host = app.client.local_host()?;
        match self.verb {
            Verb::Install { program_len, settings_len } => {
                inside::install(program_len, settings_len)?
            }
            Verb::Init { worker, grace } => inside::init(host, worker.as_ref(), grace).await?,
            Verb::Relay => {
                let dir =
                    env::current_dir().map_err(Error::cannot("find the working directory"))?;
                return tokio::select! {
                    biased;
                    () = inside::shutdown_of_tasks() => Err(Error::new(ErrorCode::Link, "the pod is shutting down")),
                    served = relay::serve(app, app.client.relay_in(Some(dir))?) => served,
                };
            }
            Verb::Export { id } => host.export_log(&id, BufWriter::new(io::stdout())).await?,
        }
        Ok(Status::DONE)
    }
}

/// Makes a start. On a pool that may wait for minutes, so a signal gives it up and deletes its pod.
pub(super) async fn interruptibly<T>(
    app: &App,
    on: Option<&Name>,
    start: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(pool) = app.client.hosts().pool(on) else { return start.await };
    let (mut signals, mut start) = (Signals::listen()?, pin!(start));
    tokio::select! {
        started = &mut start => return started,
        _ = signals.leaving(app, None) => pool.give_up_starts(),
    }
    start.await
}

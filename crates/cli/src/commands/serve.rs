//! `api` and `mcp`: the command as a server on its standard streams.

use std::env;

use clap::Subcommand;
use exeunt_client::{Delegate, Error, Result};

use super::relay::streams;
use crate::app::App;
use crate::status::Status;

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum Verb {
    /// Serve every verb as JSON-RPC 2.0 on stdin and stdout, for programs and the SDKs
    #[command(after_help = "\
Example:
  echo '{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ls\"}' | exeunt api")]
    Api {
        /// Print the OpenRPC description of the methods instead
        #[arg(long)]
        describe: bool,
    },
    /// Serve tools for agents over the Model Context Protocol, on stdin and stdout
    #[command(after_help = "\
Examples:
  claude mcp add exeunt -- exeunt mcp
  codex mcp add exeunt -- exeunt mcp
  gemini mcp add exeunt exeunt mcp
  opencode mcp add exeunt -- exeunt mcp")]
    Mcp {
        /// Let the agent stop, type into and answer what it did not start from this directory
        #[arg(long)]
        all: bool,
    },
}

impl Verb {
    pub(crate) async fn run(self, App { client, out, .. }: &App) -> Result<Status> {
        let served = match self {
            Self::Api { describe: true } => {
                out.bytes(format!("{:#}\n", exeunt_server::api::description()).as_bytes())?;
                return Ok(Status::DONE);
            }
            Self::Api { describe: false } => {
                let (input, output) = streams()?;
                exeunt_server::api::serve(client, input, output).await
            }
            Self::Mcp { all } => {
                let dir =
                    env::current_dir().map_err(Error::cannot("find the current directory"))?;
                let (input, output) = streams()?;
                exeunt_server::mcp::serve(client, Delegate::new(&dir, all), input, output).await
            }
        };
        match served {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Error::cannot("talk to the caller")(error))
            }
            _ => Ok(Status::DONE),
        }
    }
}

//! `exeunt relay`

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};

use clap::Args;
use exeunt_client::relay::{Relay, ServeError};
use exeunt_client::{Error, ErrorCode, ErrorReport, Result};
use exeunt_detached::describe;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::app::App;
use crate::out::{Out, note};
use crate::status::Status;

/// Serve this machine's workers and tasks on stdin and stdout. This is what `--on` runs at the far end
///
/// It holds no state: its end, or its client's, changes nothing.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt host add ci -- docker exec -i ci exeunt relay")]
pub(crate) struct Serve {}

/// Tells the client, in place of the greeting, why this machine cannot be served.
pub(super) fn refuse(out: &Out, error: Error) -> Error {
    if !out.is_json && !io::stdout().is_terminal() {
        Out::new(true).json(&ErrorReport { error: &error }).unwrap_or_else(note);
    }
    error
}

impl Serve {
    pub(crate) async fn run(self, app: &App) -> Result<Status> {
        if io::stdin().is_terminal() || io::stdout().is_terminal() {
            let why = "a terminal would garble the protocol; reach the relay without one (no -t)";
            return Err(Error::usage(why));
        }
        serve(app, app.client.relay()?).await
    }
}

pub(super) async fn serve(app: &App, relay: Relay) -> Result<Status> {
    let (input, output) = streams()?;
    let served = relay.serve(input, output).await;
    app.client.finish_calls().await?;
    match served {
        Ok(()) => Ok(Status::DONE),
        Err(ServeError::Host(error)) => Err(refuse(&app.out, error.into())),
        Err(error) => Err(Error::new(ErrorCode::Link, describe(&error).to_string())),
    }
}

// The link is ours alone, so it can be made non-blocking. Only a plain file cannot be polled.

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Standard input and output, for a protocol.
pub(super) fn streams() -> Result<(Input, Output)> {
    // Making a terminal non-blocking would change it for the user's shell too.
    if io::stdin().is_terminal() || io::stdout().is_terminal() {
        return Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())));
    }
    input().and_then(|input| Ok((input, output()?))).map_err(Error::cannot("use a standard stream"))
}

fn input() -> io::Result<Input> {
    Ok(match Receiver::from_owned_fd_unchecked(non_blocking(io::stdin())?) {
        Ok(polled) => Box::new(polled),
        Err(_) => Box::new(tokio::io::stdin()),
    })
}

fn output() -> io::Result<Output> {
    Ok(match Sender::from_owned_fd_unchecked(non_blocking(io::stdout())?) {
        Ok(polled) => Box::new(polled),
        Err(_) => Box::new(tokio::io::stdout()),
    })
}

fn non_blocking(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}

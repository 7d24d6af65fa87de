//! `exeunt relay`

use std::env;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};

use clap::Args;
use exeunt_detached::describe;
use exeunt_relay::{Relay, ServeError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::app::App;
use crate::fault::{Class, Fault};
use crate::out::Out;
use crate::status::Status;

/// Serve this machine's workers on stdin and stdout. This is what `--on` runs at the far end
///
/// It holds no state: its end, or its client's, changes nothing.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt host add ci -- docker exec -i ci exeunt relay")]
pub(crate) struct Serve {}

impl Serve {
    /// Tells the client, in place of the greeting, why this machine cannot be served.
    pub(crate) fn refuse(out: &Out, fault: Fault) -> Fault {
        if !out.is_json() && !io::stdout().is_terminal() {
            out.fault_as_json(&fault);
        }
        fault
    }

    pub(crate) async fn run(self, app: &App) -> Result<Status, Fault> {
        if io::stdin().is_terminal() || io::stdout().is_terminal() {
            let why = "a terminal would garble the protocol; reach the relay without one (no -t)";
            return Err(Fault::usage(why));
        }
        let local = app.hosts.on(None)?;
        let agent = env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty());
        // Containers often name a home that they do not have.
        let home = env::home_dir().filter(|home| home.is_dir());
        let relay = home.into_iter().fold(Relay::new(local.host.clone()), Relay::home);
        let relay = agent.into_iter().fold(relay, Relay::ssh_agent);

        let streams = input().and_then(|input| Ok((input, output()?)));
        let (input, output) = streams.map_err(Fault::cannot("use a standard stream"))?;
        match relay.serve(input, output).await {
            Ok(()) => Ok(Status::DONE),
            Err(ServeError::Host(error)) => Err(Self::refuse(&app.out, local.fault(error))),
            Err(error) => Err(Fault::new(Class::Failed, "link", describe(&error).to_string())),
        }
    }
}

// The link is ours alone, so it can be made non-blocking. Only a plain file cannot be polled.

fn input() -> io::Result<Box<dyn AsyncRead + Send + Unpin>> {
    Ok(match Receiver::from_owned_fd_unchecked(non_blocking(io::stdin())?) {
        Ok(polled) => Box::new(polled),
        Err(_) => Box::new(tokio::io::stdin()),
    })
}

fn output() -> io::Result<Box<dyn AsyncWrite + Send + Unpin>> {
    Ok(match Sender::from_owned_fd_unchecked(non_blocking(io::stdout())?) {
        Ok(polled) => Box::new(polled),
        Err(_) => Box::new(tokio::io::stdout()),
    })
}

fn non_blocking(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}

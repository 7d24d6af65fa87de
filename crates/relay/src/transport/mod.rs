//! The transports that lead to a relay.

mod askpass;
mod diagnosis;
mod install;
mod process;
mod ssh;

use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use exeunt_host_api::{HostError, LinkFault};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use self::askpass::Askpass;
pub use self::install::{InstallError, Installed, Programs};
pub(crate) use self::process::TransportProcess;
pub use self::ssh::InvalidDestination;
use self::ssh::Ssh;
use crate::wire::greeting::RELAY;
use crate::wire::{Inbound, StreamError, Writer};
use crate::{Attendant, Notice};

/// How long a person gets to answer a transport's prompts.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// After this long, a transport's standard error is shown, since it may be waiting for the user.
const SHOW_STDERR_AFTER: Duration = Duration::from_secs(3);

/// A way to get a byte stream that ends in a relay. It is taken anew for each link.
///
/// A command is first run away from the terminal, where it can neither prompt nor take keys. Only if
/// that fails to authenticate is it run again, on a terminal that the [`Attendant`] lends. An ssh
/// that has nobody to ask for a password is ended, since it would send an empty one.
#[derive(Clone)]
pub struct Transport(Kind);

#[derive(Clone)]
enum Kind {
    Ssh(Ssh),
    Command(OsString, Vec<OsString>),
    Streams(Arc<dyn Fn() -> Connecting + Send + Sync>),
}

type Connecting = BoxFuture<'static, io::Result<(Inbound, Writer)>>;

/// One connection to be made.
pub(crate) struct Dial<'a> {
    pub host: &'a str,
    pub attendant: &'a dyn Attendant,
    pub timeout: Duration,
    /// The last link fell silent, so ssh's shared connection is not used.
    pub unshared: bool,
}

/// A stream whose greeting has arrived.
pub(crate) struct TransportStream {
    pub inbound: Inbound,
    pub writer: Writer,
    pub process: TransportProcess,
    pub greeting: Vec<u8>,
}

/// What ssh is to run, and how that begins its greeting.
struct RemoteScript<'a> {
    script: &'a str,
    mark: &'a str,
}

impl Transport {
    /// The user's own `ssh`, with all their settings, to a destination such as `me@box`.
    pub fn ssh(destination: &str) -> Result<Self, InvalidDestination> {
        Ssh::to(destination).map(|ssh| Self(Kind::Ssh(ssh)))
    }

    /// A command whose standard input and output lead to a relay, such as
    /// `docker exec -i box exeunt relay`.
    pub fn command(
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Self {
        let args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        Self(Kind::Command(program.as_ref().to_owned(), args.collect()))
    }

    /// Streams of your own: `connect` gives the half to read and the half to write.
    pub fn streams<F, R, W>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<(R, W)>> + Send + 'static,
        R: AsyncRead + Send + Unpin + 'static,
        W: AsyncWrite + Send + Unpin + 'static,
    {
        let erase = |(reader, writer): (R, W)| (Inbound::new(reader), Box::new(writer) as Writer);
        Self(Kind::Streams(Arc::new(move || connect().map(move |made| made.map(erase)).boxed())))
    }

    pub(crate) async fn to_relay(&self, dial: &Dial<'_>) -> Result<TransportStream, HostError> {
        self.connect(dial, &RemoteScript { script: &ssh::relay_script(), mark: RELAY }).await
    }

    async fn connect(
        &self,
        dial: &Dial<'_>,
        remote: &RemoteScript<'_>,
    ) -> Result<TransportStream, HostError> {
        let mut unprompted = self.attempt(dial, remote, false).await;
        if let (Kind::Ssh(ssh), Err(HostError::Unreachable { detail, .. })) = (&self.0, &unprompted)
            && ssh.drop_refused_options(detail)
        {
            unprompted = self.attempt(dial, remote, false).await;
        }
        if let Err(HostError::Unreachable { fault: LinkFault::Unauthenticated, .. }) = unprompted
            // The user's askpass replaces the terminal, and has already been tried.
            && !(self.runs_ssh() && askpass::replaces_terminal())
            && let Some(_terminal) = dial.attendant.lend_terminal().await
        {
            return self.attempt(dial, remote, true).await;
        }
        unprompted
    }

    /// Whether it runs ssh. A custom command counts if it has that word, as `gcloud compute ssh`
    /// does.
    fn runs_ssh(&self) -> bool {
        let has_word = |word: &OsString| {
            word.to_string_lossy().split(|c: char| !c.is_alphanumeric()).any(|part| part == "ssh")
        };
        match &self.0 {
            Kind::Ssh(_) => true,
            Kind::Command(program, args) => has_word(program) || args.iter().any(has_word),
            Kind::Streams(_) => false,
        }
    }

    async fn attempt(
        &self,
        dial: &Dial<'_>,
        remote: &RemoteScript<'_>,
        may_prompt: bool,
    ) -> Result<TransportStream, HostError> {
        let (limit, delay) = if may_prompt {
            (PROMPT_TIMEOUT, Duration::ZERO)
        } else {
            (dial.timeout, SHOW_STDERR_AFTER)
        };
        // It is dropped after the process, so no ssh is left to find the script gone.
        let askpass = (self.runs_ssh() && !may_prompt).then(Askpass::create).transpose();
        let askpass = askpass.map_err(|error| dial.failed(LinkFault::NoAnswer, error))?;
        let spawn = |mut command| {
            if let Some(askpass) = &askpass {
                askpass.apply(&mut command);
            }
            TransportProcess::spawn(command, may_prompt)
        };
        let opened = match &self.0 {
            Kind::Ssh(ssh) => spawn(ssh.command(remote.script, may_prompt, dial.unshared)),
            Kind::Command(program, args) => {
                let mut command = Command::new(program);
                command.args(args);
                spawn(command)
            }
            Kind::Streams(connect) => {
                let made = timeout(limit, connect()).await.unwrap_or_else(|late| Err(late.into()));
                made.map(|(inbound, writer)| (inbound, writer, TransportProcess::default()))
            }
        };
        let (mut inbound, writer, mut process) = opened.map_err(|error| {
            let is_refused = error.kind() == io::ErrorKind::ConnectionRefused;
            dial.failed(if is_refused { LinkFault::Refused } else { LinkFault::NoAnswer }, error)
        })?;

        let said = |line| dial.attendant.notice(dial.host, Notice::Said(line));
        let time_out = async {
            match &askpass {
                Some(askpass) => askpass.time_out(limit, PROMPT_TIMEOUT).await,
                None => sleep(limit).map(|()| limit).await,
            }
        };
        let greeted = tokio::select! {
            biased;
            greeted = inbound.line_after(remote.mark) => greeted,
            waited = time_out => Err(StreamError::Silent(waited)),
            never = process.forward_stderr(delay, said) => match never {},
        };
        match greeted {
            Ok(greeting) => Ok(TransportStream { inbound, writer, process, greeting }),
            Err(broken) => {
                let end = process.end(&broken).await;
                if let Some(refusal) = askpass.as_ref().and_then(Askpass::refusal) {
                    return Err(dial.failed(LinkFault::Unauthenticated, refusal));
                }
                if let Some(error) = diagnosis::of_relay(inbound.last_line()) {
                    return Err(error);
                }
                let (fault, detail) =
                    diagnosis::of_no_greeting(&broken, &end, &inbound.stray_output());
                Err(dial.failed(fault, detail))
            }
        }
    }
}

impl Dial<'_> {
    pub(crate) fn failed(&self, fault: LinkFault, detail: impl ToString) -> HostError {
        HostError::Unreachable { host: self.host.to_owned(), fault, detail: detail.to_string() }
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Ssh(ssh) => ssh.fmt(f),
            Kind::Command(program, _) => f.debug_tuple("Command").field(program).finish(),
            Kind::Streams(_) => f.write_str("Streams"),
        }
    }
}

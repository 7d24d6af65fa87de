//! The ways to a relay.

mod askpass;
mod carrier;
mod diagnosis;
mod install;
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
pub(crate) use self::carrier::Carrier;
pub use self::install::InstallError;
pub use self::ssh::InvalidDestination;
use self::ssh::Ssh;
use crate::wire::greeting::RELAY;
use crate::wire::{Broken, Inbound, Writer};
use crate::{Attendant, Notice};

/// How long a person gets to answer a transport's prompts.
const PROMPT_PATIENCE: Duration = Duration::from_secs(5 * 60);
/// A transport that takes longer than this may be waiting for something that it has asked for.
const SLOW: Duration = Duration::from_secs(3);

/// A way to get a byte stream that ends in a relay. It is taken anew for each link.
///
/// A command is first run away from the terminal, where it can neither prompt nor take keys. Only if
/// that fails to authenticate is it run again, on a terminal that the [`Attendant`] lends. An ssh
/// that has nobody to ask for a password is ended, since it would send an empty one.
#[derive(Clone)]
pub struct Transport(Way);

#[derive(Clone)]
enum Way {
    Ssh(Ssh),
    Command(OsString, Vec<OsString>),
    Streams(Arc<dyn Fn() -> Connecting + Send + Sync>),
}

type Connecting = BoxFuture<'static, io::Result<(Inbound, Writer)>>;

/// One connection to be made.
pub(crate) struct Dial<'a> {
    pub host: &'a str,
    pub attendant: &'a dyn Attendant,
    pub patience: Duration,
    /// The last link fell silent, so no connection that it shared is to be trusted.
    pub afresh: bool,
}

/// A stream on which the far end has spoken.
pub(crate) struct Line {
    pub inbound: Inbound,
    pub writer: Writer,
    pub carrier: Carrier,
    pub greeting: Vec<u8>,
}

/// What ssh is to run, and how that begins its greeting.
struct Errand<'a> {
    script: &'a str,
    mark: &'a str,
}

impl Transport {
    /// The user's own `ssh`, with all their settings, to a destination such as `me@box`.
    pub fn ssh(destination: &str) -> Result<Self, InvalidDestination> {
        Ssh::to(destination).map(|ssh| Self(Way::Ssh(ssh)))
    }

    /// A command whose standard input and output lead to a relay, such as
    /// `docker exec -i box exeunt relay`.
    pub fn command(
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Self {
        let args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        Self(Way::Command(program.as_ref().to_owned(), args.collect()))
    }

    /// Streams of your own: `connect` gives the half to read and the half to write.
    pub fn streams<F, R, W>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<(R, W)>> + Send + 'static,
        R: AsyncRead + Send + Unpin + 'static,
        W: AsyncWrite + Send + Unpin + 'static,
    {
        let erase = |(reader, writer): (R, W)| (Inbound::new(reader), Box::new(writer) as Writer);
        Self(Way::Streams(Arc::new(move || connect().map(move |made| made.map(erase)).boxed())))
    }

    pub(crate) async fn to_relay(&self, dial: &Dial<'_>) -> Result<Line, HostError> {
        self.connect(dial, &Errand { script: &ssh::relay_script(), mark: RELAY }).await
    }

    async fn connect(&self, dial: &Dial<'_>, errand: &Errand<'_>) -> Result<Line, HostError> {
        let mut unprompted = self.attempt(dial, errand, false).await;
        if let (Way::Ssh(ssh), Err(HostError::Unreachable { detail, .. })) = (&self.0, &unprompted)
            && ssh.drop_refused_options(detail)
        {
            unprompted = self.attempt(dial, errand, false).await;
        }
        if let Err(HostError::Unreachable { fault: LinkFault::Unauthenticated, .. }) = unprompted
            // The user has said that their askpass does the asking, and it has had its turn.
            && !(self.runs_ssh() && askpass::replaces_terminal())
            && let Some(_loan) = dial.attendant.lend_terminal().await
        {
            return self.attempt(dial, errand, true).await;
        }
        unprompted
    }

    /// A command of the user's counts if it has the word, as `gcloud compute ssh` does.
    fn runs_ssh(&self) -> bool {
        let has_word = |word: &OsString| {
            word.to_string_lossy().split(|c: char| !c.is_alphanumeric()).any(|part| part == "ssh")
        };
        match &self.0 {
            Way::Ssh(_) => true,
            Way::Command(program, args) => has_word(program) || args.iter().any(has_word),
            Way::Streams(_) => false,
        }
    }

    async fn attempt(
        &self,
        dial: &Dial<'_>,
        errand: &Errand<'_>,
        may_prompt: bool,
    ) -> Result<Line, HostError> {
        let (patience, hush) =
            if may_prompt { (PROMPT_PATIENCE, Duration::ZERO) } else { (dial.patience, SLOW) };
        // It is dropped after the carrier, so no ssh is left to find the script gone.
        let askpass = (self.runs_ssh() && !may_prompt).then(Askpass::create).transpose();
        let askpass = askpass.map_err(|error| dial.failed(LinkFault::NoAnswer, error))?;
        let spawn = |mut command| {
            askpass.iter().for_each(|askpass| askpass.apply(&mut command));
            Carrier::spawn(command, may_prompt)
        };
        let opened = match &self.0 {
            Way::Ssh(ssh) => spawn(ssh.command(errand.script, may_prompt, dial.afresh)),
            Way::Command(program, args) => {
                let mut command = Command::new(program);
                command.args(args);
                spawn(command)
            }
            Way::Streams(connect) => {
                let made =
                    timeout(patience, connect()).await.unwrap_or_else(|late| Err(late.into()));
                made.map(|(inbound, writer)| (inbound, writer, Carrier::default()))
            }
        };
        let (mut inbound, writer, mut carrier) = opened.map_err(|error| {
            let is_refused = error.kind() == io::ErrorKind::ConnectionRefused;
            dial.failed(if is_refused { LinkFault::Refused } else { LinkFault::NoAnswer }, error)
        })?;

        let said = |line| dial.attendant.notice(dial.host, Notice::Said(line));
        let time_out = async {
            match &askpass {
                Some(askpass) => askpass.time_out(patience, PROMPT_PATIENCE).await,
                None => sleep(patience).map(|()| patience).await,
            }
        };
        let greeted = tokio::select! {
            biased;
            greeted = inbound.line_after(errand.mark) => greeted,
            waited = time_out => Err(Broken::Silent(waited)),
            never = carrier.pass_on_words(hush, said) => match never {},
        };
        match greeted {
            Ok(greeting) => Ok(Line { inbound, writer, carrier, greeting }),
            Err(broken) => {
                let end = carrier.end(&broken).await;
                if let Some(refusal) = askpass.as_ref().and_then(Askpass::refusal) {
                    return Err(dial.failed(LinkFault::Unauthenticated, refusal));
                }
                if let Some(error) = diagnosis::of_relay(inbound.last_line()) {
                    return Err(error);
                }
                let (fault, detail) = diagnosis::of_no_greeting(&broken, &end, &inbound.noise());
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
            Way::Ssh(ssh) => ssh.fmt(f),
            Way::Command(program, _) => f.debug_tuple("Command").field(program).finish(),
            Way::Streams(_) => f.write_str("Streams"),
        }
    }
}

//! How a remote host keeps a person informed, and borrows their terminal.

use std::fmt;

use async_trait::async_trait;
use exeunt_host_api::HostError;

/// The user interface for notices and prompts while a link is made or restored. By default there is
/// none.
#[async_trait]
pub trait Attendant: Send + Sync {
    /// Receives a notice about the link to `host`. This must not block.
    fn notice(&self, host: &str, notice: Notice);

    /// Lends the controlling terminal to a transport that needs to prompt, until the loan is dropped.
    ///
    /// Stop reading it, and take it out of raw mode. `None` refuses, and the connection then fails
    /// as unauthenticated.
    async fn lend_terminal(&self) -> Option<Box<dyn Send>> {
        None
    }

    /// Whether a notice or a prompt has overwritten a viewer's screen since the last call.
    ///
    /// A viewer that is reconnecting is then repainted, instead of being given what it missed.
    fn take_repaint_wish(&self) -> bool {
        false
    }
}

pub(crate) struct Unattended;

impl Attendant for Unattended {
    fn notice(&self, _host: &str, _notice: Notice) {}
}

/// A change in a link's state. None of these is evidence about a worker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// The link is down, and is being made again.
    Lost(HostError),
    /// It is up again.
    Restored,
    /// A transport that is prompting, or slow to connect, wrote this line to its standard error.
    Said(String),
    /// This many typed bytes may or may not have reached the worker. They are not sent again.
    InputUnknown(u64),
    /// This many bytes were typed while the link was down, and were not sent.
    InputDropped(u64),
    /// The worker's piped input was closed with the link, before its end.
    InputCut,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = |count: u64| format!("{count} byte{}", if count == 1 { "" } else { "s" });
        match self {
            Self::Lost(HostError::Unreachable { detail, .. }) => {
                write!(f, "unreachable ({detail}); reconnecting")
            }
            Self::Lost(cause) => write!(f, "unreachable ({cause}); reconnecting"),
            Self::Restored => f.write_str("reconnected"),
            Self::Said(line) => f.write_str(line),
            Self::InputUnknown(count) => {
                write!(f, "the last {} of input may not have arrived; not resent", bytes(*count))
            }
            Self::InputDropped(count) => {
                write!(f, "dropped {} typed while the link was down", bytes(*count))
            }
            Self::InputCut => f.write_str("the worker's input was cut off with the link"),
        }
    }
}

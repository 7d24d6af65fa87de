//! What can go wrong with an agent, and whose fault that is.

use std::time::Duration;

use agent_client_protocol::Error;
use exeunt_attach::Fault;
use exeunt_host::HostError;

use crate::complaint::Complaint;

#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    /// It could not be started, or its keeper cannot be reached.
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("the agent needs a login{}", offered(.0))]
    Login(Vec<String>),
    /// It ended, hangs, or does not speak the protocol.
    #[error(transparent)]
    Broken(#[from] Complaint),
    #[error("the agent failed {method}: {}", in_one_line(error))]
    Refused { method: String, error: Box<Error> },
    #[error("the agent does not offer {0}")]
    Lacks(&'static str),
    #[error("the agent cannot resume the conversation")]
    CannotResume(#[source] Box<Self>),
    #[error("the agent cannot honour an option: {0}")]
    Option(String),
    #[error("the agent declined to go on with this prompt")]
    Declined,
    #[error("the agent reported no usage in its turn, so the token budget cannot be kept")]
    Unmeasured,
    #[error(transparent)]
    Task(#[from] exeunt_attach::Error),
}

impl Trouble {
    /// What another process, or this one after a login, may well have leaves the task resumable.
    pub(super) fn into_fault(self) -> Fault {
        match self {
            Self::Host(error) => crate::workers::start_fault(error),
            Self::Login(_) | Self::Task(_) => Fault::lack(self),
            Self::Broken(_)
            | Self::Refused { .. }
            | Self::Lacks(_)
            | Self::CannotResume(_)
            | Self::Option(_)
            | Self::Declined
            | Self::Unmeasured => Fault::failed(self),
        }
    }
}

pub(super) fn seconds(span: Duration) -> String {
    format!("{} s", span.as_secs_f32())
}

fn offered(logins: &[String]) -> String {
    if logins.is_empty() { String::new() } else { format!(" ({})", logins.join("; or: ")) }
}

/// The crate's own text has the data pretty-printed.
pub(super) fn in_one_line(error: &Error) -> String {
    let data = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
    format!("{}{data}", error.message)
}

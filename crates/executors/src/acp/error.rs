//! What can go wrong with an agent, and what is to be done about it.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use exeunt_attach::{BoxError, Fault};
use exeunt_host_api::HostError;
use regex::RegexSet;
use serde::Deserialize;
use serde_json::Value;

use super::mcp::McpError;
use crate::failure::WorkerFailure;

/// The protocol's code for "authentication required".
const AUTH_REQUIRED: i64 = -32000;

#[derive(Debug, thiserror::Error)]
pub(super) enum AgentError {
    /// It could not be started, or its keeper cannot be reached.
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    NotInstalled(Box<NotInstalled>),
    /// It holds the agent's own words and advice.
    #[error("{}{}", super::AcpExecutor::NEEDS_LOGIN, .0)]
    Login(String),
    /// It ended, hangs, or does not speak the protocol.
    #[error(transparent)]
    Broken(#[from] WorkerFailure),
    #[error("the agent failed {method}: {error}")]
    Refused { method: &'static str, error: Box<RpcError> },
    /// It answered the prompt as usual, and said in another way that the turn failed.
    #[error("the agent failed its turn: {0}")]
    Flagged(Box<RpcError>),
    #[error("the agent does not offer {0}")]
    Lacks(&'static str),
    #[error("the agent cannot resume the conversation")]
    CannotResume(#[source] Box<Self>),
    #[error("the agent did not save its copy of the session")]
    ForkLost(#[source] Box<Self>),
    #[error("the agent cannot honour an option: {0}")]
    Option(String),
    #[error("the agent declined to go on with this prompt")]
    Declined,
    #[error(
        "the agent ended its turn with no reply and no tool call, as it does when its model's answer is blocked or malformed"
    )]
    EmptyTurn,
    #[error("the agent reported no usage in its turn, so the token budget cannot be kept")]
    Unmeasured,
    #[error("the agent still fails after {} of retries", humantime::format_duration(*.0))]
    GaveUp(Duration, #[source] Box<Self>),
    #[error(transparent)]
    Mcp(#[from] McpError),
    #[error(transparent)]
    Task(#[from] exeunt_attach::Error),
    /// This process cannot start it, as when an earlier agent cannot be ended.
    #[error(transparent)]
    Lack(#[from] BoxError),
}

/// A known agent's program is not there.
#[derive(Debug, thiserror::Error)]
#[error("{error}; to install it: {install}")]
#[non_exhaustive]
pub struct NotInstalled {
    /// Why it could not be started.
    pub error: HostError,
    /// The shell command that installs it.
    pub install: String,
}

/// What an error needs before its turn can succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Remedy {
    /// Time, as for a rate limit, an overload or a network error.
    Wait,
    /// A login.
    LogIn,
    /// Something else that the user can put right, such as a missing program or an empty account.
    User,
    /// There is none, so the task fails.
    None,
}

impl AgentError {
    pub(super) fn remedy(&self) -> Remedy {
        match self {
            Self::Refused { error, .. } | Self::Flagged(error) => error.remedy(),
            Self::Login(_) => Remedy::LogIn,
            Self::Host(_)
            | Self::NotInstalled(_)
            | Self::GaveUp(..)
            | Self::Mcp(_)
            | Self::Task(_)
            | Self::Lack(_) => Remedy::User,
            Self::Broken(_)
            | Self::Lacks(_)
            | Self::CannotResume(_)
            | Self::ForkLost(_)
            | Self::Option(_)
            | Self::Declined
            | Self::EmptyTurn
            | Self::Unmeasured => Remedy::None,
        }
    }

    /// What the agent itself said, if this is its own error.
    pub(super) fn words(&self) -> Option<&RpcError> {
        match self {
            Self::Refused { error, .. } | Self::Flagged(error) => Some(error),
            _ => None,
        }
    }
}

/// An error that has a remedy leaves the task resumable.
impl From<AgentError> for Fault {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Host(error) => crate::workers::start_fault(error),
            AgentError::Lack(error) => Self::Lack(error),
            error if error.remedy() == Remedy::None => Self::failed(error),
            error => Self::lack(error),
        }
    }
}

/// A JSON-RPC error. Some agents put an HTTP status, or a word, in its code.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct RpcError {
    code: Value,
    pub message: String,
    data: Value,
}

/// Words that say what an error needs, in the order in which they decide.
const WORDS: [(Remedy, &str); 4] = [
    (
        Remedy::LogIn,
        r"authentication_(error|failed)|invalid.(x.)?api.key|incorrect api key|api key not valid|unauthorized",
    ),
    (
        Remedy::User,
        r"billing_error|account_on_hold|insufficient_quota|credit balance|payment required",
    ),
    (
        Remedy::None,
        r#"invalid_request|model_not_found|context.?(length|window|overflow)|too long|bad request"#,
    ),
    (
        Remedy::Wait,
        concat!(
            r"rate.?limit|too many requests|usage.?limit|resource.?exhausted|quota|\b429\b",
            r"|overload|high demand|at capacity|server.?error|unavailable|bad gateway|try again",
            r"|server had an error|error occurred while processing|internal error (has occurred|encountered)",
            // A status, and not a count such as "500 tokens".
            r"|\b(408|50[0234]|529)($|[^ \w,]| (?-i:[^a-z]))",
            r"|\be(connreset|connrefused|connaborted|timedout|notfound|ai_again|netunreach|hostunreach)\b",
            r"|connection (error|refused|reset|closed|failed)|(cannot|unable to) connect|network error",
            r"|fetch failed|socket hang up|stream disconnected|error sending request|timed out",
        ),
    ),
];

impl RpcError {
    /// An error of which there is only the text.
    pub(super) fn text(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    fn remedy(&self) -> Remedy {
        static SET: LazyLock<Result<RegexSet, regex::Error>> =
            LazyLock::new(|| RegexSet::new(WORDS.map(|(_, words)| format!("(?i){words}"))));
        let text = format!("{} {self}", self.code.as_str().unwrap_or_default());
        let first = SET.iter().flat_map(|set| set.matches(&text)).next();
        let by_words = first.map(|index| WORDS[index].0);
        let in_data =
            ["status", "statusCode", "httpStatus"].iter().find_map(|it| self.data[it].as_i64());
        match (self.code.as_i64().filter(|code| *code > 0).or(in_data), by_words) {
            (_, Some(remedy @ (Remedy::LogIn | Remedy::User))) => remedy,
            (Some(401), _) => Remedy::LogIn,
            (Some(402), _) => Remedy::User,
            (Some(408 | 429 | 500 | 502..=504 | 529), _) => Remedy::Wait,
            (Some(400..=599), _) => Remedy::None,
            // JSON-RPC leaves this code to each server, so some use it for a rate limit too.
            (_, Some(Remedy::Wait)) => Remedy::Wait,
            _ if self.code == AUTH_REQUIRED => Remedy::LogIn,
            _ => Remedy::None,
        }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message.trim())?;
        if self.data.is_null() { Ok(()) } else { write!(f, " {}", self.data) }
    }
}

pub(super) fn seconds(span: Duration) -> String {
    format!("{} s", span.as_secs_f32())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(remedy: Remedy, errors: Value) {
        for error in errors.as_array().unwrap() {
            let parsed = error
                .as_str()
                .map_or_else(|| RpcError::deserialize(error).unwrap(), RpcError::text);
            assert_eq!(parsed.remedy(), remedy, "{error}");
        }
    }

    #[test]
    fn rate_limits_overloads_and_network_errors_pass_with_time() {
        check(
            Remedy::Wait,
            json!([
                {"code": 429, "message": "x"},
                {"code": 503, "message": "x"},
                {"code": "rate_limited", "message": "x"},
                {"code": -32603, "message": "x", "data": {"errorKind": "rate_limit"}},
                {"code": -32603, "message": "x", "data": {"errorKind": "overloaded"}},
                {"code": -32603, "message": "x", "data": {"errorKind": "server_error"}},
                {"code": -32603, "message": "x", "data": {"codexErrorInfo": "usageLimitExceeded"}},
                {"code": -32603, "message": "x", "data": {"statusCode": 502}},
                {"code": -32000, "message": "Rate limit reached"},
                "last status: 429 Too Many Requests",
                "unexpected status 503 Service",
                "HTTP 500",
                "Internal error: The server had an error while processing your request.",
                "An internal error has occurred.",
                "experiencing high demand",
                "stream disconnected before completion",
                "connect ECONNREFUSED 127.0.0.1:1",
                "Connection error.",
            ]),
        );
    }

    #[test]
    fn a_login_or_an_empty_account_needs_the_user() {
        check(
            Remedy::LogIn,
            json!([
                {"code": -32000, "message": "Authentication required"},
                {"code": 401, "message": "x"},
                {"code": 400, "message": "API key not valid"},
                "Incorrect API key provided",
            ]),
        );
        check(
            Remedy::User,
            json!([
                {"code": 429, "message": "insufficient_quota"},
                {"code": -32603, "message": "x", "data": {"errorKind": "billing_error"}},
            ]),
        );
    }

    #[test]
    fn a_bad_request_has_no_remedy_whatever_numbers_it_holds() {
        check(
            Remedy::None,
            json!([
                {"code": 400, "message": "quota is not a valid field"},
                {"code": -32603, "message": "Internal error"},
                {"code": -32603, "message": "429 items", "data": {"errorKind": "invalid_request"}},
                "at most 500 tools are allowed",
                "the prompt is too long, so try again with less",
            ]),
        );
    }
}

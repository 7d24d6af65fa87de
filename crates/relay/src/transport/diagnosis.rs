//! Diagnosing why no greeting came. `ssh` exits with 255 for nearly everything, so its messages
//! decide.

use exeunt_host_api::{HostError, LinkFault};
use serde::Deserialize;

use super::process::{End, one_line};
use crate::wire::StreamError;

/// Messages of ssh, sudo and the container runtimes. The first that is found decides.
const KNOWN_ERRORS: &[(&str, LinkFault)] = &[
    ("Permission denied (", LinkFault::Unauthenticated),
    ("Host key verification failed", LinkFault::Unauthenticated),
    ("Too many authentication failures", LinkFault::Unauthenticated),
    ("a terminal is required", LinkFault::Unauthenticated),
    ("a password is required", LinkFault::Unauthenticated),
    ("Connection refused", LinkFault::Refused),
    ("executable file not found", LinkFault::NotInstalled),
];

/// The error of a relay that cannot serve, which is the last line that it printed.
pub(super) fn of_relay(last_line: &[u8]) -> Option<HostError> {
    #[derive(Deserialize)]
    struct ErrorReport {
        error: Cause,
    }
    #[derive(Deserialize)]
    struct Cause {
        code: String,
        message: String,
    }

    let start = memchr::memmem::find(last_line, br#"{"error":"#)?;
    let ErrorReport { error: Cause { code, message } } =
        serde_json::from_slice(&last_line[start..]).ok()?;
    Some(match code.as_str() {
        "storage" => HostError::Storage(message),
        "bad_settings" => HostError::Invalid(message),
        _ => HostError::Internal(message),
    })
}

/// `stray_output` is what came on the standard output.
pub(super) fn of_no_greeting(
    broken: &StreamError,
    end: &End,
    stray_output: &str,
) -> (LinkFault, String) {
    // ssh lists its methods in those brackets. A Rust program puts a file's errno there.
    let said = [&end.stderr_tail, stray_output].concat().replace("Permission denied (os error", "");
    let known = KNOWN_ERRORS.iter().find(|(message, _)| said.contains(message));
    let fault = match (broken, end.status.and_then(|status| status.code()), known) {
        (StreamError::Garbled(_), ..) => LinkFault::Incompatible,
        (_, Some(127), _) => LinkFault::NotInstalled,
        (_, _, Some(&(_, fault))) => fault,
        // Something ran and was no relay, did not know the verb, or was built for another machine.
        (_, Some(0 | 2 | 126), None) => LinkFault::Incompatible,
        (..) => LinkFault::NoAnswer,
    };
    match (end.explain(broken), one_line(stray_output)) {
        (detail, stray_output) if stray_output.is_empty() => (fault, detail),
        (detail, stray_output) => (fault, format!("{detail}; it printed {stray_output:?}")),
    }
}

//! Telling why no greeting came. `ssh` exits with 255 for nearly everything, so its words decide.

use exeunt_host_api::{HostError, LinkFault};
use serde::Deserialize;

use super::carrier::{End, one_line};
use crate::wire::Broken;

/// What ssh, sudo and the container runtimes say. The first that is found counts.
const TELLS: &[(&str, LinkFault)] = &[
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
    struct Line {
        error: Cause,
    }
    #[derive(Deserialize)]
    struct Cause {
        code: String,
        message: String,
    }

    let start = memchr::memmem::find(last_line, br#"{"error":"#)?;
    let Line { error: Cause { code, message } } =
        serde_json::from_slice(&last_line[start..]).ok()?;
    Some(match code.as_str() {
        "storage" => HostError::Storage(message),
        "bad_settings" => HostError::Invalid(message),
        _ => HostError::Internal(message),
    })
}

/// `noise` is what came on the standard output.
pub(super) fn of_no_greeting(broken: &Broken, end: &End, noise: &str) -> (LinkFault, String) {
    // ssh lists its methods in those brackets. A Rust program puts a file's errno there.
    let said = [&end.words, noise].concat().replace("Permission denied (os error", "");
    let told = TELLS.iter().find(|(tell, _)| said.contains(tell));
    let fault = match (broken, end.status.and_then(|status| status.code()), told) {
        (Broken::Garbled(_), ..) => LinkFault::Incompatible,
        (_, Some(127), _) => LinkFault::NotInstalled,
        (_, _, Some(&(_, fault))) => fault,
        // Something ran and was no relay, did not know the verb, or was built for another machine.
        (_, Some(0 | 2 | 126), None) => LinkFault::Incompatible,
        (..) => LinkFault::NoAnswer,
    };
    match (end.explain(broken), one_line(noise)) {
        (detail, noise) if noise.is_empty() => (fault, detail),
        (detail, noise) => (fault, format!("{detail}; it printed {noise:?}")),
    }
}

//! Telling why no greeting came. `ssh` exits with 255 for nearly everything, so its words decide.

use exeunt_host::LinkFault;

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

/// `noise` is what came on the standard output.
pub(super) fn of_no_greeting(broken: &Broken, end: &End, noise: &str) -> (LinkFault, String) {
    let told = TELLS.iter().find(|(tell, _)| end.words.contains(tell) || noise.contains(tell));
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

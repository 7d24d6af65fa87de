//! Wording that the fronts share.

use exeunt_attach::StepState;

/// A command, quoted as a shell would need it.
pub fn quoted(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
}

/// `1 turn`, `2 turns`.
pub fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The box in front of a step of an agent's plan.
pub fn checkbox(state: StepState) -> &'static str {
    match state {
        StepState::Pending => "[ ]",
        StepState::InProgress => "[>]",
        StepState::Completed => "[x]",
    }
}

//! Wording that the fronts share.

use std::path::Path;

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

/// A path of this machine, with `~` for the home directory.
pub fn from_home(path: &Path, home: Option<&Path>) -> String {
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) if rest.as_os_str().is_empty() => "~".to_owned(),
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}

/// What to call the project of a directory: the repository if it is in one of our worktrees, and
/// otherwise its own name.
pub fn project_of(dir: &Path) -> String {
    let parts = Vec::from_iter(dir.iter().map(|part| part.to_string_lossy()));
    let repository = parts.windows(3).find_map(|parts| {
        let (name, digest) = parts[1].rsplit_once('-').filter(|_| parts[0] == "worktrees")?;
        (digest.len() == 8 && digest.bytes().all(|it| it.is_ascii_hexdigit())).then_some(name)
    });
    repository.or(parts.last().map(|last| &**last)).unwrap_or_default().to_owned()
}

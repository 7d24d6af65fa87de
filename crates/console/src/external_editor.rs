//! The draft, in the user's own editor.

use std::env;
use std::ffi::OsString;
use std::io::Write;

use exeunt_detached::{BoxError, Cancel, ignore};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

pub(super) async fn edit(draft: String, cancel: Cancel) -> Result<String, BoxError> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let editor = set("VISUAL").or_else(|| set("EDITOR")).unwrap_or_else(|| "vi".into());
    let mut file = tempfile::Builder::new().prefix("exeunt-draft-").suffix(".md").tempfile()?;
    writeln!(file, "{draft}")?;

    // As for git, the variable is shell text. The file's name is not.
    let script = OsString::from_iter(["exec ".into(), editor.clone(), r#" "$1""#.into()]);
    let mut command = Command::new("sh");
    let mut child =
        command.arg("-c").arg(script).arg("sh").arg(file.path()).kill_on_drop(true).spawn()?;
    let status = tokio::select! {
        status = child.wait() => Some(status?),
        () = cancel.cancelled() => None,
    };
    match status {
        Some(status) if status.success() => {}
        Some(status) => return Err(format!("the editor {editor:?} ended with {status}").into()),
        // The console is leaving. What the user has saved so far is the draft.
        None => {
            // It has not been reaped, so the pid is still its own.
            if let Some(pid) = child.id().and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
                ignore(kill_process(pid, Signal::TERM), "it is killed if it outlasts the exit");
            }
            child.wait().await?;
        }
    }
    let edited =
        String::from_utf8_lossy(&tokio::fs::read(file.path()).await?).replace("\r\n", "\n");
    Ok(edited.strip_suffix('\n').unwrap_or(&edited).to_owned())
}

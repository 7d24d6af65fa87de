//! Handing the draft, and the terminal, to another program.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use exeunt_detached::{BoxError, Cancel, Runner, SingleFlight, ignore};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::flows::Shell;

type Edit = dyn Fn(String, Cancel) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync;

/// The hook behind Ctrl-G. It runs one editor at a time, as owned work.
///
/// There is no way to make one without a runner, so no launch can go unaccounted for:
///
/// ```
/// # use exeunt_console::{Editor, detached::Owner};
/// let owner = Owner::new("console");
/// let shout = Editor::new(owner.runner(), async |draft: String, _| Ok(draft.to_uppercase()));
/// ```
/// ```compile_fail,E0061
/// # use exeunt_console::Editor;
/// let shout = Editor::new(async |draft: String, _| Ok(draft.to_uppercase()));
/// ```
#[derive(derive_more::Debug)]
pub struct Editor {
    runner: Runner,
    #[debug(skip)]
    edit: Arc<Edit>,
    latch: SingleFlight,
}

impl Editor {
    /// `edit` has the use of the terminal, and gives the new draft. Take `runner` from the console's
    /// own owner: its exit then asks `edit` to stop, and keeps whatever that gives.
    pub fn new<F>(
        runner: Runner,
        edit: impl Fn(String, Cancel) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        let edit = Arc::new(move |draft, cancel| edit(draft, cancel).boxed());
        Self { runner, edit, latch: SingleFlight::new() }
    }

    /// The latch and the terminal live in the work, so every way out of it releases both.
    pub(crate) fn launch(&self, shell: &Shell) {
        let Some(flight) = self.latch.try_launch() else { return };
        let (edit, shell_for_work) = (Arc::clone(&self.edit), shell.clone());
        let editing = async move |cancel| {
            let tty_guard = shell_for_work.tty.lend().await?;
            let before = shell_for_work.read(|state| state.draft.text().to_owned());
            let after = edit(before.clone(), cancel).await?;
            drop((tty_guard, flight));
            Ok((before, after))
        };
        let handlers = shell.handlers("edit the draft", |state, edited| state.edited(edited));
        self.runner.run_owned::<_, _, BoxError>("edit the draft", editing, handlers);
    }
}

/// Opens the draft in `$VISUAL`, `$EDITOR` or `vi`.
pub(crate) async fn in_users_editor(draft: String, cancel: Cancel) -> Result<String, BoxError> {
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

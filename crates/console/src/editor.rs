//! Handing the draft, and the terminal, to another program.

use std::fmt;
use std::sync::Arc;

use exeunt_detached::{BoxError, Cancel, Failure, Runner, SingleFlight};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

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
pub struct Editor {
    runner: Runner,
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
            let tty_guard = shell_for_work.tty.lend().await.map_err(Failure::new)?;
            let before = shell_for_work.read(|state| state.draft.text().to_owned());
            let after = edit(before.clone(), cancel).await.map_err(Failure::new)?;
            drop((tty_guard, flight));
            Ok((before, after))
        };
        let handlers = shell.handlers("edit the draft", |state, edited| state.edited(edited));
        self.runner.run_owned::<_, _, Failure>("edit the draft", editing, handlers);
    }
}

impl fmt::Debug for Editor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Editor").field("latch", &self.latch).finish_non_exhaustive()
    }
}

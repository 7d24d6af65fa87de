//! Where each of our processes writes what it does.

use std::path::Path;

use exeunt_error_boundary::{Sink, SinkError, SinkHandle};

pub(crate) fn install(state: &Path, stderr: bool) -> Result<SinkHandle, SinkError> {
    exeunt_detached::install_panic_hook();
    Sink::new("exeunt").directory(state.join("logs")).stderr(stderr).install()
}

pub(crate) fn install_in_keeper(state: &Path) {
    exeunt_detached::report(install(state, false), "set up diagnostics");
}

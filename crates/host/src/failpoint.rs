//! The keeper's side of [`exeunt_sys::failpoint`].

use exeunt_pty_supervisor::Control;

/// A keeper's points panic, kill or suspend. None has an error to return.
pub(crate) fn reach(point: &str) {
    exeunt_detached::report(exeunt_sys::failpoint::reach(point), "pass a failpoint");
}

/// `EXEUNT_FAILPOINT=kill=N` lets N kills through, and has the next refused with `EPERM`.
#[cfg_attr(not(feature = "failpoints"), expect(unused_variables))]
pub(crate) fn arm(control: &Control) {
    #[cfg(feature = "failpoints")]
    if let Some(Ok(after)) = exeunt_sys::failpoint::action("kill").map(|after| after.parse()) {
        control.fail_kill(after, exeunt_pty_supervisor::Errno::PERM);
    }
}

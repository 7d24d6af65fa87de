//! Named points at which a test can make a keeper fail. Without the feature they are empty.
//!
//! `EXEUNT_FAILPOINT=POINT=ACTION` arms one. The actions are `panic` (once),
//! `panic-always`, `kill` and `suspend`.

#[cfg(not(feature = "failpoints"))]
pub(crate) fn reach(_point: &str) {}

#[cfg(feature = "failpoints")]
#[expect(clippy::panic, reason = "the panic is the fault that was asked for")]
pub(crate) fn reach(point: &str) {
    use rustix::process::{Signal, getpid, kill_process};
    static PANIC: std::sync::Once = std::sync::Once::new();

    let raise =
        |signal| exeunt_detached::ignore(kill_process(getpid(), signal), "we may signal ourselves");
    match action_at(point).as_deref() {
        Some("panic") if !PANIC.is_completed() => {
            PANIC.call_once(|| {});
            panic!("failpoint {point}");
        }
        Some("panic-always") => panic!("failpoint {point}"),
        Some("kill") => raise(Signal::KILL),
        Some("suspend") => raise(Signal::STOP),
        Some(_) | None => {}
    }
}

/// `EXEUNT_FAILPOINT=kill=N` lets N kills through, and has the next refused with `EPERM`.
#[cfg(feature = "failpoints")]
pub(crate) fn arm(control: &exeunt_pty_supervisor::Control) {
    if let Some(Ok(after)) = action_at("kill").map(|after| after.parse()) {
        control.fail_kill(after, exeunt_pty_supervisor::Errno::PERM);
    }
}

#[cfg(not(feature = "failpoints"))]
pub(crate) fn arm(_control: &exeunt_pty_supervisor::Control) {}

#[cfg(feature = "failpoints")]
fn action_at(point: &str) -> Option<String> {
    let armed = std::env::var("EXEUNT_FAILPOINT").ok()?;
    Some(armed.strip_prefix(point)?.strip_prefix('=')?.to_owned())
}

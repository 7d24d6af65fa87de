//! Named points at which a test can make a process fail. They do nothing without the feature
//! `failpoints`.
//!
//! `EXEUNT_FAILPOINT=POINT=ACTION[@N]` acts once, the Nth time that the point is reached (default 1).
//! The actions are `fail`, `panic`, `kill` and `suspend`; `panic-always` acts every time, and `kill-group` kills the
//! whole process group.
//!
//! To arm points while the process runs, set `EXEUNT_FAILPOINT_DIR` and write the action into a file
//! named after the point. It acts while the file exists, or once if it is `fail once`. With `hold`,
//! [`reach_async`] creates `POINT.reached` and waits for the file to change.

use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, io, path::Path, path::PathBuf};

const ENABLED: bool = cfg!(feature = "failpoints");

/// The text after `POINT=` in `EXEUNT_FAILPOINT`, for a point whose caller interprets it.
pub fn action(point: &str) -> Option<String> {
    let armed = ENABLED.then(|| env::var("EXEUNT_FAILPOINT"))?.ok()?;
    Some(armed.strip_prefix(point)?.strip_prefix('=')?.to_owned())
}

/// Performs the point's action, if it is armed. Only `fail` returns an error.
#[inline]
pub fn reach(point: &str) -> io::Result<()> {
    static REACHED: AtomicU32 = AtomicU32::new(0);

    if let Some(action) = action(point) {
        let (action, nth) = action.split_once('@').unwrap_or((&action, "1"));
        if nth.parse() == Ok(REACHED.fetch_add(1, Ordering::SeqCst) + 1) || action == "panic-always"
        {
            return perform(point, action);
        }
    }
    match armed_file(point) {
        Some((file, action)) if action == "fail once" => {
            fs::remove_file(file).and_then(|()| perform(point, "fail"))
        }
        Some((_, action)) => perform(point, &action),
        None => Ok(()),
    }
}

/// Like [`reach`], and also supports `hold`.
pub async fn reach_async(point: &str) -> io::Result<()> {
    #[cfg(feature = "failpoints")]
    while let Some((file, _)) = armed_file(point).filter(|(_, action)| action == "hold") {
        fs::write(file.with_extension("reached"), "")?;
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    reach(point)
}

fn armed_file(point: &str) -> Option<(PathBuf, String)> {
    let file = Path::new(&ENABLED.then(|| env::var_os("EXEUNT_FAILPOINT_DIR"))??).join(point);
    fs::read_to_string(&file).ok().map(|action| (file, action))
}

#[expect(clippy::panic, unsafe_code, reason = "these are the faults that were asked for")]
fn perform(point: &str, action: &str) -> io::Result<()> {
    let signal = match action {
        "fail" => return Err(io::Error::other(format!("failpoint {point}"))),
        "panic" | "panic-always" => panic!("failpoint {point}"),
        "kill" => libc::SIGKILL,
        "kill-group" => {
            return Ok(rustix::process::kill_current_process_group(rustix::process::Signal::KILL)?);
        }
        "suspend" => libc::SIGSTOP,
        _ => return Ok(()),
    };
    // SAFETY: Neither signal runs a handler. Unlike `kill`, `raise` stops this thread before it returns.
    if unsafe { libc::raise(signal) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

//! Named points at which a test can make a process fail. Without the feature they are empty.
//!
//! `EXEUNT_FAILPOINT=POINT=ACTION[@N]` arms one, to act the Nth time that it is reached, or the
//! first. The actions are `kill`, `suspend`, `panic` and `fail`.
//!
//! | Point | Reached |
//! |---|---|
//! | `task-write` | before and after each change to a file |
//! | `task-turn`, `task-completion`, `task-outcome` and so on | before a record of that name is written |
//! | `task-lock` | before the attach lock is tried |
//! | `task-settled` | between the children and the last look for a cancel |
//! | `task-publish`, `task-published` | on either side of the rename that makes a task exist |

use std::io;

#[cfg(not(feature = "failpoints"))]
pub(crate) fn reach(_point: &str) -> io::Result<()> {
    Ok(())
}

#[cfg(feature = "failpoints")]
pub(crate) fn reach(point: &str) -> io::Result<()> {
    use std::sync::atomic::{AtomicU32, Ordering};

    use rustix::process::{Signal, getpid, kill_process};
    static REACHED: AtomicU32 = AtomicU32::new(0);

    let armed = std::env::var("EXEUNT_FAILPOINT").unwrap_or_default();
    let Some(action) = armed.strip_prefix(&format!("task-{point}=")) else { return Ok(()) };
    let (action, nth) = action.split_once('@').unwrap_or((action, "1"));
    if nth.parse() != Ok(REACHED.fetch_add(1, Ordering::SeqCst) + 1) {
        return Ok(());
    }
    match action {
        "kill" => Ok(kill_process(getpid(), Signal::KILL)?),
        "panic" => std::panic::resume_unwind(Box::new(format!("failpoint task-{point}"))),
        "suspend" => crate::os::suspend(),
        _ => Err(io::Error::other(format!("failpoint task-{point}"))),
    }
}

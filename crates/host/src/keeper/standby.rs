//! Waiting, before the worker starts, until its turn has come.

use std::fs::File;
use std::io;
use std::path::Path;

use exeunt_detached::{ignore, report};
use exeunt_exit_evidence::{Incarnation, WorkerId};
use exeunt_sys::fs::DirLock;

use crate::connection::Connection;
use crate::os;
use crate::protocol::{Launch, Reply};

/// Returns when the worker is to start. Gives the lock that shows this keeper to live, and the
/// queue's lock if it was that which woke it.
pub(super) async fn wait(
    request: &mut Launch,
    connection: &mut Connection,
) -> io::Result<(Option<DirLock>, Option<File>)> {
    let Some(standby) = request.standby.take() else { return Ok((None, None)) };
    let home = Path::new(&request.home);
    let presence = Some(standby.show_presence(home)?);
    // A worker that starts early waits by itself, and only takes more memory.
    let sleeper = standby.until.and_then(|until| report(until.listen(home), "listen for a wakeup"));
    let Some(sleeper) = sleeper else { return Ok((presence, None)) };
    ignore(connection.writer.send(&Reply::Done).await, "it outlives whoever started it");
    // With no worker to outlive, it must neither hold up a shutdown nor start one during that.
    os::end_on_sigterm(true)?;
    let lock = report(sleeper.woken().await, "wait for a wakeup").flatten();
    os::end_on_sigterm(false)?;

    // An id that was minted long ago is refused.
    let incarnation = Incarnation::mint().map_err(io::Error::other)?;
    request.start.id = WorkerId::new(request.start.id.name().clone(), incarnation);
    Ok((presence, lock))
}

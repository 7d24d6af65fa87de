//! Carrying a call out at most once, however often it is sent.
//!
//! `calls/TOKEN` is made empty, durably, before the call runs, and then gets its reply.

use std::fs;
use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::Incarnation;
use exeunt_sys::fs::{PrivateDir, StorageError};
use serde_json::Value;

use crate::files::{lock, on_disk};
use crate::{Client, Error, ErrorCode, Result};

/// How long a reply is kept. A caller gives up on a lost link long before.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Gives the reply of the call that has this token, which is `call` unless that has been begun before.
pub(super) async fn run(
    client: &Client,
    token: Incarnation,
    call: impl Future<Output = Value>,
) -> Result<Value> {
    let (path, name) = (client.state()?.dir.join("calls"), token.to_string());
    let dir = on_disk(move || PrivateDir::open(path)).await?;
    let _lock = lock(&dir, format!("{name}.lock")).await?;
    let (begin_in, begun) = (dir.clone(), name.clone());
    let earlier = on_disk(move || match begin_in.read(&begun)? {
        None => begin_in.write(&begun, b"").map(|()| None),
        earlier => Ok(earlier),
    });
    if let Some(earlier) = earlier.await? {
        let lost = "its relay ended in the middle of the request, which may have been carried out";
        let lost = |_| Error::new(ErrorCode::Unconfirmed, lost).in_doubt(true);
        return serde_json::from_slice(&earlier).map_err(lost);
    }

    let reply = call.await;
    let text = reply.to_string();
    let kept = on_disk(move || {
        dir.stage(text.as_bytes())?.publish(&name)?;
        // A token ends in a random digit, so one call in 32 pays for this.
        if name.ends_with('0') { expire(&dir) } else { Ok(()) }
    });
    report(kept.await, "keep a reply");
    Ok(reply)
}

fn expire(dir: &PrivateDir) -> Result<(), StorageError> {
    for name in dir.names()? {
        let changed = fs::metadata(dir.join(&name)).and_then(|file| file.modified());
        if changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > RETENTION)) {
            dir.remove(&name)?;
        }
    }
    Ok(())
}

//! Using the state directory without blocking the runtime.

use std::time::Duration;

use exeunt_detached::blocking;
use exeunt_host::HostError;
use exeunt_sys::Backoff;
use exeunt_sys::fs::{DirLock, LockKind, PrivateDir, StorageError};

use crate::{Error, Result};

const LOCK_BACKOFF: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(50));

pub(crate) async fn on_disk<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, StorageError> + Send + 'static,
) -> Result<T> {
    let done = blocking("use the state directory", job).await;
    Ok(done.map_err(Error::cannot("use the state directory"))?.map_err(HostError::from)?)
}

/// Waits for a lock whose holders have time limits of their own. It leaves no file behind.
pub(crate) async fn lock(dir: &PrivateDir, name: String) -> Result<DirLock> {
    let mut backoff = LOCK_BACKOFF;
    loop {
        let (dir, name) = (dir.clone(), name.clone());
        match on_disk(move || dir.try_lock_as(&name, LockKind::Temporary)).await? {
            Some(lock) => return Ok(lock),
            None => tokio::time::sleep(backoff.next_delay()).await,
        }
    }
}

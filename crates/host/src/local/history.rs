//! The history that a new viewer gets above the screen.

use std::sync::Arc;

use exeunt_detached::report;
use exeunt_exit_evidence::WorkerId;
use exeunt_screen::{Checkpoint, Replay, Size};

use super::{LocalHost, run_blocking};
use crate::protocol::RepaintInfo;
use crate::{HostError, TerminalLog};

/// Puts up to `rows` rows above the screen that `paint` draws. A log that cannot be read gives none, and does
/// not fail the attach.
pub(super) async fn above(
    host: &LocalHost,
    id: &WorkerId,
    paint: Vec<u8>,
    RepaintInfo { offset, size, .. }: RepaintInfo,
    rows: usize,
    viewer: Option<Size>,
) -> Result<Vec<u8>, HostError> {
    let read = async {
        let Some(log) = TerminalLog::open(Arc::new(host.clone()), id).await? else {
            return Ok(None);
        };
        log.replay(offset, rows.saturating_add(size.rows().into())).await.map(|it| Some(it.replay))
    };
    let replay = if rows > 0 { report(read.await, "draw the history").flatten() } else { None };
    let mut replay = replay.unwrap_or_else(|| Replay::new(&Checkpoint::start(size)));
    run_blocking(move || {
        replay.resize(size);
        Ok::<_, HostError>(replay.restore_above(&paint, rows, viewer.unwrap_or(size)))
    })
    .await
}

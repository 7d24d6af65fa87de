//! The client that started the worker and stayed attached, and what lasts only as long as that does.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use tokio::io::{AsyncWriteExt, copy, sink};

use super::Keeper;
use super::tty::Tty;
use crate::Start;
use crate::backend::Io;
use crate::connection::unless_gone;
use crate::holder::Slot;

#[derive(Debug)]
pub(super) struct Starter {
    /// The `/dev/tty` of a worker on pipes.
    tty: Option<Arc<Tty>>,
    pub has_joined: bool,
}

impl Starter {
    pub(super) fn new(tty: Option<Tty>) -> Self {
        Self { tty: tty.map(Arc::new), has_joined: false }
    }
}

impl Keeper {
    pub(super) fn tty(&self) -> Option<Arc<Tty>> {
        self.starter.lock().tty.clone()
    }
}

/// Whether the worker waits for its starter to read, even while that has yet to rejoin a successor.
pub(super) fn is_awaited(start: &Start) -> bool {
    start.view.as_ref().is_some_and(|view| view.lossless || matches!(start.io, Io::Pipes(_)))
}

pub(super) fn note_gone(keeper: &Keeper) {
    keeper.handover.release(Slot::Starter);
    keeper.handover.release(Slot::Tty);
    keeper.starter.lock().tty = None;
}

/// Holds the worker up from now until the starter closes its connection to the dead keeper. It does that once it
/// has rejoined and caught up, or as it ends.
pub(super) fn await_rejoin(
    keeper: &Arc<Keeper>,
    old: OwnedFd,
) -> impl Future<Output = io::Result<()>> + use<> {
    keeper.fanout.lock().awaits_starter = true;
    let keeper = Arc::clone(keeper);
    async move {
        let closed = async {
            let mut old = tokio::net::UnixStream::from_std(UnixStream::from(old))?;
            // The holder has kept it open, so this is how the starter learns of the death.
            old.shutdown().await?;
            copy(&mut old, &mut sink()).await
        };
        let closed = unless_gone(closed.await);
        keeper.fanout.lock().awaits_starter = false;
        keeper.fanout_changed.notify_one();
        if !keeper.starter.lock().has_joined {
            note_gone(&keeper);
            if keeper.plan.starter_writes {
                keeper.worker_input.close(|| keeper.note(|notes| notes.input_cut = true)).await;
            }
        }
        closed.map(drop)
    }
}

//! A keeper's side of its [holder](crate::holder): what that is to hold, and replacing it when it dies.

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use exeunt_detached::{ignore, report};
use parking_lot::Mutex;
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::net::unix::pipe::Receiver;
use tokio::time::sleep;

use crate::connection::unless_gone;
use crate::holder::{Held, Link, RESTART_PACE, Slot};
use crate::role::Role;

/// A keeper that has no holder holds nothing here, and every call does nothing.
#[derive(Debug, Default)]
pub(super) struct Handover(Mutex<Option<Linked>>);

#[derive(Debug)]
struct Linked {
    link: Link,
    /// Copies of all that the holder has, for its replacement.
    held: Held,
}

impl Handover {
    pub(super) fn new(link: Link, held: Held) -> Self {
        Self(Mutex::new(Some(Linked { link, held })))
    }

    pub(super) fn has_holder(&self) -> bool {
        self.0.lock().is_some()
    }

    pub(super) fn hold(&self, more: Held) -> io::Result<()> {
        let Some(Linked { link, held }) = &mut *self.0.lock() else { return Ok(()) };
        // A holder that has gone is about to be replaced.
        unless_gone(link.hold(&more)).map(|_| held.extend(more))
    }

    pub(super) fn hold_copy(&self, slot: Slot, fd: impl AsFd) {
        if self.has_holder() {
            let mut more = Held::default();
            let held = fd.as_fd().try_clone_to_owned().and_then(|copy| {
                more.replace(slot, Some(copy));
                self.hold(more)
            });
            report(held, "give the holder a descriptor");
        }
    }

    /// Call this before closing the descriptor, so that no successor gets one that was meant to be closed.
    pub(super) fn release(&self, slot: Slot) {
        if let Some(Linked { link, held }) = &mut *self.0.lock()
            && held.replace(slot, None).is_some()
        {
            report(unless_gone(link.release(slot)), "have the holder close a descriptor");
        }
    }

    pub(super) fn copy(&self, slot: Slot) -> io::Result<Option<OwnedFd>> {
        self.0.lock().as_ref().map_or(Ok(None), |linked| linked.held.copy(slot))
    }

    pub(super) fn give_up_terminal(&self) {
        if let Some(Linked { link, .. }) = &*self.0.lock() {
            report(unless_gone(link.give_up_terminal()), "have the holder give up the terminal");
        }
    }

    /// Starts a new holder whenever the last one has died. `reaps` is for a keeper that adopts no orphans.
    pub(super) async fn keep_holder(self: Arc<Self>, reaps: bool) -> Result<(), Infallible> {
        let mut child: Option<Pid> = None;
        while report(self.holder_gone().await, "watch the holder") == Some(true) {
            tracing::warn!("the holder has died, and is replaced");
            if let Some(dead) = child.take().filter(|_| reaps) {
                report(waitpid(Some(dead), WaitOptions::empty()), "reap a holder");
            }
            while child.is_none() && self.has_holder() {
                let started = self.replace_holder().map(|pid| child = pid);
                ignore(started, "it is tried until there is room for a process");
                sleep(RESTART_PACE).await;
            }
        }
        Ok(())
    }

    /// Says whether there was one. A holder sends nothing but its first message.
    async fn holder_gone(&self) -> io::Result<bool> {
        let link = self.0.lock().as_ref().map(|linked| linked.link.as_fd().try_clone_to_owned());
        let Some(link) = link.transpose()? else { return Ok(false) };
        // Tokio's pipe takes any descriptor that can be polled.
        Receiver::from_owned_fd_unchecked(link)?.readable().await.map(|()| true)
    }

    fn replace_holder(&self) -> io::Result<Option<Pid>> {
        let Some(linked) = &mut *self.0.lock() else { return Ok(None) };
        let (link, pid) = Role::Holder.start(&linked.held)?;
        linked.link = link;
        Ok(Some(pid))
    }
}

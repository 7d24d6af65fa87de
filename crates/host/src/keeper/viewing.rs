//! An attached client, in both directions.

use std::io;
use std::path::Path;
use std::sync::Arc;

use exeunt_detached::{ignore, report};
use exeunt_screen::Size;
use tokio::sync::Notify;

use super::stage::Ticket;
use super::{Keeper, agent};
use crate::link::{Frame, Inbox, Lane, Link, Outbox, unless_gone};
use crate::protocol::{Gesture, Reply};
use crate::{View, os};

/// A viewer's place on the stage, which it gives up when dropped.
struct Place {
    keeper: Arc<Keeper>,
    ticket: Ticket,
    /// The pump waits only for such a viewer.
    lossless: bool,
    wake: Arc<Notify>,
}

/// Takes a place at once, and gives the rest of the session to be run.
pub(super) fn join_from_start(
    keeper: &Arc<Keeper>,
    mut view: View,
    link: Link,
) -> impl Future<Output = io::Result<()>> + use<> {
    // A keeper has the environment of the client that started it.
    view.inside = os::enclosing_worker();
    Place::take(keeper, &view, true).attend(link, view.read_only)
}

pub(super) async fn join(keeper: &Arc<Keeper>, view: &View, link: Link) -> io::Result<()> {
    let place = Place::take(keeper, view, false);
    let (home, run) = (&keeper.home, keeper.id.incarnation());
    if !view.read_only
        && let Some(agent) = view.agent.as_ref().map(Path::new)
        && home.agent_link(run).is_symlink()
    {
        report(agent::lead_to(agent, home, run), "pass on the SSH agent");
    }
    place.attend(link, view.read_only).await
}

/// A lossless viewer is owed every byte, however long it takes and whatever the log has kept.
pub(super) async fn wait_for_lossless(keeper: &Keeper) {
    while keeper.stage.lock().has_lossless_viewer() {
        keeper.stage_changed.notified().await;
    }
}

impl Place {
    fn take(keeper: &Arc<Keeper>, view: &View, from_start: bool) -> Self {
        let lossless = view.lossless || !keeper.pty;
        let (ticket, wake) = keeper.stage.lock().join(view, lossless, from_start);
        let place = Self { keeper: Arc::clone(keeper), ticket, lossless, wake };
        place.lead();
        place
    }

    async fn attend(self, Link { mut inbox, mut outbox }: Link, read_only: bool) -> io::Result<()> {
        let listening = self.listen(&mut inbox, read_only);
        tokio::pin!(listening);
        tokio::select! {
            heard = &mut listening => heard,
            shown = self.show(&mut outbox) => match unless_gone(shown.map(Some))? {
                Some(()) => Ok(()),
                // The client has gone, and what it sent before that is still the worker's.
                None => {
                    self.leave();
                    tokio::select! {
                        heard = listening => heard,
                        _ = self.keeper.ended() => Ok(()),
                    }
                }
            },
        }
    }

    async fn show(&self, outbox: &mut Outbox) -> io::Result<()> {
        loop {
            let ended = self.keeper.ended.borrow().clone();
            let mut backlog = self.keeper.stage.lock().take_backlog(self.ticket)?;
            if self.lossless {
                self.keeper.stage_changed.notify_one();
            }
            if let Some(worker) = ended {
                backlog.message(&Reply::Ended(worker))?;
                return outbox.write(&backlog).await;
            }
            outbox.write(&backlog).await?;
            drop(backlog);
            tokio::select! {
                biased;
                () = self.wake.notified() => {}
                _ = self.keeper.ended() => {}
            }
        }
    }

    /// Ends when the client has gone.
    async fn listen(&self, inbox: &mut Inbox, read_only: bool) -> io::Result<()> {
        let (keeper, keyboard) = (&self.keeper, &self.keeper.keyboard);
        let heard = loop {
            match inbox.frame().await {
                Ok(Some(_)) if read_only => {}
                Ok(Some(Frame::Bytes(lane, bytes))) => {
                    if lane == Lane::Main {
                        self.lead();
                    }
                    let passed = keyboard.pass(&bytes).await;
                    if passed.is_err() && !keeper.pty {
                        // The worker has closed its input. Not reading holds back whoever feeds us.
                        return std::future::pending().await;
                    }
                    ignore(passed, "nobody has the terminal open to read it");
                }
                Ok(Some(Frame::Message(Gesture::Resized(size)))) => {
                    let counts = keeper.stage.lock().resized(self.ticket, size);
                    self.resize(counts, Some(self.ticket));
                }
                Ok(Some(Frame::Message(Gesture::Eof))) if keeper.pty => {}
                Ok(Some(Frame::Message(Gesture::Eof))) => keyboard.close(|| ()).await,
                gone => break gone.map(drop),
            }
        };
        if !keeper.pty && !read_only {
            self.leave();
            keyboard.close(|| keeper.note(|notes| notes.input_cut = true)).await;
        }
        heard
    }

    fn lead(&self) {
        let size = self.keeper.stage.lock().lead(self.ticket);
        self.resize(size, None);
    }

    fn leave(&self) {
        let size = self.keeper.stage.lock().leave(self.ticket);
        self.resize(size, None);
        self.keeper.stage_changed.notify_one();
    }

    fn resize(&self, size: Option<Size>, window: Option<Ticket>) {
        if let Some(size) = size.filter(|_| self.keeper.pty) {
            ignore(
                self.keeper.resize(size, window),
                "a terminal that has been closed needs no size",
            );
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}

//! An attached client, in both directions.

use std::future::poll_fn;
use std::io;
use std::path::Path;
use std::sync::Arc;

use exeunt_detached::{ignore, report};
use exeunt_screen::Size;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::borrowing::Borrower;
use super::stage::Ticket;
use super::{Keeper, agent};
use crate::View;
use crate::link::{Frame, Inbox, Lane, Link, Outbox, unless_gone};
use crate::protocol::{Gesture, Reply};

/// A viewer's place on the stage, which it gives up when dropped.
struct Place {
    keeper: Arc<Keeper>,
    ticket: Ticket,
    /// Only for such a viewer does the pump wait.
    lossless: bool,
    wake: Arc<Notify>,
    borrower: Mutex<Borrower>,
}

/// Takes a place at once, and gives the rest of the session to be run.
pub(super) fn join_from_start(
    keeper: &Arc<Keeper>,
    view: &View,
    link: Link,
) -> impl Future<Output = io::Result<()>> + use<> {
    // A keeper has the environment of the client that started it.
    Place::take(keeper, &view.clone().placed_here(), true).attend(link, view.read_only)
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
        let borrower = Mutex::new(Borrower::new(view.loan.clone().filter(|_| keeper.pty)));
        let place = Self { keeper: Arc::clone(keeper), ticket, lossless, wake, borrower };
        place.lead();
        place
    }

    async fn attend(self, Link { mut inbox, mut outbox }: Link, read_only: bool) -> io::Result<()> {
        let listening = self.listen(&mut inbox, read_only);
        tokio::pin!(listening);
        tokio::select! {
            // Listening may give a loan up, and does not wake `show` to say so.
            biased;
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
                let last = self.borrower.lock().give_back(backlog)?;
                return outbox.write(&last).await;
            }
            let frames = self.borrower.lock().divert(backlog)?;
            outbox.write(&frames).await?;
            drop(frames);
            tokio::select! {
                biased;
                () = self.wake.notified() => {}
                () = poll_fn(|cx| self.borrower.lock().poll_end(cx)) => {}
                _ = self.keeper.ended() => {}
            }
        }
    }

    /// Ends when the client has gone.
    async fn listen(&self, inbox: &mut Inbox, read_only: bool) -> io::Result<()> {
        let (keeper, keyboard) = (&self.keeper, &self.keeper.keyboard);
        let heard = loop {
            let frame = tokio::select! {
                biased;
                frame = inbox.frame() => frame,
                (lane, keys) = poll_fn(|cx| self.borrower.lock().poll_keys(cx)) => {
                    Ok(Some(Frame::Bytes(lane, keys)))
                }
            };
            match frame {
                Ok(Some(_)) if read_only => {}
                Ok(Some(Frame::Bytes(lane, bytes))) => {
                    if lane == Lane::Main {
                        self.lead();
                        self.borrower.lock().note_key();
                    }
                    self.borrower.lock().is_passing = true;
                    let passed = keyboard.pass(&bytes).await;
                    self.borrower.lock().is_passing = false;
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
                Ok(Some(Frame::Message(Gesture::Lend(ask)))) => self.borrower.lock().accept(ask),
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

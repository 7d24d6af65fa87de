//! Our side of a [`Loan`]: while the user types, the keeper has their terminal and we sleep.

use std::cell::{Cell, RefCell};

use exeunt_host::{Ask, Loan, Returned, Typed, View};
use exeunt_screen::{DetachKey, DetachWatch, Input, Leave};
use rustix::fs::OFlags;
use rustix::process::getpgrp;
use rustix::stdio::stdin;
use rustix::termios::tcgetpgrp;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use super::streams;
use super::tty::Glass;
use crate::app::App;
use crate::hosts::Route;

/// Past this much input held for a keeper that is late, we stop reading.
const MAX_HELD: usize = 16 << 20;

/// Adds our terminal to the view, if it is both our input and our output, and the keeper is here.
pub(crate) fn offer_terminal(app: &App, route: &Route, view: View) -> View {
    // A read that the blocking pool has begun could not be called off for the loan.
    let is_ours = |stream| streams::own_terminal(stream, OFlags::RDONLY).is_ok();
    let can_lend = route.on.is_none() && [stdin(), streams::output(app)].into_iter().all(is_ours);
    match can_lend.then(|| Loan::new(stdin(), app.settings.detach_key)) {
        Some(Ok(loan)) => view.lends(loan),
        Some(Err(_)) | None => view,
    }
}

/// What the reader of the keys and the writer of the output share.
pub(super) struct Lender {
    typed: mpsc::Sender<Typed>,
    key: DetachKey,
    /// It sees all input but what the keeper passes on, which never ends within a sequence.
    watch: RefCell<DetachWatch>,
    /// When to stop waiting for the keeper's account of a loan. It stays until that account comes.
    due: Cell<Option<Instant>>,
    /// Input that has left the terminal, and has yet to be passed on.
    held: RefCell<Vec<u8>>,
    changed: Notify,
}

impl Lender {
    pub(super) fn new(key: DetachKey, typed: mpsc::Sender<Typed>) -> Self {
        let (due, held, changed) = Default::default();
        Self { typed, key, watch: key.watch().into(), due, held, changed }
    }

    /// Answers `ask` if no key is half way through us. All output must have been flushed.
    pub(super) fn lend(&self, ask: Ask, glass: &mut Glass) {
        let is_idle = self.watch.borrow().is_between_keys()
            && self.held.borrow().is_empty()
            && self.typed.capacity() == self.typed.max_capacity();
        // Job control does not bind the keeper, so we must not lend from the background.
        if is_idle
            && tcgetpgrp(stdin()) == Ok(getpgrp())
            && let Ok(place) = self.typed.try_reserve()
        {
            place.send(Typed::Lend(ask));
            glass.let_go();
            // The second term is for the keeper's account, without which we may misread a paste.
            self.due.set(Some(Instant::now() + 2 * Loan::TERM));
            self.changed.notify_waiters();
        }
    }

    pub(super) fn take_back(&self, returned: &Returned, glass: &mut Glass) {
        if self.due.take().is_some() {
            glass.note(&returned.drawn);
            self.held.borrow_mut().splice(..0, returned.unread.iter().copied());
            self.watch.replace(self.key.watch());
            self.changed.notify_waiters();
        }
    }

    /// For leaving: waits out a loan of which we shall get no account, and assumes the worst of it.
    pub(super) async fn call_in(self, glass: &mut Glass) {
        self.wait_until_back().await;
        if self.due.get().is_some() {
            glass.note(Leave::ANY_DRAWING);
        }
    }

    /// What was found in `read`, and what of it is to be passed on now.
    ///
    /// A keeper that is late may yet hand back earlier keys. Until it has, these are only searched
    /// for the detach key, and then come again from [`take_held`](Self::take_held).
    pub(super) fn sift(&self, read: &[u8]) -> (Input, Vec<u8>) {
        let mut keys = Vec::new();
        let found = self.watch.borrow_mut().feed(read, &mut keys);
        if self.due.get().is_none() {
            return (found, keys);
        }
        self.held.borrow_mut().extend(read);
        keys.clear();
        // Whoever leaves cannot wait, and passes on what came before the detach key.
        let all = found.detach.then(|| self.key.watch().feed(&self.held.take(), &mut keys));
        (all.unwrap_or(found), keys)
    }

    pub(super) fn take_held(&self) -> Vec<u8> {
        if self.due.get().is_some() { Vec::new() } else { self.held.take() }
    }

    pub(super) fn has_room(&self) -> bool {
        self.held.borrow().len() < MAX_HELD
    }

    pub(super) fn keeper_has_it(&self) -> bool {
        self.due.get().is_some_and(|due| Instant::now() < due)
    }

    /// Waits for the terminal to be lent, or for an account of a loan.
    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }

    pub(super) async fn wait_until_back(&self) {
        while let Some(due) = self.due.get()
            && timeout_at(due, self.changed()).await.is_ok()
        {}
    }
}

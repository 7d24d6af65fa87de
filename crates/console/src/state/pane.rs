//! One worker's log, on the whole screen.

use exeunt_host::evidence::Incarnation;
use exeunt_recovery::Dispatch;

use super::fleet::Located;
use super::page::Page;

/// A pane is opened for one incarnation, and never shows another.
pub(crate) struct Pane {
    pub at: Located,
    pub binding: Binding,
    pub page: Page,
    /// What has come while the user was reading further up.
    newer: Option<Page>,
}

/// An open dispatch is shown only once a sweep has adopted it. Any other worker is bound at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Binding {
    Pending,
    Bound,
    Deferred(String),
}

impl Pane {
    pub(crate) fn new(at: Located, binding: Binding) -> Self {
        Self { at, binding, page: Page::default(), newer: None }
    }

    pub(crate) fn fill(&mut self, page: Page) {
        self.newer = Some(page);
        self.catch_up();
    }

    pub(crate) fn scroll(&mut self, by: isize, window: (usize, usize)) {
        self.page.scroll(by, window);
        self.catch_up();
    }

    /// The incarnation that this pane holds, if it is in the place of that dispatch.
    pub(crate) fn shown(&self, dispatch: &Dispatch) -> Option<Incarnation> {
        let is_taken = self.binding == Binding::Bound || !self.is_for(dispatch);
        (self.at.id.name() == dispatch.id().name() && is_taken).then(|| self.at.id.incarnation())
    }

    pub(crate) fn bind(&mut self, dispatch: &Dispatch) {
        if self.is_for(dispatch) {
            self.binding = Binding::Bound;
        }
    }

    pub(crate) fn unbind(&mut self, dispatch: &Dispatch) {
        if self.is_for(dispatch) {
            *self = Self::new(self.at.clone(), Binding::Pending);
        }
    }

    /// Says why there is nothing to show. What is bound already stays on the screen.
    pub(crate) fn defer(&mut self, dispatch: &Dispatch, why: String) {
        if self.is_for(dispatch) && self.binding != Binding::Bound {
            self.binding = Binding::Deferred(why);
        }
    }

    fn is_for(&self, dispatch: &Dispatch) -> bool {
        self.at.id == *dispatch.id()
    }

    fn catch_up(&mut self) {
        if let Some(newer) = self.newer.take_if(|_| self.page.follows()) {
            self.page = newer;
        }
    }
}

//! Copies each read of the worker's output to the log, the emulator and the viewers, in one step.
//!
//! A viewer joins between two such steps, so it sees no byte twice and misses none.

use std::ops::Range;
use std::sync::Arc;
use std::{io, mem};

use exeunt_detached::report;
use exeunt_exit_evidence::WorkerId;
use exeunt_screen::{Appearance, InputModes, Notification, Size, Snapshot};
use tokio::sync::Notify;

use super::status::Status;
use super::terminal::Terminal;
use crate::backend::{Rules, ScreenText};
use crate::connection::{Channel, Frames};
use crate::protocol::{RepaintInfo, Reply};
use crate::{Stream, View, log};

/// A viewer that is this far behind loses its backlog, and gets a repaint when it returns.
const MAX_BACKLOG: usize = 4 << 20;
/// A lossless viewer that is this far behind holds the worker up.
const LOSSLESS_BACKLOG: usize = 256 << 10;
/// A worker that asks without reading the answers loses those past this.
const MAX_ANSWERS: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Fanout {
    pub log: log::Writer,
    /// Absent on pipes, and once the emulator has failed.
    terminal: Option<Terminal>,
    /// Absent on pipes.
    size: Option<Size>,
    appearance: Appearance,
    /// The last one that came with nobody attached, and whether somebody has attached since.
    notification: Option<(Notification, bool)>,
    /// Ordered so that the last to attach or type, whose size the terminal has, comes last.
    viewers: Vec<Viewer>,
    next_id: u64,
    unread: Vec<Stream>,
    answers: Vec<u8>,
    pub status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ViewerId(u64);

#[derive(Debug)]
struct Viewer {
    viewer_id: ViewerId,
    backlog: Frames,
    sync: ScreenSync,
    lossless: bool,
    offsets: bool,
    /// Absent for a read-only viewer.
    size: Option<Size>,
    appearance: Appearance,
    inside: Option<WorkerId>,
    wake: Arc<Notify>,
}

/// Whether a viewer's screen matches the emulator's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ScreenSync {
    /// It has all the output, but perhaps on other rows: below what its terminal showed before.
    Shifted,
    InSync,
    Stale,
}

/// The new end of the log, and whether the output held a query, a status report or a notification.
#[derive(Default)]
pub(super) struct Written {
    pub end: u64,
    pub asked: bool,
    pub reported: bool,
    pub notified: bool,
}

impl Fanout {
    pub(super) fn new(
        log: log::Writer,
        size: Option<Size>,
        appearance: Appearance,
        rules: Option<Rules>,
    ) -> Self {
        let (viewers, next_id, unread, answers) = Default::default();
        let mut terminal = size.and_then(Terminal::new);
        if let Some(terminal) = &mut terminal {
            terminal.set_appearance(appearance);
        }
        Self {
            log,
            terminal,
            size,
            appearance,
            notification: None,
            viewers,
            next_id,
            unread,
            answers,
            status: Status::new(rules),
        }
    }

    /// Passes on one read. Just after input, it is split into frames, since one read may hold a whole
    /// turn of an agent.
    pub(super) fn write(&mut self, stream: Stream, mut bytes: &[u8]) -> Written {
        let mut written = Written::default();
        while self.status.wants_each_frame()
            && let Some(len) = bytes.get(1..).and_then(|rest| memchr::memchr2(0x1b, b'\r', rest))
        {
            let (piece, rest) = bytes.split_at(len + 1);
            self.write_piece(stream, piece, &mut written);
            written.reported |= self.check_frame();
            bytes = rest;
        }
        self.write_piece(stream, bytes, &mut written);
        written.reported |= self.status.wants_each_frame() && self.check_frame();
        self.log.checkpoint(|offset| self.terminal.as_mut()?.checkpoint(offset));
        written
    }

    fn check_frame(&mut self) -> bool {
        let cells = self.size.map_or(0, |it| usize::from(it.cols()) * usize::from(it.rows()));
        !self.is_drawing()
            && self.frame().is_some_and(|it| self.status.check_frame(self.log.end(), &it, cells))
    }

    fn write_piece(&mut self, stream: Stream, bytes: &[u8], written: &mut Written) {
        match self.size {
            Some(_) => self.log.gather(bytes),
            None => self.log.append(stream, bytes),
        }
        written.end = self.log.end();
        let viewed = self.viewers.iter().any(|viewer| viewer.sync != ScreenSync::Stale);
        let fed = self.terminal.as_mut().and_then(|terminal| terminal.feed(bytes, viewed));

        let shown = fed.as_ref().map_or(bytes, |fed| fed.shown);
        let channel = if stream == Stream::Stdout { Channel::Main } else { Channel::Side };
        for viewer in &mut self.viewers {
            viewer.add(|backlog| backlog.bytes(channel, shown));
        }

        let Some(fed) = fed else { return };
        if self.answers.len() + fed.answers.len() <= MAX_ANSWERS {
            self.answers.extend_from_slice(fed.answers);
        }
        for status in fed.reports {
            self.status.report(written.end, status);
        }
        if let Some(notification) = fed.notification.filter(|_| self.viewers.is_empty()) {
            let said =
                self.notification.take().filter(|(_, is_seen)| notification.is_bell() && !is_seen);
            self.notification = said.or_else(|| Some((notification.clone(), false)));
            written.notified = true;
        }
        written.asked |= !fed.answers.is_empty();
        written.reported |= !fed.reports.is_empty();
        if fed.row_asked {
            // The program has been told our cursor's row, and will draw as if that were the viewer's.
            self.repaint(|viewer| viewer.sync == ScreenSync::Shifted);
        }
    }

    /// Records a gap for a read that was lost. The log keeps any part of it that it has.
    pub(super) fn lose(&mut self, lost: Range<u64>) {
        self.log.skip_to(lost.end);
        let missed = Reply::Missed(lost);
        for viewer in &mut self.viewers {
            viewer.add(|backlog| {
                report(backlog.message(&missed), "announce a gap");
            });
        }
    }

    /// For the pump: the outputs to close, and whether a lossless viewer needs it to wait.
    pub(super) fn pump_requests(&mut self) -> (Vec<Stream>, bool) {
        let is_behind =
            |viewer: &Viewer| viewer.lossless && viewer.backlog.len() >= LOSSLESS_BACKLOG;
        (mem::take(&mut self.unread), self.viewers.iter().any(is_behind))
    }

    pub(super) fn stop_reading(&mut self, stream: Stream) {
        if !self.unread.contains(&stream) {
            self.unread.push(stream);
        }
    }

    pub(super) fn take_answers(&mut self) -> Vec<u8> {
        mem::take(&mut self.answers)
    }

    pub(super) fn take_notification(&mut self) -> Option<(Notification, bool)> {
        self.notification.take()
    }

    pub(super) fn appearance(&self) -> Appearance {
        self.appearance
    }

    /// `None` for a worker without status rules.
    pub(super) fn frame(&mut self) -> Option<ScreenText> {
        self.terminal.as_mut().filter(|_| self.status.has_rules())?.frame()
    }

    pub(super) fn is_drawing(&self) -> bool {
        self.terminal.as_ref().is_some_and(Terminal::is_drawing)
    }

    pub(super) fn snapshot(&mut self) -> Option<Snapshot> {
        self.terminal.as_mut()?.snapshot()
    }

    pub(super) fn input_modes(&mut self) -> InputModes {
        self.terminal.as_mut().and_then(Terminal::input_modes).unwrap_or_default()
    }

    /// Resizes the emulator, and repaints every viewer but `window`, which has reflowed its own text.
    pub(super) fn resize(&mut self, size: Size, window: Option<ViewerId>) {
        if self.size.replace(size) == Some(size) {
            return;
        }
        self.log.resize(size);
        if let Some(terminal) = &mut self.terminal {
            terminal.resize(size);
        }
        self.repaint(|viewer| Some(viewer.viewer_id) != window);
        for viewer in &mut self.viewers {
            if Some(viewer.viewer_id) == window && viewer.sync == ScreenSync::InSync {
                // A window that grows may pull other rows down from its scrollback than we do.
                viewer.sync = ScreenSync::Shifted;
            }
        }
    }

    pub(super) fn viewed_from(&self) -> Vec<WorkerId> {
        self.viewers.iter().filter_map(|viewer| viewer.inside.clone()).collect()
    }

    /// Adds a viewer, who is woken through the `Notify` whenever it has a backlog.
    pub(super) fn join(
        &mut self,
        view: &View,
        lossless: bool,
        from_start: bool,
    ) -> (ViewerId, Arc<Notify>) {
        self.next_id += 1;
        self.notification.iter_mut().for_each(|(_, is_seen)| *is_seen = true);
        let (viewer_id, wake) = (ViewerId(self.next_id), Arc::new(Notify::new()));
        self.viewers.push(Viewer {
            viewer_id,
            backlog: Frames::default(),
            sync: if from_start { ScreenSync::Shifted } else { ScreenSync::Stale },
            lossless,
            offsets: view.offsets,
            size: view.size.filter(|_| !view.read_only),
            appearance: view.appearance,
            inside: view.inside.clone(),
            wake: Arc::clone(&wake),
        });
        (viewer_id, wake)
    }

    /// Removes a viewer, and says whether the terminal had its size.
    pub(super) fn leave(&mut self, viewer_id: ViewerId) -> bool {
        let had_size = self.is_leader(viewer_id);
        self.viewers.retain(|viewer| viewer.viewer_id != viewer_id);
        had_size
    }

    /// Makes this viewer the leader if it has a size, and says whether it is.
    pub(super) fn lead(&mut self, viewer_id: ViewerId) -> bool {
        if let Some(at) = self.viewers.iter().position(|viewer| viewer.viewer_id == viewer_id) {
            self.viewers[at..].rotate_left(1);
        }
        self.is_leader(viewer_id)
    }

    /// Notes what a writer's terminal is like now, and says whether that writer leads.
    pub(super) fn update_viewer(
        &mut self,
        viewer_id: ViewerId,
        size: Option<Size>,
        appearance: Appearance,
    ) -> bool {
        if let Some(viewer) = self.viewers.iter_mut().find(|viewer| viewer.viewer_id == viewer_id) {
            (viewer.size, viewer.appearance) =
                (size.or(viewer.size), appearance.or(viewer.appearance));
        }
        self.is_leader(viewer_id)
    }

    /// Takes on the leader's colours. Gives its size if the terminal's differs, in cells or in pixels.
    pub(super) fn follow_leader(&mut self) -> Option<Size> {
        let Viewer { size, appearance, .. } = *self.leader()?;
        let before = self.appearance;
        self.appearance = appearance.or(before);
        if self.appearance != before {
            let report = self.terminal.as_mut().and_then(|it| it.set_appearance(appearance));
            self.answers
                .extend(report.filter(|_| self.answers.len() < MAX_ANSWERS).unwrap_or_default());
        }
        size.filter(|_| size != self.size || self.appearance.cell != before.cell)
    }

    pub(super) fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }

    /// Tells a viewer that the worker is suspended. Its shell will write on its screen meanwhile.
    pub(super) fn suspended(&mut self, viewer_id: ViewerId, was_raw: bool) {
        if let Some(viewer) = self.viewers.iter_mut().find(|viewer| viewer.viewer_id == viewer_id) {
            report(viewer.backlog.message(&Reply::Suspended { was_raw }), "announce a suspension");
            viewer.wake.notify_one();
            if viewer.sync == ScreenSync::InSync {
                viewer.sync = ScreenSync::Shifted;
            }
        }
    }

    pub(super) fn has_lossless_viewer(&self) -> bool {
        self.viewers.iter().any(|viewer| viewer.lossless)
    }

    /// All that this viewer has yet to be sent.
    pub(super) fn take_backlog(&mut self, viewer_id: ViewerId) -> io::Result<Frames> {
        let Some(viewer) = self.viewers.iter_mut().find(|viewer| viewer.viewer_id == viewer_id)
        else {
            return Ok(Frames::default());
        };
        let mut frames = mem::take(&mut viewer.backlog);
        if viewer.sync == ScreenSync::Stale {
            viewer.sync = ScreenSync::InSync;
            if let Some(paint) = self.terminal.as_mut().and_then(|it| it.restore(self.log.end())) {
                add_paint(&mut frames, &paint);
            }
        }
        if viewer.offsets {
            frames.message(&Reply::Reached(self.log.end()))?;
        }
        Ok(frames)
    }

    /// Queues the screen behind what those viewers already have waiting, so that they miss nothing.
    fn repaint(&mut self, is_due: impl Fn(&Viewer) -> bool) {
        let is_due = |it: &Viewer| !it.lossless && it.sync != ScreenSync::Stale && is_due(it);
        if self.viewers.iter().any(is_due)
            && let Some(paint) = self.terminal.as_mut().and_then(|it| it.restore(self.log.end()))
        {
            for viewer in self.viewers.iter_mut().filter(|viewer| is_due(viewer)) {
                viewer.sync = ScreenSync::InSync;
                viewer.add(|backlog| add_paint(backlog, &paint));
            }
        }
    }

    fn is_leader(&self, viewer_id: ViewerId) -> bool {
        self.leader().is_some_and(|leader| leader.viewer_id == viewer_id)
    }

    /// The writer who last attached or typed. The terminal has its size and its colours.
    fn leader(&self) -> Option<&Viewer> {
        self.viewers.iter().rfind(|viewer| viewer.size.is_some())
    }
}

impl Viewer {
    fn add(&mut self, more: impl FnOnce(&mut Frames)) {
        if self.sync == ScreenSync::Stale {
            return;
        }
        more(&mut self.backlog);
        if !self.lossless && self.backlog.len() > MAX_BACKLOG {
            (self.backlog, self.sync) = (Frames::default(), ScreenSync::Stale);
        }
        self.wake.notify_one();
    }
}

fn add_paint(frames: &mut Frames, (info, bytes): &(RepaintInfo, Vec<u8>)) {
    report(frames.message(&Reply::Repaint(*info)), "announce a repaint");
    frames.bytes(Channel::Main, bytes);
}

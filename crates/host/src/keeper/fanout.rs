//! Copies each read of the worker's output to the emulator and the viewers, in one step.
//!
//! A viewer joins between two such steps, so it sees no byte twice and misses none.

mod effects;

use std::path::Path;
use std::sync::Arc;
use std::{io, mem};

use exeunt_detached::report;
use exeunt_exit_evidence::WorkerId;
use exeunt_screen::{Appearance, InputModes, Notification, Size, Snapshot};
use tokio::sync::Notify;

use self::effects::Effects;
pub(super) use self::effects::Written;
use super::Plan;
use super::status::Status;
use crate::backend::{Rules, ScreenText};
use crate::connection::{Channel, Frames};
use crate::holder::Shared;
use crate::log::terminal::TerminalWriter;
use crate::protocol::{RepaintInfo, Reply, Synced};
use crate::terminal::Terminal;
use crate::{Resize, Stream, View};

/// A viewer that is this far behind loses its backlog, and gets a repaint when it returns.
const MAX_BACKLOG: usize = 4 << 20;
/// A lossless viewer that is this far behind holds the worker up.
const LOSSLESS_BACKLOG: usize = 256 << 10;

#[derive(Debug)]
pub(super) struct Fanout {
    /// The offset in the log up to which it has been given the output.
    end: u64,
    terminal_log: TerminalWriter,
    /// Absent on pipes, and once the emulator has failed.
    terminal: Option<Terminal>,
    /// Absent on pipes.
    size: Option<Size>,
    appearance: Appearance,
    /// Ordered so that the last to attach or type, whose size the terminal has, comes last.
    viewers: Vec<Viewer>,
    next_id: u64,
    unread: Vec<Stream>,
    effects: Effects,
    /// The client that started the worker has yet to rejoin, and the worker waits for that.
    pub awaits_starter: bool,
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

impl Fanout {
    /// `dir` is the log's.
    pub(super) fn new(plan: &Plan, dir: &Path, rules: Option<Rules>, shared: Shared) -> Self {
        let mut terminal = plan.size.and_then(Terminal::new);
        if let Some(terminal) = &mut terminal {
            terminal.set_appearance(plan.appearance);
        }
        Self {
            end: 0,
            terminal_log: TerminalWriter::new(dir, plan.log_limit),
            terminal,
            size: plan.size,
            appearance: plan.appearance,
            viewers: Vec::new(),
            next_id: 0,
            unread: Vec::new(),
            effects: Effects::new(shared),
            awaits_starter: false,
            status: Status::new(rules),
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.end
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
        self.terminal_log.checkpoint(self.end, || self.terminal.as_mut()?.checkpoint(self.end));
        written
    }

    fn check_frame(&mut self) -> bool {
        let cells = self.size.map_or(0, |it| usize::from(it.cols()) * usize::from(it.rows()));
        !self.is_drawing()
            && self.frame().is_some_and(|it| self.status.check_frame(self.end, &it, cells))
    }

    fn write_piece(&mut self, stream: Stream, bytes: &[u8], written: &mut Written) {
        self.end += bytes.len() as u64;
        written.end = self.end;
        let viewed = self.viewers.iter().any(|viewer| viewer.sync != ScreenSync::Stale);
        let fed = self.terminal.as_mut().and_then(|terminal| terminal.feed(bytes, viewed));

        let shown = fed.as_ref().map_or(bytes, |fed| fed.shown);
        let channel = if stream == Stream::Stdout { Channel::Main } else { Channel::Side };
        for viewer in &mut self.viewers {
            viewer.add(|backlog| backlog.bytes(channel, shown));
        }

        let Some(fed) = fed else { return };
        self.effects.take(&fed, &mut self.status, !self.viewers.is_empty(), written);
        if fed.row_asked {
            // The program has been told our cursor's row, and will draw as if that were the viewer's.
            self.repaint(|viewer| viewer.sync == ScreenSync::Shifted);
        }
    }

    /// Tells the viewers that the output up to `end` will never come.
    pub(super) fn lose_to(&mut self, end: u64) {
        if end == self.end {
            return;
        }
        let missed = Reply::Missed(mem::replace(&mut self.end, end)..end);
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
        (mem::take(&mut self.unread), self.awaits_starter || self.viewers.iter().any(is_behind))
    }

    pub(super) fn stop_reading(&mut self, stream: Stream) {
        if !self.unread.contains(&stream) {
            self.unread.push(stream);
        }
    }

    pub(super) fn take_answers(&mut self) -> Vec<u8> {
        self.effects.take_answers(self.end)
    }

    pub(super) fn take_notification(&mut self) -> Option<(Notification, bool)> {
        self.effects.take_notification(self.end)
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
        self.terminal_log.resize(Resize { offset: self.end, size });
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
    ///
    /// With `has_the_rest`, it has or will get all the output so far, and needs no repaint.
    pub(super) fn join(
        &mut self,
        view: &View,
        lossless: bool,
        has_the_rest: bool,
    ) -> (ViewerId, Arc<Notify>) {
        self.next_id += 1;
        self.effects.note_attach();
        let (viewer_id, wake) = (ViewerId(self.next_id), Arc::new(Notify::new()));
        let mut backlog = Frames::default();
        if view.rejoins && has_the_rest {
            let joined = Reply::Synced(Synced { offset: self.end, input: 0 });
            report(backlog.message(&joined), "tell a viewer where it joins");
        }
        self.viewers.push(Viewer {
            viewer_id,
            backlog,
            sync: if has_the_rest { ScreenSync::Shifted } else { ScreenSync::Stale },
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
            self.effects.answer(report.unwrap_or_default());
        }
        size.filter(|_| size != self.size || self.appearance.cell != before.cell)
    }

    pub(super) fn has_answers(&self) -> bool {
        self.effects.has_answers()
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
        self.awaits_starter || self.viewers.iter().any(|viewer| viewer.lossless)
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
            if let Some(paint) = self.terminal.as_mut().and_then(|it| it.restore(self.end)) {
                add_paint(&mut frames, &paint);
            }
        }
        if viewer.offsets {
            frames.message(&Reply::Reached(self.end))?;
        }
        Ok(frames)
    }

    /// Queues the screen behind what those viewers already have waiting, so that they miss nothing.
    fn repaint(&mut self, is_due: impl Fn(&Viewer) -> bool) {
        let is_due = |it: &Viewer| !it.lossless && it.sync != ScreenSync::Stale && is_due(it);
        if self.viewers.iter().any(is_due)
            && let Some(paint) = self.terminal.as_mut().and_then(|it| it.restore(self.end))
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

//! The user's terminal: keys in, frames out, and lending it to another program.
//!
//! Nothing here reads in the background, so a terminal that is lent loses no key to us. Writes go
//! through the blocking pool, so one that has stopped reading holds up no task.

use std::future::pending;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use exeunt_detached::{blocking, ignore};
use exeunt_sys::failpoint;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use termina::{Event, Parser};
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};

/// Saves the title, and sets the alternate screen and bracketed paste. Without autowrap, a character that the terminal thinks
/// wider than we do cannot scroll the screen.
const ENTER: &[u8] = b"\x1b[22;2t\x1b[?1049h\x1b[?2004h\x1b[?7l";
const LEAVE: &[u8] = b"\x1b[m\x1b[?7h\x1b[?2004l\x1b[?1049l\x1b[?25h\x1b[23;2t";
/// A frame is a synchronized update, drawn with the cursor hidden.
const BEGIN_FRAME: &[u8] = b"\x1b[?2026h\x1b[?25l";
const END_FRAME: &[u8] = b"\x1b[?2026l";
const CLEAR: &[u8] = b"\x1b[m\x1b[2J";
const READ: usize = 64 << 10;

/// The terminal, which one party uses at a time: the console, or a program that it has started.
pub(crate) struct SharedTty {
    tty: Arc<Mutex<Tty>>,
    wanted: Notify,
}

/// Exclusive use of the terminal. When this is dropped, the console gets it back.
pub(crate) type TtyGuard = OwnedMutexGuard<Tty>;

impl SharedTty {
    /// `None` unless both standard input and standard output are terminals.
    pub(crate) fn open() -> io::Result<Option<Self>> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Ok(None);
        }
        let tty = Tty {
            input: Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned()?)?,
            parser: Parser::default(),
            resizes: signal(SignalKind::window_change())?,
            found: termios::tcgetattr(io::stdin())?,
            is_ours: false,
            shown: Buffer::default(),
            cursor: None,
            title: String::new(),
            alert: String::new(),
            writing: None,
        };
        Ok(Some(Self { tty: Arc::new(Mutex::new(tty)), wanted: Notify::new() }))
    }

    /// Waits until the terminal is free.
    pub(crate) async fn take(&self) -> TtyGuard {
        Arc::clone(&self.tty).lock_owned().await
    }

    /// Waits until somebody wants to borrow it.
    pub(crate) async fn wanted(&self) {
        self.wanted.notified().await;
    }

    /// Has the console let go of the terminal, and gives it as the console found it.
    pub(crate) async fn lend(&self) -> io::Result<TtyGuard> {
        // We join the lock's queue before we ask, so the console cannot take it straight back.
        let (mut tty, ()) = join(self.take(), async { self.wanted.notify_one() }).await;
        failpoint::reach_async("suspend").await?;
        tty.leave().await?;
        Ok(tty)
    }
}

pub(crate) struct Tty {
    input: Receiver,
    parser: Parser,
    resizes: Signal,
    /// The modes that we found, and will leave.
    found: Termios,
    is_ours: bool,
    shown: Buffer,
    cursor: Option<Position>,
    title: String,
    /// What goes out with the next frame, for the title and the bell.
    alert: String,
    writing: Option<BoxFuture<'static, io::Result<()>>>,
}

/// An event from the terminal.
pub(crate) enum TtyEvent {
    Input(Vec<Event>),
    Resized,
    /// It has taken the last frame.
    Drawn,
}

impl Tty {
    pub(crate) async fn enter(&mut self) -> io::Result<()> {
        failpoint::reach_async("resume").await?;
        let mut raw = self.found.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        self.forget_frame();
        if !self.is_ours {
            self.is_ours = true;
            self.write(ENTER.to_vec());
        }
        Ok(())
    }

    /// The modes are restored before anything that could wait.
    pub(crate) async fn leave(&mut self) -> io::Result<()> {
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.found)?;
        if self.is_ours {
            self.is_ours = false;
            self.write(LEAVE.to_vec());
        }
        self.written().await
    }

    /// Drops what was typed and not read, since it was meant for the program that had the terminal.
    pub(crate) fn discard_input(&self) {
        ignore(termios::tcflush(io::stdin(), QueueSelector::IFlush), "the next read will fail too");
    }

    /// Has the next frame drawn in full.
    pub(crate) fn forget_frame(&mut self) {
        self.shown = Buffer::default();
        self.title.clear();
    }

    /// Has the next frame set the window's title, which must be our own words, and ring the bell if asked to.
    pub(crate) fn alert(&mut self, title: String, rings: bool) {
        if self.title != title {
            self.alert = format!("\x1b]2;{title}\x1b\\");
            self.title = title;
        }
        self.alert.extend(rings.then_some('\x07'));
    }

    fn size(&self) -> Size {
        let size = termios::tcgetwinsize(io::stdout()).map(|it| Size::new(it.ws_col, it.ws_row));
        let known = size.into_iter().find(|size| size.width > 0 && size.height > 0);
        known.map_or(Size::new(80, 24), |it| Size::new(it.width.min(1000), it.height.min(1000)))
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.writing.is_some()
    }

    /// Sends what differs from the last frame. `paint` says where the cursor goes, if anywhere.
    pub(crate) fn draw(
        &mut self,
        paint: impl FnOnce(&mut Buffer) -> Option<Position>,
    ) -> io::Result<()> {
        let mut frame = Buffer::empty(Rect::from((Position::ORIGIN, self.size())));
        let cursor = paint(&mut frame);
        let mut bytes = BEGIN_FRAME.to_vec();
        if self.shown.area != frame.area {
            self.shown = Buffer::empty(frame.area);
            bytes.extend(CLEAR);
        }
        let mut changes = self.shown.diff_iter(&frame).peekable();
        // A console that previews its own worker would otherwise wake itself for ever.
        if changes.peek().is_none() && self.cursor == cursor && self.alert.is_empty() {
            return Ok(());
        }
        bytes.extend(std::mem::take(&mut self.alert).bytes());
        let mut backend = CrosstermBackend::new(&mut bytes);
        backend.draw(changes)?;
        if let Some(cursor) = cursor {
            backend.set_cursor_position(cursor)?;
            backend.show_cursor()?;
        }
        bytes.extend(END_FRAME);
        (self.shown, self.cursor) = (frame, cursor);
        self.write(bytes);
        Ok(())
    }

    /// Waits for the next thing that happens. This is safe to cancel, and fails once it hangs up.
    pub(crate) async fn next_event(&mut self) -> io::Result<TtyEvent> {
        let writing = async {
            match &mut self.writing {
                Some(writing) => writing.await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            written = writing => {
                self.writing = None;
                written.map(|()| TtyEvent::Drawn)
            }
            _ = self.resizes.recv() => {
                self.forget_frame();
                Ok(TtyEvent::Resized)
            }
            bytes = read(&self.input) => Ok(TtyEvent::Input(self.parse(&bytes?))),
        }
    }

    fn parse(&mut self, bytes: &[u8]) -> Vec<Event> {
        // Alt-] and Alt-Shift-P read as the start of a reply, which would swallow every later key.
        if !matches!(bytes, b"\x1b]" | b"\x1bP") {
            self.parser.parse(bytes, false);
        }
        std::iter::from_fn(|| self.parser.pop()).collect()
    }

    /// Writes after whatever is being written.
    fn write(&mut self, bytes: Vec<u8>) {
        let earlier = self.writing.take();
        let writing = async move {
            if let Some(earlier) = earlier {
                earlier.await?;
            }
            blocking("draw", move || write_now(&bytes)).await.map_err(io::Error::other)?
        };
        self.writing = Some(writing.boxed());
    }

    async fn written(&mut self) -> io::Result<()> {
        let Some(writing) = &mut self.writing else { return Ok(()) };
        let written = writing.await;
        self.writing = None;
        written
    }
}

/// For a console whose future is dropped, and which so never reaches its exit.
impl Drop for Tty {
    fn drop(&mut self) {
        if self.is_ours {
            let modes = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.found);
            let left = modes.map_err(io::Error::from).and_then(|()| write_now(LEAVE));
            ignore(left, "a terminal that has hung up has nothing to restore");
        }
    }
}

fn write_now(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

/// The shell shares this descriptor, so it must stay blocking. It is read only when it has input.
async fn read(input: &Receiver) -> io::Result<Vec<u8>> {
    let read_what_is_there = || {
        if poll(&mut [PollFd::new(input, PollFlags::IN)], Some(&Timespec::default()))? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let mut bytes = Vec::with_capacity(READ);
        match rustix::io::read(input, rustix::buffer::spare_capacity(&mut bytes))? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(bytes),
        }
    };
    loop {
        input.readable().await?;
        match input.try_io(read_what_is_there) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) => {}
            read => return read,
        }
    }
}

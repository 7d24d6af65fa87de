//! The worker's input, which viewers, scripts and the replies to terminal queries share under a lock.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{io, mem};

use exeunt_detached::{BoxError, describe, ignore};
use exeunt_pty_supervisor::{self as supervisor, Mode};
use exeunt_screen::{InputModes, Key, paste};
use exeunt_sys::Backoff;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, timeout};

use super::status::{FRAME_TIMEOUT, Readiness, Status};
use super::{Handover, Keeper};
use crate::backend::ScreenText;
use crate::holder::Slot;
use crate::{Delivery, HostError, Input};

/// A terminal that edits lines silently drops what is typed past this on one line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
/// How long a program that has just started gets to turn line editing off, before a long line is refused.
const MODE_TIMEOUT: Duration = Duration::from_secs(1);
/// Some programs take an Enter within 120 ms of a paste for a part of it, and most take a key that
/// closely follows Escape for one with Alt.
const PAUSE: Duration = Duration::from_millis(150);
/// How long a prompt's Enter waits for the program to draw the text.
const ECHO_TIMEOUT: Duration = Duration::from_secs(2);
/// How often the terminal's mode and unread input are polled, since the kernel reports no change.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The pauses between looks at whether a program has read the end of its input.
const EOF_POLL: Backoff = Backoff::new(POLL_INTERVAL, Duration::from_millis(250));
const ESCAPE: &[u8] = b"\x1b";

#[derive(Debug)]
pub(super) struct WorkerInput {
    /// Tokio's lock is fair, so input arrives in the order in which it was offered.
    keys: Mutex<InputState>,
    /// Counts the bytes written, so that a sender who waits for the lock can see progress.
    taken: AtomicU64,
    handover: Arc<Handover>,
}

#[derive(Debug)]
struct InputState {
    input: Option<supervisor::Input>,
    /// How much of an unfinished line scripts have sent.
    line: usize,
    /// Whether the last write was a script's Escape key.
    escaped: bool,
    /// Whether a viewer's last write stopped within a line.
    is_mid_line: bool,
}

impl WorkerInput {
    pub(super) fn new(input: Option<supervisor::Input>, handover: Arc<Handover>) -> Self {
        Self {
            keys: Mutex::new(InputState { input, line: 0, escaped: false, is_mid_line: false }),
            taken: AtomicU64::new(0),
            handover,
        }
    }

    /// Writes it all, however long that takes.
    pub(super) async fn pass(&self, bytes: &[u8]) -> io::Result<()> {
        let mut keys = self.keys.lock().await;
        (keys.line, keys.escaped) = (0, false);
        keys.is_mid_line = bytes.last().is_some_and(|last| !b"\r\n".contains(last));
        self.write_all(&mut keys, bytes).await
    }

    /// Closes a piped input that is still open, once `before` has run.
    pub(super) async fn close(&self, before: impl FnOnce()) {
        if let Some(input) = self.keys.lock().await.input.take() {
            before();
            self.handover.release(Slot::Stdin);
            drop(input);
        }
    }

    async fn write_all(&self, keys: &mut InputState, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(keys, bytes).await?..];
        }
        Ok(())
    }

    async fn write(&self, keys: &mut InputState, bytes: &[u8]) -> io::Result<usize> {
        let len = keys.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(bytes).await?;
        self.taken.fetch_add(len as u64, Relaxed);
        Ok(len)
    }

    /// Takes the lock, unless its holders make no progress for `stall_timeout`.
    async fn lock_unless_stalled(
        &self,
        stall_timeout: Duration,
    ) -> Option<MutexGuard<'_, InputState>> {
        let mut lock = std::pin::pin!(self.keys.lock());
        loop {
            let before = self.taken.load(Relaxed);
            match timeout(stall_timeout.max(PAUSE * 2), &mut lock).await {
                Ok(keys) => return Some(keys),
                Err(_) if self.taken.load(Relaxed) == before => return None,
                Err(_) => {}
            }
        }
    }
}

pub(super) async fn answer_queries(keeper: Arc<Keeper>) -> Result<(), Infallible> {
    loop {
        keeper.query_seen.notified().await;
        answer(&keeper, &mut *keeper.worker_input.keys.lock().await).await;
    }
}

/// Writes the pending replies to terminal queries, and says whether there were any.
async fn answer(keeper: &Keeper, keys: &mut InputState) -> bool {
    let answers = keeper.fanout.lock().take_answers();
    ignore(
        keeper.worker_input.write_all(keys, &answers).await,
        "whoever asked has closed the terminal",
    );
    !answers.is_empty()
}

/// Has each read of the terminal end at once from now on, as that of a closed pipe would.
///
/// A terminal's end of file is a key, which one read uses up and a change to raw mode destroys. So it is typed
/// whenever all else has been read. A program in raw mode gets it once, since it may mean something else there.
pub(super) async fn keep_at_eof(keeper: &Keeper) -> Result<Infallible, BoxError> {
    let (mut pauses, mut was_raw) = (EOF_POLL, false);
    loop {
        sleep(pauses.next_delay()).await;
        let mut keys = keeper.worker_input.keys.lock().await;
        let is_raw = keeper.control.mode()? == Mode::Raw;
        if !keeper.control.input_is_drained()? {
            continue;
        }
        if is_raw && mem::take(&mut keys.is_mid_line) {
            // A line editor takes the key for an end of file only on an empty line.
            keeper.worker_input.write_all(&mut keys, b"\n").await?;
            pauses.reset();
        } else if !(mem::replace(&mut was_raw, is_raw) && is_raw) {
            keys.input.as_mut().ok_or(InputError::Closed)?.send_eof().await?;
            pauses.reset();
        }
    }
}

/// Why an input stopped short.
#[derive(Debug, thiserror::Error)]
enum InputError {
    #[error("it took no input for {0:?}")]
    Stalled(Duration),
    #[error("it did not read the text within {0:?}, so Enter was not sent")]
    Unread(Duration),
    #[error("a dialog opened meanwhile, so Enter was not sent")]
    Dialog,
    #[error("it has ended")]
    Ended,
    #[error("its input is not open")]
    Closed,
    #[error(
        "its terminal is editing lines, and would drop all but {LONGEST_LINE} bytes of a longer one"
    )]
    LongLine,
    #[error("its input failed")]
    Failed(#[source] io::Error),
}

/// Writes one input, and counts the bytes written.
struct InputWriter<'a> {
    keeper: &'a Keeper,
    stall_timeout: Duration,
    is_prompt: bool,
    written: usize,
}

/// Writes a script's input whole, or says how much of it was written.
pub(super) async fn deliver(keeper: &Keeper, input: Input) -> Result<Delivery, HostError> {
    if input.eof && keeper.pty {
        let why = "a terminal's input cannot be closed; the key C-d ends it for most programs";
        return Err(HostError::Invalid(why.to_owned()));
    }
    if input.is_prompt && !keeper.pty {
        return Err(HostError::NoTerminal(keeper.id.clone()));
    }
    if input.is_prompt && input.text.trim_ascii().is_empty() {
        return Err(HostError::Invalid("a prompt cannot be empty".to_owned()));
    }
    let (stall_timeout, eof, is_prompt) = (input.patience, input.eof, input.is_prompt);
    let incomplete = |written, total, cause: InputError| {
        let cause = describe(&cause).to_string();
        HostError::InputIncomplete { id: keeper.id.clone(), written, total, cause }
    };
    let lock = tokio::select! {
        lock = keeper.worker_input.lock_unless_stalled(stall_timeout) => lock.ok_or(InputError::Stalled(stall_timeout)),
        _ = keeper.ended() => Err(InputError::Ended),
    };
    let mut keys = lock.map_err(|cause| incomplete(0, input.text.len(), cause))?;
    if is_prompt {
        let id = keeper.id.clone();
        match ask_status(keeper, |status, frame| status.readiness(frame, Instant::now())).await {
            Readiness::Ready => {}
            Readiness::Busy => return Err(HostError::Busy(id)),
            Readiness::Blocked(status) => {
                return Err(HostError::Blocked { id, status: status.into() });
            }
        }
    }

    let modes = keeper.fanout.lock().input_modes();
    let (strokes, enter) = encode(input, modes, keeper.pty)?;
    let total = strokes.iter().chain([&enter]).map(Vec::len).sum();
    let offset = keeper.progress.borrow().end;
    let mut writer = InputWriter { keeper, stall_timeout, is_prompt, written: 0 };
    let sent = tokio::select! {
        biased;
        sent = writer.send(&mut keys, &strokes, &enter, modes) => sent,
        _ = keeper.ended() => Err(InputError::Ended),
    };
    sent.map_err(|cause| incomplete(writer.written, total, cause))?;
    if eof {
        keeper.handover.release(Slot::Stdin);
        keys.input = None;
    }
    Ok(Delivery::new(offset, writer.written))
}

/// Asks about the status and the screen as they are now, or at the end of a frame that is being drawn.
async fn ask_status<T>(
    keeper: &Keeper,
    ask: impl FnOnce(&mut Status, Option<&ScreenText>) -> T,
) -> T {
    poll_until(FRAME_TIMEOUT, || !keeper.fanout.lock().is_drawing()).await;
    let mut fanout = keeper.fanout.lock();
    let frame = fanout.frame();
    ask(&mut fanout.status, frame.as_ref())
}

/// The text and each key, and apart from them the Enter that submits them.
fn encode(
    input: Input,
    modes: InputModes,
    pty: bool,
) -> Result<(Vec<Vec<u8>>, Vec<u8>), HostError> {
    let (mut body, mut enter) = (input.text, Vec::new());
    if input.submit {
        let line = body.strip_suffix(b"\r\n").or(body.strip_suffix(b"\n")).unwrap_or(&body);
        if pty {
            enter = Key::ENTER.encode(modes);
            body = match line {
                [] => Vec::new(),
                line => paste(line, modes)
                    .map_err(|it| HostError::Invalid(describe(&it).to_string()))?,
            };
        } else {
            body = [line, b"\n"].concat();
        }
    }
    // Keys go in one write as far as the next Escape.
    let mut strokes = vec![body];
    for key in input.keys.iter().map(|key| key.encode(modes)) {
        match strokes.last_mut() {
            Some(last) if !last.ends_with(ESCAPE) => last.extend(key),
            Some(_) | None => strokes.push(key),
        }
    }
    strokes.retain(|stroke| !stroke.is_empty());
    Ok((strokes, enter))
}

impl InputWriter<'_> {
    async fn send(
        &mut self,
        keys: &mut InputState,
        strokes: &[Vec<u8>],
        enter: &[u8],
        modes: InputModes,
    ) -> Result<(), InputError> {
        if keys.input.is_none() && !strokes.is_empty() {
            return Err(InputError::Closed);
        }
        let (longest, unfinished) =
            strokes.iter().fold((0, keys.line), |(longest, begun), stroke| {
                let (line, open) = line_lengths(begun, stroke);
                (line.max(longest), open)
            });
        if longest > LONGEST_LINE
            && !poll_until(MODE_TIMEOUT.min(self.stall_timeout), || !self.edits_lines()).await
        {
            return Err(InputError::LongLine);
        }
        keys.line = if self.edits_lines() && enter.is_empty() { unfinished } else { 0 };
        let progress = &self.keeper.progress;
        let output_end = || progress.borrow().end;
        let before_text = output_end();
        for stroke in strokes {
            if enter.is_empty() {
                self.expect_response(stroke.ends_with(b"\r") || stroke.ends_with(b"\n"));
            }
            self.write(keys, stroke).await?;
        }
        let needs_pause = !strokes.is_empty() && (modes.bracketed_paste || !self.edits_lines());
        if !enter.is_empty() && needs_pause {
            // A busy UI handles the text long after it has read it, and counts the pause from then.
            if self.is_prompt {
                poll_until(ECHO_TIMEOUT, || output_end() != before_text).await;
            }
            self.pause().await?;
            // A program that asks something on seeing the text would take Enter for the answer.
            if timeout(self.stall_timeout, answer(self.keeper, keys)).await == Ok(true) {
                self.pause().await?;
            }
        }
        if self.is_prompt && !ask_status(self.keeper, Status::begin_turn).await {
            return Err(InputError::Dialog);
        }
        if !enter.is_empty() {
            self.expect_response(true);
        }
        self.write(keys, enter).await
    }

    fn expect_response(&self, is_line: bool) {
        self.keeper.fanout.lock().status.expect_response(is_line, Instant::now());
    }

    /// Waits until the program has read its input, and a little longer, so that the next write is a
    /// separate read.
    async fn pause(&self) -> Result<(), InputError> {
        self.wait_until_read().await?;
        sleep(PAUSE).await;
        Ok(())
    }

    async fn write(&mut self, keys: &mut InputState, mut bytes: &[u8]) -> Result<(), InputError> {
        if !bytes.is_empty()
            && mem::replace(&mut keys.escaped, self.keeper.pty && bytes.ends_with(ESCAPE))
            && !self.edits_lines()
        {
            ignore(self.pause().await, "the next key may make the program read");
        }
        while !bytes.is_empty() {
            let written =
                timeout(self.stall_timeout, self.keeper.worker_input.write(keys, bytes)).await;
            let len = written
                .map_err(|_| InputError::Stalled(self.stall_timeout))?
                .map_err(InputError::Failed)?;
            self.written += len;
            bytes = &bytes[len..];
        }
        Ok(())
    }

    async fn wait_until_read(&self) -> Result<(), InputError> {
        let unread = || self.keeper.control.unread_input().unwrap_or(0);
        loop {
            // What was just written takes a moment to show in the count.
            sleep(POLL_INTERVAL).await;
            let before = unread();
            if before == 0 || self.edits_lines() {
                return Ok(());
            }
            if !poll_until(self.stall_timeout, || unread() != before).await {
                return Err(InputError::Unread(self.stall_timeout));
            }
            self.keeper.worker_input.taken.fetch_add(1, Relaxed);
        }
    }

    fn edits_lines(&self) -> bool {
        self.keeper.control.mode() == Ok(Mode::Canonical)
    }
}

/// The longest line that `bytes` make after `begun` bytes of one, and the one that they leave open.
fn line_lengths(begun: usize, bytes: &[u8]) -> (usize, usize) {
    // Enter, and the keys that end the input, kill the line or send a signal.
    let ends_line = |byte: &u8| b"\n\r\x03\x04\x15\x1a\x1c".contains(byte);
    let mut lines = bytes.split(ends_line).map(<[u8]>::len);
    let first = begun + lines.next().unwrap_or(0);
    lines.fold((first, first), |(longest, _), line| (longest.max(line), line))
}

async fn poll_until(limit: Duration, holds: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() >= limit {
            return false;
        }
        sleep(POLL_INTERVAL).await;
    }
    true
}

//! The worker's input. Viewers, scripts and the terminal's answers take turns at it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{io, mem};

use exeunt_detached::{describe, ignore};
use exeunt_pty_supervisor::{self as supervisor, Mode};
use exeunt_screen::{InputModes, Key, paste};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, timeout};

use super::Keeper;
use super::status::{FRAME_TIMEOUT, Readiness, Status};
use crate::backend::ScreenText;
use crate::{Delivery, HostError, Input};

/// A terminal that edits lines silently drops what is typed past this on one line.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };
/// How long a program that has just started gets to turn line editing off, before a long line is refused.
const MODE_PATIENCE: Duration = Duration::from_secs(1);
/// Some programs take an Enter within 120 ms of a paste for a part of it, and most take a key that
/// closely follows Escape for one with Alt.
const PAUSE: Duration = Duration::from_millis(150);
/// How long a prompt's Enter waits for the program to draw the text.
const ECHO_TIMEOUT: Duration = Duration::from_secs(2);
/// The kernel tells nobody when a terminal's input is read or its mode changes.
const LOOK_EVERY: Duration = Duration::from_millis(10);
const ESCAPE: &[u8] = b"\x1b";

#[derive(Debug)]
pub(super) struct Keyboard {
    /// Tokio's lock is fair, so input arrives in the order in which it was offered.
    keys: Mutex<Keys>,
    /// The count of all bytes written, by which one who waits for a turn sees progress.
    taken: AtomicU64,
}

#[derive(Debug)]
struct Keys {
    input: Option<supervisor::Input>,
    /// How much of an unfinished line scripts have sent.
    line: usize,
    /// The last that was written is a script's Escape.
    escaped: bool,
}

impl Keyboard {
    pub(super) fn new(input: Option<supervisor::Input>) -> Self {
        Self { keys: Mutex::new(Keys { input, line: 0, escaped: false }), taken: AtomicU64::new(0) }
    }

    /// Writes it all, however long that takes.
    pub(super) async fn pass(&self, bytes: &[u8]) -> io::Result<()> {
        let mut keys = self.keys.lock().await;
        (keys.line, keys.escaped) = (0, false);
        self.write_all(&mut keys, bytes).await
    }

    /// Closes a piped input that is still open, once `before` has run.
    pub(super) async fn close(&self, before: impl FnOnce()) {
        if let Some(input) = self.keys.lock().await.input.take() {
            before();
            drop(input);
        }
    }

    async fn write_all(&self, keys: &mut Keys, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.write(keys, bytes).await?..];
        }
        Ok(())
    }

    async fn write(&self, keys: &mut Keys, bytes: &[u8]) -> io::Result<usize> {
        let len = keys.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(bytes).await?;
        self.taken.fetch_add(len as u64, Relaxed);
        Ok(len)
    }

    /// Waits for as long as those ahead are getting somewhere.
    async fn turn(&self, patience: Duration) -> Option<MutexGuard<'_, Keys>> {
        let mut turn = std::pin::pin!(self.keys.lock());
        loop {
            let before = self.taken.load(Relaxed);
            match timeout(patience.max(PAUSE * 2), &mut turn).await {
                Ok(keys) => return Some(keys),
                Err(_) if self.taken.load(Relaxed) == before => return None,
                Err(_) => {}
            }
        }
    }
}

pub(super) async fn answer_queries(keeper: Arc<Keeper>) -> Result<(), Infallible> {
    loop {
        keeper.asked.notified().await;
        answer(&keeper, &mut *keeper.keyboard.keys.lock().await).await;
    }
}

/// Says whether there was anything to answer.
async fn answer(keeper: &Keeper, keys: &mut Keys) -> bool {
    let answers = keeper.stage.lock().take_answers();
    ignore(
        keeper.keyboard.write_all(keys, &answers).await,
        "whoever asked has closed the terminal",
    );
    !answers.is_empty()
}

/// Why an input stopped short.
#[derive(Debug, thiserror::Error)]
enum Short {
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

/// An input as bytes, and how far it has come.
struct Sending<'a> {
    keeper: &'a Keeper,
    patience: Duration,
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
    let (patience, eof, is_prompt) = (input.patience, input.eof, input.is_prompt);
    let short = |written, total, cause: Short| {
        let cause = describe(&cause).to_string();
        HostError::InputIncomplete { id: keeper.id.clone(), written, total, cause }
    };
    let turn = tokio::select! {
        turn = keeper.keyboard.turn(patience) => turn.ok_or(Short::Stalled(patience)),
        _ = keeper.ended() => Err(Short::Ended),
    };
    let mut keys = turn.map_err(|cause| short(0, input.text.len(), cause))?;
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

    let modes = keeper.stage.lock().input_modes();
    let (strokes, enter) = encode(input, modes, keeper.pty)?;
    let total = strokes.iter().chain([&enter]).map(Vec::len).sum();
    let offset = keeper.progress.borrow().end;
    let mut sending = Sending { keeper, patience, is_prompt, written: 0 };
    let sent = tokio::select! {
        biased;
        sent = sending.send(&mut keys, &strokes, &enter, modes) => sent,
        _ = keeper.ended() => Err(Short::Ended),
    };
    sent.map_err(|cause| short(sending.written, total, cause))?;
    if eof {
        keys.input = None;
    }
    Ok(Delivery::new(offset, sending.written))
}

/// Asks about the status and the screen as they are now, or at the end of a frame that is being drawn.
async fn ask_status<T>(
    keeper: &Keeper,
    ask: impl FnOnce(&mut Status, Option<&ScreenText>) -> T,
) -> T {
    until(FRAME_TIMEOUT, || !keeper.stage.lock().is_drawing()).await;
    let mut stage = keeper.stage.lock();
    let frame = stage.frame();
    ask(&mut stage.status, frame.as_ref())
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

impl Sending<'_> {
    async fn send(
        &mut self,
        keys: &mut Keys,
        strokes: &[Vec<u8>],
        enter: &[u8],
        modes: InputModes,
    ) -> Result<(), Short> {
        if keys.input.is_none() && !strokes.is_empty() {
            return Err(Short::Closed);
        }
        let (longest, unfinished) =
            strokes.iter().fold((0, keys.line), |(longest, begun), stroke| {
                let (line, open) = line_lengths(begun, stroke);
                (line.max(longest), open)
            });
        if longest > LONGEST_LINE
            && !until(MODE_PATIENCE.min(self.patience), || !self.edits_lines()).await
        {
            return Err(Short::LongLine);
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
                until(ECHO_TIMEOUT, || output_end() != before_text).await;
            }
            self.pause().await?;
            // A program that asks something on seeing the text would take Enter for the answer.
            if timeout(self.patience, answer(self.keeper, keys)).await == Ok(true) {
                self.pause().await?;
            }
        }
        if self.is_prompt && !ask_status(self.keeper, Status::begin_turn).await {
            return Err(Short::Dialog);
        }
        if !enter.is_empty() {
            self.expect_response(true);
        }
        self.write(keys, enter).await
    }

    fn expect_response(&self, is_line: bool) {
        self.keeper.stage.lock().status.expect_response(is_line, Instant::now());
    }

    /// Waits until what comes next will be a read of its own, and a late one.
    async fn pause(&self) -> Result<(), Short> {
        self.wait_until_read().await?;
        sleep(PAUSE).await;
        Ok(())
    }

    async fn write(&mut self, keys: &mut Keys, mut bytes: &[u8]) -> Result<(), Short> {
        if !bytes.is_empty()
            && mem::replace(&mut keys.escaped, self.keeper.pty && bytes.ends_with(ESCAPE))
            && !self.edits_lines()
        {
            ignore(self.pause().await, "the next key may be the one that rouses the program");
        }
        while !bytes.is_empty() {
            let written = timeout(self.patience, self.keeper.keyboard.write(keys, bytes)).await;
            let len = written.map_err(|_| Short::Stalled(self.patience))?.map_err(Short::Failed)?;
            self.written += len;
            bytes = &bytes[len..];
        }
        Ok(())
    }

    async fn wait_until_read(&self) -> Result<(), Short> {
        let unread = || self.keeper.control.unread_input().unwrap_or(0);
        loop {
            // What was just written takes a moment to show in the count.
            sleep(LOOK_EVERY).await;
            let before = unread();
            if before == 0 || self.edits_lines() {
                return Ok(());
            }
            if !until(self.patience, || unread() != before).await {
                return Err(Short::Unread(self.patience));
            }
            self.keeper.keyboard.taken.fetch_add(1, Relaxed);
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

async fn until(limit: Duration, holds: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() >= limit {
            return false;
        }
        sleep(LOOK_EVERY).await;
    }
    true
}

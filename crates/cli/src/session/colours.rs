//! Asking the user's terminal what it looks like.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use exeunt_detached::ignore;
use exeunt_screen::{Appearance, AppearanceWatch};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FlockOperation, Mode, OFlags, flock};
use rustix::termios::{self, LocalModes, OptionalActions};

use crate::os;
use crate::out::note;

/// How long a terminal on this machine gets for its first answer. A real one gives it, so this is only ever
/// waited for on a PTY that is no terminal.
const FIRST_ANSWER: Duration = Duration::from_millis(400);
/// How long one gets that is behind ssh, or has begun to answer. An answer that comes later goes to the shell.
const ALL_ANSWERS: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(2);

/// The questions to the user's terminal, and its answers so far.
#[derive(Debug, Default)]
pub(crate) struct Colours {
    pub(super) watch: AppearanceWatch,
    asked_at: Option<Instant>,
    /// What the user typed while we waited.
    pub(super) typed: Vec<u8>,
}

impl Colours {
    /// Asks, and waits for the answers. It does not ask a terminal that somebody else is using: one that is not
    /// ours, not editing lines, or has input waiting.
    pub(crate) fn probe() -> Self {
        let mut colours = Self::default();
        ignore(colours.ask_and_wait(), "the worker's terminal has the default colours");
        colours
    }

    /// What is known of the terminal, with its cells as they are now.
    pub(crate) fn appearance(&self) -> Appearance {
        let mut appearance = self.watch.appearance();
        appearance.cell = os::terminal_cell();
        appearance
    }

    /// The questions, unless they have been asked and the theme has not changed since.
    pub(super) fn questions(&mut self) -> Option<Vec<u8>> {
        let can_answer = env::var_os("TERM").is_some_and(|term| term != "dumb" && !term.is_empty());
        (can_answer && (self.asked_at.is_none() || self.watch.is_outdated())).then(|| {
            self.asked_at = Some(Instant::now());
            self.watch.ask()
        })
    }

    /// Appends to `keys` all of `input` but the answers. Gives the appearance once they are complete.
    pub(super) fn take_answers(&mut self, input: &[u8], keys: &mut Vec<u8>) -> Option<Appearance> {
        let was_waiting = self.watch.is_waiting();
        self.watch.feed(input, keys);
        (was_waiting && !self.watch.is_waiting()).then(|| self.appearance())
    }

    /// Reads the answers that are still due from a terminal that is not editing lines, so that they do not reach
    /// the shell.
    pub(super) fn wait(&mut self) -> io::Result<()> {
        let Some(asked_at) = self.asked_at.filter(|_| self.watch.is_waiting()) else {
            return Ok(());
        };
        let (mut terminal, mut buffer) = (File::from(os::own_terminal(OFlags::RDONLY)?), [0; 1024]);
        while self.watch.is_waiting() {
            let limit = if self.watch.appearance().is_unknown() && env::var_os("SSH_TTY").is_none()
            {
                FIRST_ANSWER
            } else {
                ALL_ANSWERS
            };
            let left = Timespec::try_from(limit.saturating_sub(asked_at.elapsed()))
                .map_err(io::Error::other)?;
            if rustix::io::retry_on_intr(|| {
                poll(&mut [PollFd::new(&terminal, PollFlags::IN)], Some(&left))
            })? == 0
            {
                break;
            }
            match terminal.read(&mut buffer)? {
                0 => break,
                len => self.watch.feed(&buffer[..len], &mut self.typed),
            }
        }
        Ok(())
    }

    fn ask_and_wait(&mut self) -> io::Result<()> {
        let (stdin, stderr) = (io::stdin(), io::stderr());
        let stream = if stdin.is_terminal() { stdin.as_fd() } else { stderr.as_fd() };
        if !os::is_foreground_of(stream)? {
            return Ok(());
        }
        // Commands that start together would take each other's modes for the terminal's own.
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mut terminal = File::from(rustix::fs::open(
            termios::ttyname(stream, Vec::new())?,
            flags,
            Mode::empty(),
        )?);
        let began = Instant::now();
        while let Err(error) = flock(&terminal, FlockOperation::NonBlockingLockExclusive) {
            if began.elapsed() >= FIRST_ANSWER {
                return Err(error.into());
            }
            thread::sleep(LOCK_POLL);
        }

        let before = termios::tcgetattr(&terminal)?;
        if !before.local_modes.contains(LocalModes::ICANON) {
            return Ok(());
        }
        let quiet = os::without_line_editing(&before);
        // Whole lines are looked for first, since a change of mode would join them.
        if rustix::io::ioctl_fionread(&terminal)? > 0 {
            return Ok(());
        }
        termios::tcsetattr(&terminal, OptionalActions::Now, &quiet)?;
        let is_idle = rustix::io::ioctl_fionread(&terminal) == Ok(0);
        let questions = is_idle.then(|| self.questions()).flatten();
        let asked =
            questions.map_or(Ok(()), |it| terminal.write_all(&it).and_then(|()| self.wait()));
        // A pager later in the pipeline may have set its own modes meanwhile.
        if termios::tcgetattr(&terminal)?.local_modes == quiet.local_modes {
            termios::tcsetattr(&terminal, OptionalActions::Now, &before)?;
        }
        asked
    }
}

/// Gives what was typed, and that no worker has taken, back to the terminal.
impl Drop for Colours {
    fn drop(&mut self) {
        let typed = mem::take(&mut self.typed);
        if !typed.is_empty()
            && os::own_terminal(OFlags::RDWR).and_then(|it| os::unread(it, &typed)).is_err()
        {
            note("what you typed while the terminal was being asked for its colours is lost");
        }
    }
}

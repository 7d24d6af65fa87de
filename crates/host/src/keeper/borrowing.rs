//! The keeper's side of a [`Loan`]: when to ask for a viewer's terminal, and what to do with it.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use exeunt_detached::ignore;
use exeunt_screen::{DetachKey, Leave};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, Sleep, sleep};

use crate::link::{Frames, Lane};
use crate::protocol::Reply;
use crate::{Ask, Loan, Returned};

/// Loans follow each other for this long after a key. Then an idle viewer is left to sleep.
const TYPING: Duration = Duration::from_secs(2);
/// More output than this at once is no echo, and goes through the viewer.
const MAX_ECHO: usize = 2 << 10;
/// The most that is drawn in one loan, since a copy is kept for the viewer.
const MAX_DRAWN: usize = 16 << 10;
/// This much input at once is a paste.
const MAX_KEYS: usize = 256;
const CTRL_C: u8 = 0x03;

#[derive(Debug)]
pub(super) struct Borrower {
    /// Absent if the viewer has offered nothing that we can open.
    offer: Option<Loan>,
    asks: u64,
    last_key: Option<Instant>,
    /// While input waits for the worker we read no more, so the viewer must look for the detach key.
    pub is_passing: bool,
    term: Option<Term>,
}

/// From the asking until the viewer is next sent anything.
#[derive(Debug)]
struct Term {
    end: Pin<Box<Sleep>>,
    hold: Hold,
    returned: Returned,
}

#[derive(Debug)]
enum Hold {
    Asked,
    /// It is watched for input alone, since the terminal's reader would wake us for each echo.
    Held(Receiver, DetachKey),
    GivenUp,
}

impl Borrower {
    pub(super) fn new(offer: Option<Loan>) -> Self {
        Self { offer, asks: 0, last_key: None, is_passing: false, term: None }
    }

    pub(super) fn note_key(&mut self) {
        self.last_key = Some(Instant::now());
    }

    /// Takes the terminal, unless the viewer has been sent something since that ask.
    pub(super) fn accept(&mut self, ask: Ask) {
        if let Some(term @ Term { hold: Hold::Asked, .. }) = &mut self.term
            && let Some(loan) = &self.offer
            && ask == Ask(self.asks)
        {
            match loan.open().and_then(Receiver::from_owned_fd_unchecked) {
                Ok(terminal) => term.hold = Hold::Held(terminal, loan.detach),
                failed => {
                    (term.hold, self.offer) = (Hold::GivenUp, None);
                    ignore(failed, "the viewer goes on using its terminal itself");
                }
            }
        }
    }

    /// The next whole keys from the terminal. On reading anything else, this gives the terminal up.
    pub(super) fn poll_keys(&mut self, cx: &mut Context<'_>) -> Poll<(Lane, BytesMut)> {
        let Some(term) = &mut self.term else { return Poll::Pending };
        let Hold::Held(terminal, detach) = &term.hold else { return Poll::Pending };
        let mut buffer = [0; MAX_KEYS];
        let read = loop {
            let ready = ready!(terminal.poll_read_ready(cx));
            match ready.and_then(|()| term.read(terminal, &mut buffer)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => break read,
            }
        };
        let len = *read.as_ref().unwrap_or(&0);
        ignore(read, "the viewer finds out for itself what has become of its terminal");

        let (mut watch, mut keys) = (detach.watch(), Vec::new());
        let found = watch.feed(&buffer[..len], &mut keys);
        // The viewer must learn of an interrupt, to pass it to its own caller if the worker dies of it.
        let is_plain = !found.detach && !keys.contains(&CTRL_C);
        if (1..MAX_KEYS).contains(&len) && is_plain && watch.is_between_keys() {
            return Poll::Ready((
                if found.typed { Lane::Main } else { Lane::Side },
                keys[..].into(),
            ));
        }
        (term.hold, term.returned.unread) = (Hold::GivenUp, buffer[..len].to_vec());
        Poll::Pending
    }

    /// Ready when the viewer is due to be told that the loan is over.
    ///
    /// This is not woken by the other methods: poll it after them.
    pub(super) fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.term {
            Some(Term { hold: Hold::GivenUp, .. }) => Poll::Ready(()),
            Some(Term { hold: Hold::Asked | Hold::Held(..), end, .. }) => end.as_mut().poll(cx),
            None => Poll::Pending,
        }
    }

    /// Draws the backlog if it can, and gives what is to be sent instead.
    pub(super) fn divert(&mut self, mut backlog: Frames) -> io::Result<Frames> {
        if let Some(term) = &mut self.term {
            term.draw(&mut backlog);
            if backlog.is_empty() && term.is_running() {
                return Ok(backlog);
            }
        }
        // To ask again at once for a terminal that we never had or gave up would keep it from its viewer.
        let was_held = matches!(self.term, Some(Term { hold: Hold::Held(..), .. }));
        let is_due = if backlog.is_empty() { was_held } else { backlog.len() <= MAX_ECHO };
        let mut frames = self.give_back(backlog)?;
        let is_typing = self.last_key.is_some_and(|key| key.elapsed() < TYPING);
        if self.offer.is_some() && is_typing && is_due && !self.is_passing {
            self.asks += 1;
            frames.message(&Reply::Wanted(Ask(self.asks)))?;
            let (end, returned) = (Box::pin(sleep(Loan::TERM)), Returned::default());
            self.term = Some(Term { end, hold: Hold::Asked, returned });
        }
        Ok(frames)
    }

    /// Lets go of the terminal, and puts the account of any loan before the backlog.
    pub(super) fn give_back(&mut self, backlog: Frames) -> io::Result<Frames> {
        let Some(Term { returned, .. }) = self.term.take() else { return Ok(backlog) };
        let mut frames = Frames::default();
        frames.message(&Reply::Returned(returned))?;
        frames.append(backlog);
        Ok(frames)
    }
}

impl Term {
    /// This asks the clock and not the timer, which knows nothing yet when we resume from a stop.
    fn is_running(&self) -> bool {
        !matches!(self.hold, Hold::GivenUp) && Instant::now() < self.end.deadline()
    }

    /// Reads nothing unless the terminal is still the viewer's to lend.
    fn read(&self, terminal: &Receiver, buffer: &mut [u8]) -> io::Result<usize> {
        // A shell that takes over from a suspended viewer sets one of these, and the keys are its own.
        let cooked = LocalModes::ICANON | LocalModes::ISIG;
        if tcgetattr(terminal)?.local_modes.intersects(cooked) || !self.is_running() {
            return Ok(0);
        }
        let mut len = None;
        // One read empties a raw terminal or ends the loan, so a second need not find that out.
        let Err(error) = terminal.try_io::<Infallible>(|| {
            len = Some(rustix::io::read(terminal, buffer)?);
            Err(io::ErrorKind::WouldBlock.into())
        });
        len.ok_or(error)
    }

    /// Leaves in the backlog whatever it does not draw.
    fn draw(&mut self, backlog: &mut Frames) {
        if let Hold::Held(terminal, _) = &self.hold
            && let Some(echo) = backlog.only_bytes(Lane::Main)
            && echo.len() <= MAX_ECHO.min(MAX_DRAWN - self.returned.drawn.len())
            && Leave::only_draws(echo)
            && self.is_running()
        {
            let written = rustix::io::write(terminal, echo);
            let (drawn, rest) = echo.split_at(written.unwrap_or(0));
            ignore(written, "the viewer waits for its terminal, or finds that it has hung up");
            self.returned.drawn.extend(drawn);
            let mut left = Frames::default();
            left.bytes(Lane::Main, rest);
            *backlog = left;
        }
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::fs::File;
    use std::io::Read;

    use rustix_openpty::{Pty, openpty};
    use tokio::time::advance;

    use super::*;

    /// A borrower that has just echoed a key through its viewer, and asked for the first time.
    fn asking() -> (Borrower, Pty) {
        let pty = openpty(None, None).unwrap();
        let mut borrower = Borrower::new(Loan::new(&pty.user, DetachKey::default()).ok());
        borrower.note_key();
        assert!(sent(&mut borrower, "a").ends_with(r#"{"wanted":1}"#));
        (borrower, pty)
    }

    fn sent(borrower: &mut Borrower, output: &str) -> String {
        let mut backlog = Frames::default();
        backlog.bytes(Lane::Main, output.as_bytes());
        String::from_utf8_lossy(borrower.divert(backlog).unwrap().wire()).into_owned()
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_that_output_has_overtaken_lends_nothing() {
        let (mut borrower, _pty) = asking();
        assert!(sent(&mut borrower, "B").contains('B'));
        borrower.accept(Ask(1));
        assert!(sent(&mut borrower, "C").contains('C'));
        borrower.accept(Ask(3));
        assert_eq!(sent(&mut borrower, "D"), "");
    }

    #[tokio::test(start_paused = true)]
    async fn the_term_counts_from_the_asking() {
        let (mut borrower, _pty) = asking();
        advance(Loan::TERM).await;
        borrower.accept(Ask(1));
        assert!(sent(&mut borrower, "LATE").contains("LATE"));
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_asked_in_a_flood_behind_waiting_input_or_of_an_idle_viewer() {
        let (mut borrower, _pty) = asking();
        assert!(!sent(&mut borrower, &"x".repeat(MAX_ECHO + 1)).contains("wanted"));
        borrower.is_passing = true;
        assert!(!sent(&mut borrower, "x").contains("wanted"));
        borrower.is_passing = false;
        assert!(sent(&mut borrower, "x").contains("wanted"));
        advance(TYPING).await;
        assert!(!sent(&mut borrower, "x").contains("wanted"));
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_loan_that_ran_its_term_is_renewed() {
        let (mut borrower, _pty) = asking();
        borrower.accept(Ask(1));
        advance(Loan::TERM).await;
        assert!(sent(&mut borrower, "").contains("wanted"));
        advance(Loan::TERM).await;
        let unanswered = sent(&mut borrower, "");
        assert!(unanswered.contains("returned") && !unanswered.contains("wanted"));
    }

    #[tokio::test(start_paused = true)]
    async fn what_a_stalled_terminal_does_not_take_goes_to_the_viewer() {
        let (mut borrower, Pty { controller, user }) = asking();
        // No loan reaches its limit, so output is sent only once the terminal is full.
        let (line, mut lines) = ("#".repeat(999), 0);
        let rest = loop {
            borrower.accept(Ask(borrower.asks));
            lines += 1;
            // A frame's length may read as one more, but its kind comes between.
            match sent(&mut borrower, &line).split(|it| it != '#').map(str::len).max().unwrap() {
                0 => assert!(sent(&mut borrower, "\x1b=").contains("returned")),
                rest => break rest,
            }
        };
        drop((borrower, user));
        let mut drawn = Vec::new();
        File::from(controller).read_to_end(&mut drawn).expect_err("a master ends with EIO");
        assert_eq!(drawn.len() + rest, lines * line.len());
    }
}

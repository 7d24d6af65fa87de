//! The search of one worker's output for text, as lines and as a screen.

use exeunt_screen::{Checkpoint, Size, TextFinder};

use crate::Stream;

/// The offset from which to look for what comes next, and the text that matched.
pub(super) type Found = (u64, String);

pub(super) struct Search {
    /// Only what is written past this counts.
    after: u64,
    /// Each stream has lines of its own, which a write to the other does not break.
    stdout: TextFinder,
    stderr: TextFinder,
    /// Absent on pipes.
    screen: Option<ScreenFinder>,
}

impl Search {
    /// On a terminal, the output must be given from the offset of `from` on. What comes before `after` shows
    /// where the cursor is, and what is stale.
    pub(super) fn new(mut finder: TextFinder, from: Option<&Checkpoint>, after: u64) -> Self {
        let screen = from.map(|from| {
            finder.resize(from.size);
            let mut screen = ScreenFinder::new(&finder, from.size);
            screen.feed_context(from.state.as_bytes());
            screen
        });
        Self { after, stderr: finder.clone(), stdout: finder, screen }
    }

    /// Gives a match that the screen showed until the resize.
    pub(super) fn resize(&mut self, size: Size) -> Option<String> {
        self.stdout.resize(size);
        self.screen.as_mut()?.resize(size)
    }

    /// Reads output that more may follow at once, so its unfinished line is not searched yet.
    pub(super) fn feed(&mut self, offset: u64, stream: Stream, bytes: &[u8]) -> Option<Found> {
        let stale = self.after.saturating_sub(offset).min(bytes.len() as u64);
        let (context, bytes) = bytes.split_at(stale as usize);
        let finder = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        let in_lines = find(finder, bytes);
        let on_screen = self.screen.as_mut().and_then(|screen| {
            screen.feed_context(context);
            screen.feed(&bytes[..in_lines.as_ref().map_or(bytes.len(), |(len, _)| *len)])
        });
        on_screen.or(in_lines).map(|(len, text)| (offset + stale + len as u64, text))
    }

    /// Searches the unfinished lines and the screen, when there is no more output for now.
    pub(super) fn at_rest(&mut self) -> Option<String> {
        let in_lines = self.stdout.feed(&[]).or_else(|| self.stderr.feed(&[]));
        in_lines.or_else(|| self.screen.as_mut()?.search())
    }

    /// Passes over output that is missing up to `end`. Gives a match that ended just before it.
    pub(super) fn skip_gap(&mut self, end: u64) -> Option<String> {
        self.screen.iter_mut().for_each(ScreenFinder::skip_gap);
        if end <= self.after {
            return None;
        }
        self.stdout.skip_gap().or_else(|| self.stderr.skip_gap())
    }
}

/// The match, and the length of `bytes` up to the end of its line.
fn find(finder: &mut TextFinder, bytes: &[u8]) -> Option<(usize, String)> {
    let mut before = finder.clone();
    let text = finder.feed_part(bytes)?;
    let mut len = 0;
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        len += line.len();
        if before.feed_part(line).is_some() {
            break;
        }
    }
    Some((len, text))
}

#[cfg(feature = "emulator")]
use exeunt_screen::ScreenFinder;

/// A build without the emulator has no screen to search.
#[cfg(not(feature = "emulator"))]
struct ScreenFinder;

#[cfg(not(feature = "emulator"))]
impl ScreenFinder {
    fn new(_finder: &TextFinder, _size: Size) -> Self {
        Self
    }

    fn resize(&mut self, _size: Size) -> Option<String> {
        None
    }

    fn feed_context(&mut self, _output: &[u8]) {}

    fn feed(&mut self, _output: &[u8]) -> Option<(usize, String)> {
        None
    }

    fn search(&mut self) -> Option<String> {
        None
    }

    fn skip_gap(&mut self) {}
}

//! The hyperlinks (OSC 8) that cells refer to by number.

/// A longer link, with its id, is dropped.
pub(super) const MAX_LINK: usize = 4096;
/// At either limit the older half of the links is forgotten.
const MAX_LINKS: usize = 1024;
const MAX_BYTES: usize = 256 << 10;
/// How many of the newest links are searched for one that a redrawn frame repeats.
const REUSED: usize = 32;

/// Each link's parameters, a semicolon and its address, oldest first.
#[derive(Debug, Clone, Default)]
pub(super) struct Links {
    all: Vec<Box<str>>,
    bytes: usize,
}

impl Links {
    pub(super) fn get(&self, number: u16) -> Option<&str> {
        self.all.get(usize::from(number).checked_sub(1)?).map(|link| &**link)
    }

    /// The link's number, which is never 0.
    pub(super) fn add(&mut self, link: &str) -> u16 {
        let age = self.all.iter().rev().take(REUSED).position(|known| **known == *link);
        if age.is_none() {
            self.all.push(link.into());
            self.bytes += link.len();
        }
        (self.all.len() - age.unwrap_or(0)) as u16
    }

    /// Makes room if there is none. Gives the amount by which the numbers of the rest have dropped.
    pub(super) fn make_room(&mut self) -> Option<u16> {
        let half = self.all.len() / 2;
        (self.all.len() >= MAX_LINKS || self.bytes >= MAX_BYTES).then(|| {
            self.bytes -= self.all.drain(..half).map(|link| link.len()).sum::<usize>();
            half as u16
        })
    }
}

//! The parts of one control sequence: `ESC [`, a prefix, parameters, an intermediate and an action.

/// A sequence with more parameters and subparameters than this is malformed.
const MAX_PARAMS: usize = 32;

/// A parsed control sequence.
#[derive(Debug, Clone, Default)]
pub(crate) struct Csi {
    /// One of `<=>?`, or 0.
    pub(crate) prefix: u8,
    /// A byte from space to `/`, or 0.
    pub(crate) intermediate: u8,
    pub(crate) action: u8,
    values: [u16; MAX_PARAMS],
    len: usize,
    /// Bit `n` is set if a colon comes before value `n`.
    joined: u64,
}

impl Csi {
    /// Reads the sequence that `bytes`, which follow `ESC [`, begin with. Gives its length, or
    /// `None` if it is unfinished or malformed.
    #[inline]
    pub(crate) fn parse(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        (self.prefix, self.intermediate, self.len, self.joined) = (0, 0, 0, 0);
        if let prefix @ b'<'..=b'?' = *bytes.first()? {
            self.prefix = prefix;
            at = 1;
        }
        let mut byte = loop {
            let mut value = 0u32;
            let after = loop {
                let byte = *bytes.get(at)?;
                at += 1;
                if !byte.is_ascii_digit() {
                    break byte;
                }
                value = (value * 10 + u32::from(byte - b'0')).min(u16::MAX.into());
            };
            *self.values.get_mut(self.len)? = value as u16;
            self.len += 1;
            match after {
                b';' => {}
                b':' => self.joined |= 1 << self.len,
                _ => break after,
            }
        };
        if let b' '..=b'/' = byte {
            self.intermediate = byte;
            byte = *bytes.get(at)?;
            at += 1;
        }
        self.action = byte;
        matches!(byte, b'@'..=b'~').then_some(at)
    }

    /// What tells one command from another.
    pub(crate) fn command(&self) -> (u8, u8, u8) {
        (self.prefix, self.intermediate, self.action)
    }

    /// Every value, subparameters included. There is at least one; an omitted value is 0.
    pub(crate) fn values(&self) -> &[u16] {
        &self.values[..self.len]
    }

    /// Value `index`, or 0.
    pub(crate) fn value(&self, index: usize) -> u16 {
        self.values().get(index).copied().unwrap_or(0)
    }

    /// Value `index` as a count or a position, where 0 means 1.
    pub(crate) fn count(&self, index: usize) -> usize {
        self.value(index).max(1).into()
    }

    /// Each parameter with its subparameters.
    #[inline]
    pub(crate) fn groups(&self) -> impl Iterator<Item = &[u16]> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let start = at;
            at += 1 + (self.joined >> (at + 1).min(63)).trailing_ones() as usize;
            self.values().get(start..at)
        })
    }
}

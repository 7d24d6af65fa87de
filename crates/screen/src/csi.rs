//! The parts of one control sequence: `ESC [`, a prefix, parameters, an intermediate and an action.

/// A sequence with more parameters and subparameters than this is malformed.
const MAX_PARAMS: usize = 32;

/// A parsed control sequence.
#[derive(Debug, Clone, Default)]
pub(crate) struct Csi {
    /// The bytes of [`command`](Self::command). Stored apart, they would stall the load of them all.
    command: u32,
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
        let (prefix, mut at) = match *bytes.first()? {
            prefix @ b'<'..=b'?' => (prefix, 1),
            _ => (0, 0),
        };
        let (mut len, mut joined) = (0, 0);
        let after = loop {
            let mut value = 0u32;
            let after = loop {
                let byte = *bytes.get(at)?;
                at += 1;
                if !byte.is_ascii_digit() {
                    break byte;
                }
                let digit = u32::from(byte - b'0');
                value = (value * 10 + digit).min(u16::MAX.into());
            };
            *self.values.get_mut(len)? = value as u16;
            len += 1;
            match after {
                b';' => {}
                b':' => joined |= 1 << len,
                _ => break after,
            }
        };
        let (intermediate, action, at) = match after {
            b' '..=b'/' => (after, *bytes.get(at)?, at + 1),
            _ => (0, after, at),
        };
        self.command = u32::from_le_bytes([prefix, intermediate, action, 0]);
        (self.len, self.joined) = (len, joined);
        matches!(action, b'@'..=b'~').then_some(at)
    }

    /// What tells one command from another: a prefix from `<=>?` or 0, an intermediate from space
    /// to `/` or 0, and the action.
    pub(crate) fn command(&self) -> (u8, u8, u8) {
        let [prefix, intermediate, action, _] = self.command.to_le_bytes();
        (prefix, intermediate, action)
    }

    pub(crate) fn action(&self) -> u8 {
        self.command().2
    }

    #[cfg(feature = "emulator")]
    pub(crate) fn has_subparameters(&self) -> bool {
        self.joined != 0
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

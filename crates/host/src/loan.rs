//! A viewer's own terminal, lent to the keeper so that a key and its echo need not wake the viewer.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, io};

use exeunt_screen::DetachKey;
use rustix::fs::{Mode, OFlags};
use rustix::termios::{tcgetpgrp, ttyname};
use serde::{Deserialize, Serialize};

const PSEUDO_TERMINALS: &str = "/dev/pts/";

/// A keeper's request for a viewer's terminal. It lapses with its term, or when more is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask(pub(crate) u64);

/// Permission for the keeper to read and write a viewer's terminal itself.
///
/// 1. While a viewer [that lends](crate::View::lends) is typing, it is shown
///    [`Wanted`](crate::Shown::Wanted). It may ignore that.
/// 2. Otherwise it writes out all that came before, stops reading its terminal, and answers with
///    [`Lend`](crate::Typed::Lend). The terminal must be raw, and its input between two keys.
/// 3. The next thing that a live keeper shows is [`Returned`](crate::Shown::Returned). The loan is
///    over then, and at the latest [`Loan::TERM`] after step 1. So neither side has to hear from
///    the other, which may be suspended or dead.
///
/// The keeper writes only what [merely draws](exeunt_screen::Leave::only_draws), and passes on only
/// whole sequences. For anything else, the detach key included, it ends the loan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loan {
    pub(crate) detach: DetachKey,
    number: u32,
    /// A container numbers its terminals apart from ours, on a file system of its own.
    file_system: u64,
}

impl Loan {
    /// The longest that a keeper uses the terminal, counted from before it asked.
    pub const TERM: Duration = Duration::from_millis(250);

    /// Fails unless `terminal` is one of Linux's pseudo-terminals.
    pub fn new(terminal: impl AsFd, detach: DetachKey) -> io::Result<Self> {
        let path = ttyname(terminal, [])?.to_string_lossy().into_owned();
        let number = path.strip_prefix(PSEUDO_TERMINALS).and_then(|it| it.parse().ok());
        let number = number.ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { detach, number, file_system: fs::metadata(path)?.dev() })
    }

    /// Opens that very terminal anew, so that the descriptor's mode is nobody else's.
    pub(crate) fn open(&self) -> io::Result<OwnedFd> {
        let path = format!("{PSEUDO_TERMINALS}{}", self.number);
        if fs::metadata(&path)?.dev() != self.file_system {
            return Err(io::Error::other(format!("our {path} is not the viewer's")));
        }
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(&path, flags, Mode::empty())?;
        // Only a controlling terminal names its foreground. To read ours would suspend us.
        match tcgetpgrp(&terminal) {
            Ok(_) => Err(io::Error::other(format!("{path} is the keeper's controlling terminal"))),
            Err(_not_ours) => Ok(terminal),
        }
    }
}

/// What a keeper did with a terminal that it has given back.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Returned {
    /// The output that it wrote there, which the viewer is not shown again.
    pub drawn: Vec<u8>,
    /// The input that it read and did not pass on. It comes before all that the viewer has read since
    /// it lent the terminal.
    pub unread: Vec<u8>,
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_with_the_same_number_elsewhere_is_not_opened() {
        let pty = rustix_openpty::openpty(None, None).unwrap();
        let loan = Loan::new(&pty.user, DetachKey::default()).unwrap();
        assert_eq!(ttyname(loan.open().unwrap(), []), ttyname(&pty.user, []));
        let foreign = Loan { file_system: loan.file_system + 1, ..loan };
        assert!(foreign.open().unwrap_err().to_string().contains("not the viewer's"));
        assert!(Loan::new(&pty.controller, DetachKey::default()).is_err());
    }
}

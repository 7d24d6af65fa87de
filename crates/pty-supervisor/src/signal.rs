//! Signal numbers and their names.

use std::fmt;
use std::str::FromStr;

use crate::os;

/// Any signal of this platform, the real-time ones included.
///
/// In JSON: `{"number":15,"name":"SIGTERM"}`.
///
/// ```
/// # use exeunt_pty_supervisor::Signal;
/// for spelling in ["TERM", "sigterm", "15"] {
///     assert_eq!(spelling.parse(), Ok(Signal::TERM));
/// }
/// assert_eq!(Signal::KILL.to_string(), "SIGKILL");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(with = "crate::wire::Named"))]
pub struct Signal(i32);

impl Signal {
    /// The terminal has gone away.
    pub const HUP: Self = Self(libc::SIGHUP);
    /// What Ctrl-C sends.
    pub const INT: Self = Self(libc::SIGINT);
    /// What Ctrl-\ sends.
    pub const QUIT: Self = Self(libc::SIGQUIT);
    /// Ends a process. It cannot be caught.
    pub const KILL: Self = Self(libc::SIGKILL);
    /// Asks a process to end.
    pub const TERM: Self = Self(libc::SIGTERM);
    /// Suspends a process. It cannot be caught.
    pub const STOP: Self = Self(libc::SIGSTOP);
    /// Resumes a suspended process.
    pub const CONT: Self = Self(libc::SIGCONT);
    /// An illegal instruction.
    pub const ILL: Self = Self(libc::SIGILL);
    /// A breakpoint.
    pub const TRAP: Self = Self(libc::SIGTRAP);
    /// What `abort` raises.
    pub const ABRT: Self = Self(libc::SIGABRT);
    /// A bad access to memory, such as past the end of a mapped file.
    pub const BUS: Self = Self(libc::SIGBUS);
    /// An arithmetic fault.
    pub const FPE: Self = Self(libc::SIGFPE);
    /// An access to memory that is not mapped, or not allowed.
    pub const SEGV: Self = Self(libc::SIGSEGV);
    /// A system call that is unknown or forbidden.
    pub const SYS: Self = Self(libc::SIGSYS);
    /// For the program to give a meaning to.
    pub const USR1: Self = Self(libc::SIGUSR1);
    /// The same.
    pub const USR2: Self = Self(libc::SIGUSR2);
    /// A write to a pipe that has no reader.
    pub const PIPE: Self = Self(libc::SIGPIPE);
    /// A timer on the wall clock has run out.
    pub const ALRM: Self = Self(libc::SIGALRM);
    /// A timer on the CPU time in user mode has run out.
    pub const VTALRM: Self = Self(libc::SIGVTALRM);
    /// A timer on all CPU time has run out.
    pub const PROF: Self = Self(libc::SIGPROF);
    /// A child has ended or been suspended.
    pub const CHLD: Self = Self(libc::SIGCHLD);
    /// What Ctrl-Z sends.
    pub const TSTP: Self = Self(libc::SIGTSTP);
    /// A background job read its terminal.
    pub const TTIN: Self = Self(libc::SIGTTIN);
    /// A background job wrote to its terminal.
    pub const TTOU: Self = Self(libc::SIGTTOU);
    /// The terminal's size has changed.
    pub const WINCH: Self = Self(libc::SIGWINCH);
    /// Urgent data has come on a socket.
    pub const URG: Self = Self(libc::SIGURG);
    /// A descriptor is ready.
    pub const IO: Self = Self(libc::SIGIO);
    /// The limit on CPU time has been passed.
    pub const XCPU: Self = Self(libc::SIGXCPU);
    /// The limit on a file's size has been passed.
    pub const XFSZ: Self = Self(libc::SIGXFSZ);
    /// The power is failing. Linux only.
    #[cfg(target_os = "linux")]
    pub const PWR: Self = Self(libc::SIGPWR);
    /// What Ctrl-T sends. macOS only.
    #[cfg(target_os = "macos")]
    pub const INFO: Self = Self(libc::SIGINFO);

    /// The signal with this number, if there is one. Zero is a probe, not a signal.
    pub fn new(number: i32) -> Option<Self> {
        (1..=os::last_signal()).contains(&number).then_some(Self(number))
    }

    /// The number as this platform defines it.
    pub const fn number(self) -> i32 {
        self.0
    }

    /// The name of any number, such as one from a wait status: `SIG200` if it is no signal here.
    pub fn name_of(number: i32) -> String {
        Self(number).name()
    }

    /// The name, such as `SIGKILL` or `SIGRTMIN+3`. It parses back to this signal.
    pub fn name(self) -> String {
        self.to_string()
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Ok(named) = nix::sys::signal::Signal::try_from(self.0) {
            return f.pad(named.as_str());
        }
        f.pad(&match os::real_time_signals().map(|range| self.0.saturating_sub(*range.start())) {
            Some(0) => "SIGRTMIN".to_owned(),
            Some(offset @ 1..) if self.0 <= os::last_signal() => format!("SIGRTMIN+{offset}"),
            Some(_) | None => format!("SIG{}", self.0),
        })
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A text names no signal of this platform.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a signal; give a name such as TERM or RTMIN+3, or a number")]
pub struct UnknownSignal(String);

impl FromStr for Signal {
    type Err = UnknownSignal;

    fn from_str(text: &str) -> Result<Self, UnknownSignal> {
        let upper = text.to_ascii_uppercase();
        let bare = upper.strip_prefix("SIG").unwrap_or(&upper);
        let number = match format!("SIG{bare}").parse::<nix::sys::signal::Signal>() {
            Ok(named) => Some(named as i32),
            Err(_) => real_time_number(bare).or_else(|| bare.parse().ok()),
        };
        number.and_then(Self::new).ok_or_else(|| UnknownSignal(text.to_owned()))
    }
}

/// Reads `RTMIN`, `RTMIN+n`, `RTMAX` and `RTMAX-n`.
fn real_time_number(name: &str) -> Option<i32> {
    let range = os::real_time_signals()?;
    let (base, offset) = match name.split_at_checked("RTMIN".len())? {
        ("RTMIN", offset) => (*range.start(), offset),
        ("RTMAX", offset) => (*range.end(), offset),
        _ => return None,
    };
    let offset: i8 = match offset.as_bytes().first() {
        None => 0,
        Some(b'+' | b'-') => offset.parse().ok()?,
        Some(_) => return None,
    };
    Some(base + i32::from(offset)).filter(|number| range.contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signal_parses_back_from_its_name_and_its_number() {
        for number in 1..=os::last_signal() {
            let signal = Signal::new(number).unwrap();
            assert_eq!(signal.name().parse(), Ok(signal));
            assert_eq!(signal.name().to_lowercase().parse(), Ok(signal));
            assert_eq!(number.to_string().parse(), Ok(signal));
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn real_time_signals_count_from_either_end() {
        assert_eq!("RTMIN+3".parse(), Ok(Signal(libc::SIGRTMIN() + 3)));
        assert_eq!("sigrtmax-1".parse(), Ok(Signal(libc::SIGRTMAX() - 1)));
    }

    #[test]
    fn what_names_no_signal_is_refused() {
        for text in ["", "SIG", "0", "-9", "200", "TERMS", "RTMIN-1", "RTMAX+1", "RTMIN3", "RTMIé"]
        {
            assert_eq!(text.parse::<Signal>(), Err(UnknownSignal(text.to_owned())));
        }
    }
}

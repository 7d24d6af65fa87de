//! The error number of a failed system call.

use std::{fmt, io};

/// An error number. Unlike [`io::Error`] it can be copied, compared and serialized.
///
/// In JSON: `{"number":1,"name":"EPERM"}`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(with = "crate::wire::Named"))]
pub struct Errno(i32);

impl Errno {
    /// `EPERM`: the operation is not permitted.
    pub const PERM: Self = Self(libc::EPERM);
    /// `ESRCH`: there is no such process or group.
    pub const SRCH: Self = Self(libc::ESRCH);
    /// `ENOENT`: there is no such file.
    pub const NOENT: Self = Self(libc::ENOENT);
    /// `EACCES`: permission is denied.
    pub const ACCES: Self = Self(libc::EACCES);
    /// `ECHILD`: the process is not our child, or is so no longer.
    pub const CHILD: Self = Self(libc::ECHILD);

    /// Wraps a number as this platform defines it.
    pub const fn new(number: i32) -> Self {
        Self(number)
    }

    /// The number as this platform defines it.
    pub const fn number(self) -> i32 {
        self.0
    }

    /// The symbolic name, such as `EPERM`.
    pub fn name(self) -> String {
        match nix::errno::Errno::from_raw(self.0) {
            nix::errno::Errno::UnknownErrno => format!("E{}", self.0),
            known => format!("{known:?}"),
        }
    }

    /// The error of this thread's latest call into the C library.
    pub(crate) fn last() -> Self {
        Self(nix::errno::Errno::last_raw())
    }

    /// Kept apart from `From`, so that rustix stays out of the public API.
    pub(crate) fn of(errno: rustix::io::Errno) -> Self {
        Self(errno.raw_os_error())
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", nix::errno::Errno::from_raw(self.0).desc(), self.name())
    }
}

impl fmt::Debug for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

impl std::error::Error for Errno {}

/// An error that did not come from the operating system becomes `EIO`.
impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

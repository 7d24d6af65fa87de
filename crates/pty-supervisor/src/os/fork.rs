//! Fork, a pause at a gate, and exec.
//!
//! `std::process::Command` cannot pause: its `spawn` returns only after the exec, and it does not
//! say which step failed. Here parent and child talk over a socket pair:
//!
//! 1. The child sets itself up, closes every other descriptor and, if asked, reports [`Step::Gate`].
//! 2. It waits for one byte. If the parent dies first, it reads an end of file and exits.
//! 3. It execs, which closes its end. A failure at any step is reported with its errno instead.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::{array, mem, ptr};

use exeunt_detached::report;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::retry_on_intr;
use rustix::process::{self, WaitIdOptions};

use super::{from_nix, kill, platform, result, wait};
use crate::{Errno, Grouping, Signal, Target};

/// Where the child keeps its end of the socket pair: just above its standard streams.
const SOCKET_FD: RawFd = 3;

/// Everything that the child needs, made before the fork because it may not allocate afterwards.
pub(crate) struct ExecPlan<'a> {
    pub(crate) program: &'a CStr,
    pub(crate) arguments: &'a [CString],
    pub(crate) environment: &'a [CString],
    pub(crate) directory: Option<&'a CStr>,
    pub(crate) umask: Option<u32>,
    pub(crate) stdio: [BorrowedFd<'a>; 3],
    pub(crate) grouping: Grouping,
    /// Whether its standard input is a terminal, whose foreground it is to take.
    pub(crate) on_terminal: bool,
    pub(crate) die_with_thread: bool,
    /// Whether the parent waits for a report that the child has reached the gate.
    pub(crate) reports_at_gate: bool,
}

/// The steps of a launch, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Fork,
    Descriptors,
    Grouping,
    Directory,
    Signals,
    Gate,
    Exec,
}

impl Step {
    const ALL: [Self; 7] = {
        use Step::*;
        [Fork, Descriptors, Grouping, Directory, Signals, Gate, Exec]
    };

    fn failed<E: Into<Errno>>(self) -> impl Fn(E) -> Failure {
        move |error| Failure { step: self, errno: error.into() }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Failure {
    pub(crate) step: Step,
    pub(crate) errno: Errno,
}

/// A child that has not run its program. Dropping it kills and reaps the child.
pub(crate) struct ForkedChild {
    pid: u32,
    socket: UnixStream,
    released: bool,
}

impl ForkedChild {
    pub(crate) fn fork(plan: &ExecPlan<'_>) -> Result<Self, Failure> {
        let pointers = |strings: &[CString]| -> Vec<_> {
            strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
        };
        let (argv, envp) = (pointers(plan.arguments), pointers(plan.environment));
        let (socket, child_end) = UnixStream::pair().map_err(Step::Descriptors.failed())?;

        // Until the child has put its handlers back to the default, a signal would run ours there.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(from_nix);
        let mask = mask.map_err(Step::Signals.failed())?;
        // SAFETY: the child makes only async-signal-safe calls, and never returns from `child`.
        let forked = result(unsafe { libc::fork() });
        if forked == Ok(0) {
            child(plan, &argv, &envp, child_end.as_raw_fd());
        }
        let restored = mask.thread_set_mask().map_err(from_nix);

        let pid = forked.map_err(Step::Fork.failed())?.cast_unsigned();
        let forked_child = Self { pid, socket, released: false };
        restored.map_err(Step::Signals.failed())?;
        Ok(forked_child)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    /// A copy of our end of the socket pair.
    pub(crate) fn gate(&self) -> Result<OwnedFd, Errno> {
        Ok(self.socket.try_clone()?.into())
    }

    /// Blocks until the child is set up and waits at the gate.
    pub(crate) fn wait_at_gate(&mut self) -> Result<(), Failure> {
        match self.read_report()? {
            Some(Failure { step: Step::Gate, errno }) if errno.number() == 0 => Ok(()),
            Some(failure) => Err(failure),
            // The child was killed.
            None => Err(Failure { step: Step::Gate, errno: Errno::SRCH }),
        }
    }

    /// Lets the child through, and blocks until it has exec'd. The caller must then reap it.
    pub(crate) fn release(mut self) -> Result<(), Failure> {
        // If the child has failed already, the write fails too, and the child's report is the
        // better error.
        let opened = self.socket.write_all(&[1]).map_err(Step::Gate.failed());
        self.read_report()?.map_or(opened, Err)?;
        self.released = true;
        Ok(())
    }

    fn read_report(&mut self) -> Result<Option<Failure>, Failure> {
        let mut message = [0; 5];
        match self.socket.read_exact(&mut message) {
            Ok(()) => {
                let [step, errno @ ..] = message;
                let step = Step::ALL.get(usize::from(step)).copied().unwrap_or(Step::Exec);
                Ok(Some(Failure { step, errno: Errno::new(i32::from_ne_bytes(errno)) }))
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(Step::Gate.failed()(error)),
        }
    }
}

impl Drop for ForkedChild {
    fn drop(&mut self) {
        if !self.released {
            // Should the kill be refused, the end of file still makes the child exit.
            let hung_up = self.socket.shutdown(std::net::Shutdown::Write).map_err(Errno::from);
            let ended = kill(Target::Process(self.pid), Signal::KILL).or(hung_up);
            let reaped = ended.and_then(|()| wait(self.pid, WaitIdOptions::empty()));
            report(reaped, "end a child that never ran its program");
        }
    }
}

// What follows runs between fork and exec, where nothing may allocate or take a lock.

fn child(plan: &ExecPlan<'_>, argv: &[*const c_char], envp: &[*const c_char], socket: RawFd) -> ! {
    match arrange_descriptors(plan.stdio, socket) {
        Err(errno) => send_report(socket, Step::Descriptors, errno),
        Ok(()) => {
            let Err(failure) = set_up_and_exec(plan, argv, envp);
            send_report(SOCKET_FD, failure.step, failure.errno);
        }
    }
    // SAFETY: `_exit` runs no destructor and no exit handler of the parent's.
    unsafe { libc::_exit(127) }
}

/// Puts the streams at 0, 1 and 2, and the socket at [`SOCKET_FD`].
fn arrange_descriptors(stdio: [BorrowedFd<'_>; 3], socket: RawFd) -> Result<(), Errno> {
    let mut sources: [RawFd; 4] =
        array::from_fn(|i| stdio.get(i).map_or(socket, AsRawFd::as_raw_fd));
    // A source that is one of those four descriptors could be overwritten before it is copied.
    for source in sources.iter_mut().filter(|source| **source <= SOCKET_FD) {
        // SAFETY: the call takes integers, and makes a descriptor that nothing else owns.
        *source = result(unsafe { libc::fcntl(*source, libc::F_DUPFD, SOCKET_FD + 1) })?;
    }
    for (fd, source) in (0..).zip(sources) {
        // SAFETY: whatever owned the place in the parent never runs again in this process.
        result(unsafe { libc::dup2(source, fd) })?;
    }
    Ok(())
}

fn set_up_and_exec(
    plan: &ExecPlan<'_>,
    argv: &[*const c_char],
    envp: &[*const c_char],
) -> Result<Infallible, Failure> {
    // SAFETY: `arrange_descriptors` has opened both, and they stay open until the exec.
    let (stdin, socket) = unsafe { (BorrowedFd::borrow_raw(0), BorrowedFd::borrow_raw(SOCKET_FD)) };
    // Closing now, and not at the exec, keeps a child at the gate from holding its parent's locks,
    // or the gate of a sibling whose parent has died.
    // SAFETY: whatever owned them in the parent never runs again in this process.
    unsafe { platform::close_from(SOCKET_FD + 1) }
        .and_then(|()| {
            rustix::io::fcntl_setfd(socket, rustix::io::FdFlags::CLOEXEC).map_err(Errno::of)
        })
        .map_err(Step::Descriptors.failed())?;

    set_session_and_group(plan, stdin).map_err(Errno::of).map_err(Step::Grouping.failed())?;
    if let Some(directory) = plan.directory {
        process::chdir(directory).map_err(Errno::of).map_err(Step::Directory.failed())?;
    }
    if let Some(mask) = plan.umask {
        process::umask(rustix::fs::Mode::from_bits_truncate(mask as _));
    }
    // If the parent died before this point it never opens the gate, so there is no race.
    if plan.die_with_thread {
        platform::die_with_parent_thread().map_err(Step::Signals.failed())?;
    }
    restore_default_signals().map_err(Step::Signals.failed())?;

    if plan.reports_at_gate {
        send_report(SOCKET_FD, Step::Gate, Errno::new(0));
    }
    if retry_on_intr(|| rustix::io::read(socket, &mut [0_u8])) != Ok(1) {
        return Err(Failure { step: Step::Gate, errno: Errno::new(libc::EPIPE) });
    }
    // SAFETY: both lists end in a null pointer, and point to strings that `plan` borrows.
    unsafe { libc::execve(plan.program.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
    Err(Failure { step: Step::Exec, errno: Errno::last() })
}

fn set_session_and_group(plan: &ExecPlan<'_>, stdin: BorrowedFd<'_>) -> rustix::io::Result<()> {
    match plan.grouping {
        Grouping::OwnSession => process::setsid().map(drop)?,
        Grouping::OwnGroup => process::setpgid(None, None)?,
        Grouping::CallersGroup => {}
    }
    match (plan.on_terminal, plan.grouping) {
        (true, Grouping::OwnSession) => process::ioctl_tiocsctty(stdin),
        // Every signal is still blocked, so asking from the background raises no `SIGTTOU`.
        (true, Grouping::OwnGroup) => rustix::termios::tcsetpgrp(stdin, process::getpid()),
        (true, Grouping::CallersGroup) | (false, _) => Ok(()),
    }
}

/// An exec resets handlers, but keeps what is ignored and what is blocked.
fn restore_default_signals() -> Result<(), Errno> {
    (1..=platform::last_signal())
        .filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal))
        .try_for_each(platform::restore_default_action)?;
    SigSet::empty().thread_set_mask().map_err(from_nix)
}

/// Reports a step to the parent. If the write fails, the parent is dead and the child exits anyway.
fn send_report(socket: RawFd, step: Step, errno: Errno) {
    let [a, b, c, d] = errno.number().to_ne_bytes();
    let message = [step as u8, a, b, c, d];
    // SAFETY: the call reads as many bytes as `message` has.
    unsafe { libc::write(socket, message.as_ptr().cast(), mem::size_of_val(&message)) };
}

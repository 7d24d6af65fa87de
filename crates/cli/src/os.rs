//! What the command asks of the system for itself.
#![expect(unsafe_code, reason = "a signal's disposition has no safe interface")]

use std::ffi::CString;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use exeunt_client::Error;
use exeunt_detached::on_thread;
use exeunt_screen::Size;
use rustix::fs::{Mode, OFlags};
use rustix::termios::{LocalModes, SpecialCodeIndex, Termios, Winsize};

/// Whether hang-ups were ignored when we started, as under `nohup`.
pub(crate) fn ignores_hangups() -> bool {
    // SAFETY: All zeroes is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Has a read of the terminal from the background fail with `EIO`, instead of suspending us.
pub(crate) fn survive_background_reads() {
    // SAFETY: Ignoring a signal installs no handler, and cannot fail for this one.
    unsafe { libc::signal(libc::SIGTTIN, libc::SIG_IGN) };
}

/// Sends `SIGINT` with its default action to this process, or to its whole group.
pub(crate) fn die_of_interrupt(whole_group: bool) {
    // SAFETY: The calls take integers, and the default action runs no code of ours.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::kill(if whole_group { 0 } else { libc::getpid() }, libc::SIGINT);
    }
}

/// Suspends this process as Ctrl-Z would, and perhaps its group. It returns once we are resumed, or at once
/// where no shell could resume us.
pub(crate) fn suspend(whole_group: bool) {
    // SAFETY: All zeroes is a valid `sigaction`, and the handler that is put back is the one that was there.
    unsafe {
        let mut handler: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTSTP, std::ptr::null(), &mut handler);
        if whole_group {
            libc::signal(libc::SIGTSTP, libc::SIG_IGN);
            libc::kill(0, libc::SIGTSTP);
        }
        libc::signal(libc::SIGTSTP, libc::SIG_DFL);
        libc::raise(libc::SIGTSTP);
        libc::sigaction(libc::SIGTSTP, &handler, std::ptr::null_mut());
    }
}

/// Puts bytes back into our terminal's input. Many systems allow that only to root.
pub(crate) fn unread(terminal: impl AsFd, bytes: &[u8]) -> io::Result<()> {
    for byte in bytes {
        // SAFETY: The call reads one byte through the pointer.
        if unsafe {
            libc::ioctl(terminal.as_fd().as_raw_fd(), libc::TIOCSTI, std::ptr::from_ref(byte))
        } != 0
        {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// Those modes, changed so that each byte can be read as it is typed, and is not echoed.
pub(crate) fn without_line_editing(modes: &Termios) -> Termios {
    let mut modes = modes.clone();
    modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
    modes.special_codes[SpecialCodeIndex::VMIN] = 1;
    modes.special_codes[SpecialCodeIndex::VTIME] = 0;
    modes
}

/// Our controlling terminal, on a descriptor that does not block and is nobody else's.
pub(crate) fn own_terminal(access: OFlags) -> io::Result<OwnedFd> {
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    // macOS's kqueue refuses `/dev/tty`, and takes the same terminal by its own name.
    let name = cfg!(target_os = "macos").then(own_terminal_name).flatten();
    Ok(rustix::fs::open(name.as_deref().unwrap_or(c"/dev/tty"), flags, Mode::empty())?)
}

/// The name of our controlling terminal, if a standard stream is on it.
fn own_terminal_name() -> Option<CString> {
    let session = rustix::process::getsid(None).ok()?;
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let mut streams = [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()].into_iter();
    let terminal = streams.find(|stream| rustix::termios::tcgetsid(stream) == Ok(session))?;
    rustix::termios::ttyname(terminal, Vec::new()).ok()
}

/// Whether our input is our terminal, and another job has the use of it.
pub(crate) fn is_in_background() -> bool {
    is_foreground_of(io::stdin()).is_ok_and(|is_ours| !is_ours)
}

pub(crate) fn is_foreground_of(terminal: impl std::os::fd::AsFd) -> io::Result<bool> {
    // SAFETY: It cannot fail. rustix's panics where our group's head is outside our pid namespace.
    Ok(rustix::termios::tcgetpgrp(terminal)?.as_raw_pid() == unsafe { libc::getpgrp() })
}

/// The size of the terminal that we were started on, if it knows its own.
pub(crate) fn terminal_size() -> Option<Size> {
    window().map(|known| Size::clamped(known.ws_col, known.ws_row))
}

/// The size of that terminal's cells in pixels, if it knows that too.
pub(crate) fn terminal_cell() -> Option<(u16, u16)> {
    let cell = window().map(|it| (it.ws_xpixel / it.ws_col, it.ws_ypixel / it.ws_row));
    cell.filter(|&(width, height)| width > 0 && height > 0)
}

fn window() -> Option<Winsize> {
    let (stdout, stderr, stdin) = (io::stdout(), io::stderr(), io::stdin());
    let sizes = [stdout.as_fd(), stdin.as_fd(), stderr.as_fd()].map(rustix::termios::tcgetwinsize);
    sizes.into_iter().flatten().find(|size| size.ws_col > 0 && size.ws_row > 0)
}

/// Reads one byte past the limit at most, which is enough to refuse it. Links stay up meanwhile.
pub(crate) async fn read_stdin(limit: usize) -> Result<Vec<u8>, Error> {
    let read = move || {
        let mut bytes = Vec::new();
        io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    on_thread("read", read).await.map_err(Error::cannot("read standard input"))
}

//! What differs between systems, and all of this crate's `unsafe`.
#![expect(unsafe_code, reason = "forking and signal dispositions have no safe interface")]

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod native;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::ExitStatus;
use std::sync::OnceLock;

pub(crate) use exeunt_sys::fs::SocketPath;
use rustix::fs::Mode;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit, setsid, umask};

use crate::Usage;

pub(crate) use native::{
    HAS_HOLDERS, become_subreaper, child_signals, first_argument, marked, memory_file,
    name_process, path_through, peek_exit, prefer_for_oom_kill, set_pipe_size, splice,
    start_writeback, take_suspension, this_program, usage_of_reaped,
};

/// A child that has exited, and is not yet reaped.
pub(crate) struct Exited {
    pub pid: Pid,
    pub status: ExitStatus,
    pub usage: Usage,
}

/// Every signal that would end or suspend a keeper, but for those that report its own crash and the
/// two that cannot be ignored. Otherwise one that was meant for a worker could cost it its status.
fn ignored_signals() -> impl Iterator<Item = libc::c_int> {
    use libc::{
        SIGALRM, SIGHUP, SIGINT, SIGIO, SIGPIPE, SIGPROF, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN,
        SIGTTOU, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU, SIGXFSZ,
    };
    let ending = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2, SIGIO];
    let timers_and_limits = [SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ];
    let suspending = [SIGTSTP, SIGTTIN, SIGTTOU];
    ending.into_iter().chain(timers_and_limits).chain(suspending).chain(native::other_signals())
}

/// Leaves the caller's session, descriptors and signal state, and stops being its child. Gives the
/// socket to that caller, and its umask.
///
/// This must run before the process has started a thread or opened a file of its own.
pub(crate) fn daemonize() -> io::Result<(UnixStream, u32)> {
    close_inherited()?;
    if fork()?.is_some() {
        // SAFETY: `_exit` takes any status, and runs none of the program's exit handlers.
        unsafe { libc::_exit(0) }
    }
    setsid()?;
    let socket = take_socket()?;
    let umask = umask(Mode::RWXG | Mode::RWXO).bits();
    #[cfg(target_os = "macos")]
    let umask = u32::from(umask);
    Ok((socket, umask))
}

/// Gives the child's pid in the parent. The process must not have started a thread or a runtime.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: There is one thread, so the child is in no state that the parent was not in.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Sets up the signals of a keeper or a holder, and takes the socket that is its standard input.
pub(crate) fn take_socket() -> io::Result<UnixStream> {
    reset_signals()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(socket)
}

/// Has a session's leader hang up the foreground group, and take `/dev/tty` from the rest.
pub(crate) fn give_up_terminal() -> io::Result<()> {
    let terminal = File::open("/dev/tty")?;
    // SAFETY: The descriptor is open, and the request takes no argument.
    match unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn close_inherited() -> io::Result<()> {
    let names: Vec<_> = fs::read_dir(native::DESCRIPTORS)?
        .map(|fd| Ok(fd?.file_name()))
        .collect::<io::Result<_>>()?;
    for fd in
        names.iter().filter_map(|name| name.to_str()?.parse::<RawFd>().ok()).filter(|&fd| fd > 2)
    {
        // SAFETY: Nothing in this program owns a descriptor yet. The listing's own is closed
        // already, and closing it again fails harmlessly.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

fn reset_signals() -> io::Result<()> {
    // An ignored SIGCHLD would have the kernel discard the worker's status.
    let ignored = ignored_signals().map(|signal| (signal, libc::SIG_IGN));
    for (signal, action) in ignored.chain([(libc::SIGCHLD, libc::SIG_DFL)]) {
        // SAFETY: Neither action is a handler, so no code of ours runs on a signal.
        if unsafe { libc::signal(signal, action) } == libc::SIG_ERR {
            return Err(io::Error::last_os_error());
        }
    }
    // SAFETY: All zeroes is the empty set on both systems, and the old mask is not asked for.
    match unsafe { libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut()) }
    {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Has `SIGTERM` end this process, or else be ignored.
pub(crate) fn end_on_sigterm(ends: bool) -> io::Result<()> {
    // SAFETY: Neither action is a handler, so no code of ours runs on a signal.
    match unsafe { libc::signal(libc::SIGTERM, if ends { libc::SIG_DFL } else { libc::SIG_IGN }) } {
        libc::SIG_ERR => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// The limit on descriptors that this process had before it was raised.
static GIVEN_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Has the command begin with that limit. Many programs close or `select` on every descriptor below theirs.
pub(crate) fn restore_descriptor_limit(command: &mut std::process::Command) {
    if let Some(&limit) = GIVEN_LIMIT.get() {
        // SAFETY: `setrlimit` is one system call, and the hook allocates nothing.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    }
}

/// Lets this process open `wanted` descriptors if the hard limit allows, and gives how many it may.
///
/// Each wait holds a socket. The workers that it starts get the limit that it had before.
pub fn allow_descriptors(wanted: u64) -> io::Result<u64> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let allowed = wanted.min(maximum.unwrap_or(wanted));
    if current.is_some_and(|current| current < allowed) {
        GIVEN_LIMIT.get_or_init(|| Rlimit { current, maximum });
        setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), maximum })?;
    }
    Ok(allowed)
}

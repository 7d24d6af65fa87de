//! What a transport's process needs of the system.
#![allow(unsafe_code)]

use std::os::fd::AsFd;
use std::{io, mem, ptr};

use tokio::process::Command;

/// Runs the command in a new session, where it cannot prompt and gets no signals from the terminal.
pub(crate) fn detach_from_terminal(command: &mut Command) {
    // SAFETY: `setsid` is async-signal-safe, and the hook allocates nothing.
    unsafe { command.pre_exec(|| rustix::process::setsid().map(drop).map_err(io::Error::from)) };
}

/// A transport that prompts shares our process group, and so gets our Ctrl-C and Ctrl-Z. Where this
/// process catches those, to pass them on to a worker, the link must outlive it.
///
/// The signal is blocked too, since ssh catches it at a prompt, and then sends an empty password.
pub(crate) fn block_signals_we_catch(command: &mut Command) {
    let hook = || {
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
            // SAFETY: each call is async-signal-safe, and all zeroes is valid for both structures.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                if libc::sigaction(signal, ptr::null(), &mut action) == 0
                    && action.sa_sigaction != libc::SIG_DFL
                {
                    libc::signal(signal, libc::SIG_IGN);
                    let mut blocked: libc::sigset_t = mem::zeroed();
                    libc::sigemptyset(&mut blocked);
                    libc::sigaddset(&mut blocked, signal);
                    libc::sigprocmask(libc::SIG_BLOCK, &blocked, ptr::null_mut());
                }
            }
        }
        Ok(())
    };
    // SAFETY: the hook makes only async-signal-safe calls, and allocates nothing.
    unsafe { command.pre_exec(hook) };
}

/// With the usual 64 KiB, ssh and we wait for each other at every frame. Much more would soon use
/// up the 64 MiB that Linux allows all of a user's pipes.
#[cfg(target_os = "linux")]
pub(crate) fn widen_pipe(pipe: impl AsFd) -> io::Result<()> {
    Ok(rustix::pipe::fcntl_setpipe_size(pipe, 256 << 10).map(drop)?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn widen_pipe(_pipe: impl AsFd) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

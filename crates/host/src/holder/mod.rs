//! The holder: a process that holds a worker's descriptors, and starts a new keeper when one dies.
//!
//! The first holder leads the session and is the keeper's parent. As a subreaper it inherits the worker from
//! a keeper that dies, and passes its status on. It has no runtime, parses nothing and never touches the disk.
//! A keeper in turn replaces a holder that dies.

mod link;
mod shared;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use exeunt_detached::ignore;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

pub(crate) use self::link::{Held, Link, Message, Slot};
pub(crate) use self::shared::{Field, Shared};
use crate::os;
use crate::role::Role;

/// The least time between two starts of a replacement.
pub(crate) const RESTART_PACE: Duration = Duration::from_millis(20);
/// After this many keepers have failed by themselves, another would too.
const MAX_CRASHES: u32 = 5;

struct Holder {
    held: Held,
    /// Present while the keeper is our child, and not reaped.
    keeper: Option<Pid>,
    crashes: u32,
}

/// Returns once a keeper has released everything and ended. `keeper` is its pid, if it is our child.
pub(crate) fn run(mut link: Link, keeper: Option<Pid>) -> io::Result<()> {
    os::name_process(c"exeunt-holder");
    // A directory that is somebody's working directory cannot be unmounted.
    std::env::set_current_dir("/")?;
    let child_signals = os::child_signals()?;
    let mut holder = Holder { held: Held::default(), keeper, crashes: 0 };
    let mut last_start: Option<Instant> = None;
    loop {
        holder.serve(&link, &child_signals)?;
        if holder.held.get(Slot::Shared).is_none() || holder.crashes >= MAX_CRASHES {
            return Ok(());
        }
        link = loop {
            sleep(
                last_start.map_or(Duration::ZERO, |at| RESTART_PACE.saturating_sub(at.elapsed())),
            );
            last_start = Some(Instant::now());
            match Role::Successor.start(&holder.held) {
                Ok((link, keeper)) => {
                    holder.keeper = Some(keeper);
                    break link;
                }
                failed => {
                    ignore(failed.map(drop), "the worker waits until there is room for a process")
                }
            }
        };
    }
}

impl Holder {
    /// Returns when the keeper has ended.
    fn serve(&mut self, link: &Link, child_signals: &OwnedFd) -> io::Result<()> {
        let mut is_linked = true;
        loop {
            let mut watched = [child_signals.as_fd(), link.as_fd()]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            // The keeper's messages go first, so that we know its worker by the time we inherit it.
            while is_linked && link.is_readable()? {
                match link.receive(&mut self.held)? {
                    Some(Message::GiveUpTerminal) => {
                        ignore(os::give_up_terminal(), "there is none")
                    }
                    Some(Message::Hold | Message::Release) => {}
                    None => is_linked = false,
                }
            }
            self.reap()?;
            if !is_linked && self.keeper.is_none() {
                return Ok(());
            }
            rustix::io::retry_on_intr(|| poll(&mut watched[..1 + usize::from(is_linked)], None))?;
            ignore(
                rustix::io::read(child_signals, &mut [0; 128]).map(drop),
                "it was the link that woke us",
            );
        }
    }

    /// Reaps each child that has ended, and publishes what has happened to the worker.
    fn reap(&mut self) -> io::Result<()> {
        let shared = self.held.get(Slot::Shared).map(Shared::borrowed);
        // Once it has a status, its pid may be another's.
        let worker = |pid: Pid| {
            shared.as_ref().filter(|it| {
                it.get(Field::Worker) == pid.as_raw_pid() as u64 && it.exit().is_none()
            })
        };
        let mut has_news = false;
        while let Some(exited) = os::peek_exit(None)? {
            if let Some(shared) = worker(exited.pid) {
                shared.set_exit(exited.status, Some(exited.usage));
            }
            if self.keeper.take_if(|keeper| *keeper == exited.pid).is_some() {
                self.crashes += u32::from(exited.status.signal() != Some(libc::SIGKILL));
            }
            waitid(WaitId::Pid(exited.pid), WaitIdOptions::EXITED)?;
            has_news = true;
        }
        while let Some((pid, signal)) = os::take_suspension()? {
            worker(pid).inspect(|shared| shared.set(Field::Suspension, signal as u64));
            has_news = true;
        }
        match self.keeper {
            Some(keeper) if has_news => Ok(kill_process(keeper, Signal::CHILD)?),
            Some(_) | None => Ok(()),
        }
    }
}

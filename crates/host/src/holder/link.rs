//! The socket between a keeper and its holder, and the descriptors that pass over it.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

const SLOTS: usize = Slot::Presence as usize + 1;

/// What a descriptor is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slot {
    /// The [`Shared`](super::Shared) memory. A keeper is replaced only while this is held.
    Shared,
    /// The lock which shows that the worker has an observer.
    Observer,
    /// The state directory.
    Home,
    Pidfd,
    Gate,
    Terminal,
    Stdin,
    Stdout,
    Stderr,
    /// The ends of the pipe through which output goes to the log.
    StagingReader,
    StagingWriter,
    Listener,
    LingerListener,
    /// The connection to the client that started the worker, while the worker waits for it to read.
    Starter,
    /// The master of the `/dev/tty` of a worker on pipes.
    Tty,
    /// The lock which shows that a queued task's process lives.
    Presence,
}

/// A descriptor for some of the slots. A keeper and its holder each have the same.
#[derive(Debug, Default)]
pub(crate) struct Held([Option<OwnedFd>; SLOTS]);

impl Held {
    pub(crate) fn get(&self, slot: Slot) -> Option<BorrowedFd<'_>> {
        self.0[slot as usize].as_ref().map(AsFd::as_fd)
    }

    pub(crate) fn copy(&self, slot: Slot) -> io::Result<Option<OwnedFd>> {
        self.get(slot).map(|fd| fd.try_clone_to_owned()).transpose()
    }

    pub(crate) fn replace(&mut self, slot: Slot, fd: Option<OwnedFd>) -> Option<OwnedFd> {
        std::mem::replace(&mut self.0[slot as usize], fd)
    }

    /// Takes each descriptor that `more` has.
    pub(crate) fn extend(&mut self, more: Self) {
        self.0.iter_mut().zip(more.0).for_each(|(ours, theirs)| *ours = theirs.or(ours.take()));
    }
}

/// On the wire: this as one byte, and a bit for each slot that it is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Message {
    Hold,
    Release,
    /// The worker has exited, so the session's leader is to hang up what it left in the foreground.
    GiveUpTerminal,
}

/// Its messages are too few to fill it, so a send never waits, even for a process that is suspended.
#[derive(Debug)]
pub(crate) struct Link(pub UnixStream);

impl Link {
    /// The other side gets all of them or none.
    pub(crate) fn hold(&self, held: &Held) -> io::Result<()> {
        let slots = (0..SLOTS).filter(|&slot| held.0[slot].is_some());
        self.send(Message::Hold, slots, &Vec::from_iter(held.0.iter().flatten().map(AsFd::as_fd)))
    }

    pub(crate) fn release(&self, slot: Slot) -> io::Result<()> {
        self.send(Message::Release, [slot as usize].into_iter(), &[])
    }

    pub(crate) fn give_up_terminal(&self) -> io::Result<()> {
        self.send(Message::GiveUpTerminal, [].into_iter(), &[])
    }

    /// Whether a message, or the other side's end, is waiting.
    pub(crate) fn is_readable(&self) -> io::Result<bool> {
        let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
        Ok(retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))? > 0)
    }

    /// Waits for a message, and applies it to `held`. `None` once the other side has gone.
    pub(crate) fn receive(&self, held: &mut Held) -> io::Result<Option<Message>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(SLOTS))];
        let (mut bytes, mut control) = ([0; 3], RecvAncillaryBuffer::new(&mut space));
        let read = retry_on_intr(|| {
            recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::empty())
        });
        if matches!(read, Err(Errno::CONNRESET)) || read?.bytes == 0 {
            return Ok(None);
        }
        let mut fds = control.drain().flat_map(|message| match message {
            RecvAncillaryMessage::ScmRights(fds) => fds.collect(),
            _ => Vec::new(),
        });
        let [kind, slots @ ..] = bytes;
        for slot in (0..SLOTS).filter(|slot| u16::from_le_bytes(slots) >> slot & 1 == 1) {
            held.0[slot] = fds.next();
            held.0[slot].iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
        }
        let kinds = [Message::Hold, Message::Release, Message::GiveUpTerminal];
        Ok(Some(*kinds.get(usize::from(kind)).ok_or(Errno::BADMSG)?))
    }

    fn send(
        &self,
        kind: Message,
        slots: impl Iterator<Item = usize>,
        fds: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let [low, high] = slots.fold(0_u16, |all, slot| all | 1 << slot).to_le_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(SLOTS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        let bytes = [kind as u8, low, high];
        retry_on_intr(|| {
            sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::empty())
        })?;
        Ok(())
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

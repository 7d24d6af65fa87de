//! portable-pty's traits on this crate, for a program that is written to them. It needs no runtime.
//!
//! Only the line that chooses the system changes. The crate's README lists what then differs.
//!
//! ```
//! use portable_pty::{CommandBuilder, PtySize};
//!
//! # fn main() -> anyhow::Result<()> {
//! // Was: portable_pty::native_pty_system()
//! let system = exeunt_pty_supervisor::portable::native_pty_system();
//! let pair = system.openpty(PtySize::default())?;
//! let mut child = pair.slave.spawn_command(CommandBuilder::new("false"))?;
//! assert_eq!(child.wait()?.exit_code(), 1);
//! # Ok(())
//! # }
//! ```
//!
//! A [`Spec`] can also be made from a `CommandBuilder`, and takes a `PtySize`.

mod child;
mod command;
mod master;

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};

use portable_pty::{CommandBuilder, PtyPair, PtySize, PtySystem, SlavePty};

pub use self::child::Child;
pub use self::command::UnreadableCommand;
use self::master::Master;
use crate::{Errno, Mode, Resource, Size, Spec, WindowSize, launch, terminal};

/// Takes the place of `portable_pty::native_pty_system`.
pub fn native_pty_system() -> Box<dyn PtySystem + Send> {
    Box::new(NativePtySystem::default())
}

/// Takes the place of `portable_pty::NativePtySystem`.
///
/// A PTY or a process that cannot be had is a [`LaunchError`](crate::LaunchError) in the
/// `anyhow::Error`. What is spawned can be downcast to a [`Child`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct NativePtySystem {}

impl PtySystem for NativePtySystem {
    fn openpty(&self, size: PtySize) -> anyhow::Result<PtyPair> {
        let pty = terminal::open_pty(size.into(), Mode::Canonical).map_err(Errno::of);
        let pty = pty.map_err(Resource::Terminal.denied())?;
        let master = Arc::new(pty.controller);
        let slave = Slave { master: Arc::downgrade(&master), fd: pty.user };
        Ok(PtyPair { master: Box::new(Master::new(master, &slave.fd)), slave: Box::new(slave) })
    }
}

struct Slave {
    /// Weak, so that dropping the master and its streams hangs the terminal up.
    master: Weak<OwnedFd>,
    fd: OwnedFd,
}

impl SlavePty for Slave {
    fn spawn_command(
        &self,
        command: CommandBuilder,
    ) -> anyhow::Result<Box<dyn portable_pty::Child + Send + Sync>> {
        let is_controlling = command.get_controlling_tty();
        let (spec, master) = (Spec::try_from(command)?, self.master.clone());
        let leader = launch::on_open_terminal(&spec, master, self.fd.as_fd(), is_controlling)?;
        Ok(Box::new(Child::new(leader)))
    }
}

impl From<PtySize> for WindowSize {
    fn from(PtySize { rows, cols, pixel_width, pixel_height }: PtySize) -> Self {
        Size { cols, rows }.with_pixels(pixel_width, pixel_height)
    }
}

//! A user's terminal: a real PTY, with an emulator for its screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use exeunt_screen::{Appearance, Effects, Screen, Size};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{
    LocalModes, OptionalActions, Termios, Winsize, tcgetattr, tcsetattr, tcsetwinsize,
};

use super::{Process, wait_for};

/// It reads only while a test waits on it, and answers queries as a real terminal does.
#[derive(Debug)]
pub(crate) struct Terminal {
    master: Option<File>,
    /// Held open, so that the modes outlast the program.
    slave: OwnedFd,
    child: Child,
    modes_at_start: Termios,
    pub screen: Screen,
    /// All that the program has written.
    pub received: Vec<u8>,
}

impl Terminal {
    /// Runs `command` as the leader of the terminal's session.
    #[expect(unsafe_code, reason = "only the child can take a controlling terminal")]
    pub(crate) fn run(mut command: Command, cols: u16, rows: u16) -> Self {
        let pty = rustix_openpty::openpty(None, Some(&winsize(cols, rows))).unwrap();
        let (master, slave) = (pty.controller, pty.user);
        let modes_at_start = tcgetattr(&slave).unwrap();
        let end = || slave.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end()).env("TERM", "xterm-256color");
        // SAFETY: The hook makes two system calls, and touches no memory.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            });
        }
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let (child, screen) = (command.spawn().unwrap(), Screen::new(Size::clamped(cols, rows)));
        Self {
            master: Some(master.into()),
            slave,
            child,
            modes_at_start,
            screen,
            received: Vec::new(),
        }
    }

    pub(crate) fn process(&self) -> Process {
        Process::of(self.child.id())
    }

    pub(crate) fn type_in(&mut self, mut keys: &[u8]) {
        self.until("the terminal to take its input", |terminal| {
            let mut master = terminal.master.as_ref().unwrap();
            let moment = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
            while let Ok(len @ 1..) = master.write(keys) {
                keys = &keys[len..];
                poll(&mut [PollFd::new(master, PollFlags::OUT)], Some(&moment)).unwrap();
            }
            keys.is_empty()
        });
    }

    pub(crate) fn resize(&mut self, cols: u16, rows: u16) {
        self.screen.resize(Size::clamped(cols, rows));
        tcsetwinsize(&self.slave, winsize(cols, rows)).unwrap();
    }

    /// Gives the window a size in pixels too, and the terminal other colours.
    pub(crate) fn set_looks(&mut self, (width, height): (u16, u16), background: [u8; 3]) {
        let (size, mut appearance) = (self.screen.size(), Appearance::default());
        let pixels = Winsize {
            ws_xpixel: size.cols() * width,
            ws_ypixel: size.rows() * height,
            ..winsize(size.cols(), size.rows())
        };
        tcsetwinsize(&self.slave, pixels).unwrap();
        appearance.background = Some(background);
        let report = self.screen.set_appearance(appearance);
        self.type_in(report.unwrap_or_default());
    }

    /// Closes the window.
    pub(crate) fn hang_up(&mut self) {
        self.master = None;
    }

    /// Whether the termios settings are those that the program found.
    pub(crate) fn modes_are_as_at_start(&self) -> bool {
        format!("{:?}", tcgetattr(&self.slave).unwrap()) == format!("{:?}", self.modes_at_start)
    }

    /// Whether Ctrl-C makes a signal.
    pub(crate) fn makes_signals(&self) -> bool {
        tcgetattr(&self.slave).unwrap().local_modes.contains(LocalModes::ISIG)
    }

    /// Does what a shell does when its job is suspended.
    pub(crate) fn reset_modes(&self) {
        tcsetattr(&self.slave, OptionalActions::Now, &self.modes_at_start).unwrap();
    }

    /// All that the emulator holds, as the sequences that would restore it.
    pub(crate) fn state(&self) -> String {
        String::from_utf8(self.screen.restore()).unwrap()
    }

    pub(crate) fn text(&self) -> String {
        self.screen.snapshot().text()
    }

    #[track_caller]
    pub(crate) fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        wait_for(what, || {
            self.read();
            holds(self).then_some(())
        });
    }

    #[track_caller]
    pub(crate) fn wait_text(&mut self, text: &str) {
        self.until(&format!("{text:?} on the screen"), |terminal| terminal.text().contains(text));
    }

    /// Waits for the program's end, and reads the last that it wrote.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> ExitStatus {
        self.until("the program to end", |terminal| terminal.child.try_wait().unwrap().is_some());
        self.read();
        self.child.wait().unwrap()
    }

    fn read(&mut self) {
        let Some(mut master) = self.master.as_ref() else { return };
        let (mut buffer, mut effects) = ([0; 4096], Effects::new());
        // A flood must not keep the caller from looking.
        for _ in 0..1024 {
            let Ok(len @ 1..) = master.read(&mut buffer) else { return };
            self.received.extend_from_slice(&buffer[..len]);
            self.screen.feed(&buffer[..len], &mut effects);
            master.write_all(effects.replies()).unwrap();
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the terminal showed:\n{}", self.text());
        }
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn winsize(ws_col: u16, ws_row: u16) -> Winsize {
    Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }
}

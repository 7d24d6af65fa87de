//! The descriptors between a process and its supervisor.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};

use exeunt_detached::report;
use rustix::termios::tcgetpgrp;
use tokio::io::Interest;

use crate::channel::Channel;
use crate::handover::Descriptors;
use crate::spec::Streams;
use crate::terminal::{HUNG_UP, Terminal, open_pty};
use crate::{Errno, LaunchError, LookupStage, Resource, Stdin, Stream, os};

/// The supervisor's ends.
#[derive(Debug)]
pub(crate) enum Stdio {
    Terminal(Terminal),
    Pipes {
        stdin: Option<Channel>,
        stdout: Channel,
        stderr: Channel,
    },
    /// The master of a terminal that the caller reads, writes and closes itself.
    #[cfg_attr(not(feature = "portable-pty"), expect(dead_code, reason = "only that makes one"))]
    External(Weak<OwnedFd>),
}

/// The child's ends. We must drop our copies, or a pipe never reaches its end of file.
pub(crate) enum ChildStdio {
    Terminal(OwnedFd),
    Pipes { stdin: Arc<File>, stdout: OwnedFd, stderr: OwnedFd },
}

impl ChildStdio {
    pub(crate) fn stdio(&self) -> [BorrowedFd<'_>; 3] {
        match self {
            Self::Terminal(slave) => [slave.as_fd(); 3],
            Self::Pipes { stdin, stdout, stderr } => {
                [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()]
            }
        }
    }
}

impl Stdio {
    pub(crate) fn open(streams: &Streams) -> Result<(Self, ChildStdio), LaunchError> {
        match streams {
            Streams::Pty(size, mode) => {
                let pty = open_pty(*size, *mode).map_err(Errno::of);
                pty.and_then(|pty| Self::on(pty.controller, pty.user))
                    .map_err(Resource::Terminal.denied())
            }
            Streams::SessionTerminal(pty) => {
                let open = || Self::on(pty.master.try_clone()?, pty.slave.try_clone()?);
                open().map_err(Resource::Terminal.denied())
            }
            Streams::Pipes(stdin, _) => Self::pipes(stdin).map_err(Resource::Descriptors.denied()),
        }
    }

    fn on(master: OwnedFd, slave: OwnedFd) -> Result<(Self, ChildStdio), Errno> {
        let terminal = Terminal::new(Some(master), Some(slave.try_clone()?))?;
        Ok((Self::Terminal(terminal), ChildStdio::Terminal(slave)))
    }

    /// Copies of the ends that are open.
    pub(crate) fn descriptors(&self) -> Result<Descriptors, Errno> {
        let copy = |channel: Option<&Channel>| {
            channel.and_then(|it| it.call(|fd| rustix::io::fcntl_dupfd_cloexec(fd, 0))).transpose()
        };
        Ok(Descriptors {
            terminal: copy(self.output(Stream::Terminal))?,
            stdin: copy(self.input().filter(|_| self.terminal().is_none()))?,
            stdout: copy(self.output(Stream::Stdout))?,
            stderr: copy(self.output(Stream::Stderr))?,
            ..Descriptors::default()
        })
    }

    pub(crate) fn from_descriptors(ends: Descriptors, on_terminal: bool) -> Result<Self, Errno> {
        if on_terminal {
            // A program may have made its terminal exclusive, and then it goes without our slave.
            let slave = ends
                .terminal
                .as_ref()
                .and_then(|it| report(os::open_slave(it.as_fd()), "open a terminal again"));
            return Terminal::new(ends.terminal, slave).map(Self::Terminal);
        }
        Ok(Self::Pipes {
            stdin: ends.stdin.map(|fd| Channel::new(fd, Interest::WRITABLE)).transpose()?,
            stdout: Channel::or_closed(ends.stdout, Interest::READABLE)?,
            stderr: Channel::or_closed(ends.stderr, Interest::READABLE)?,
        })
    }

    fn pipes(stdin: &Stdin) -> Result<(Self, ChildStdio), Errno> {
        let (stdin, child_stdin) = match stdin {
            Stdin::Null => (None, Arc::new(File::open("/dev/null")?)),
            Stdin::File(file) => (None, Arc::clone(file)),
            Stdin::Piped => {
                let (reader, writer) = io::pipe()?;
                let ours = Channel::new(writer.into(), Interest::WRITABLE)?;
                (Some(ours), Arc::new(OwnedFd::from(reader).into()))
            }
        };
        let outward = || {
            let (reader, writer) = io::pipe()?;
            Ok::<_, Errno>((Channel::new(reader.into(), Interest::READABLE)?, writer.into()))
        };
        let ((stdout, child_stdout), (stderr, child_stderr)) = (outward()?, outward()?);
        let far =
            ChildStdio::Pipes { stdin: child_stdin, stdout: child_stdout, stderr: child_stderr };
        Ok((Self::Pipes { stdin, stdout, stderr }, far))
    }

    pub(crate) fn terminal(&self) -> Option<&Terminal> {
        match self {
            Self::Terminal(terminal) => Some(terminal),
            Self::Pipes { .. } | Self::External(_) => None,
        }
    }

    /// The foreground group of its terminal, unless it runs on pipes.
    pub(crate) fn foreground_group(&self) -> Option<Result<u32, (LookupStage, Errno)>> {
        let found = match self {
            Self::Terminal(terminal) => terminal.master().call(|fd| tcgetpgrp(fd)),
            Self::External(master) => master.upgrade().map(|fd| tcgetpgrp(fd).map_err(Errno::of)),
            Self::Pipes { .. } => return None,
        };
        Some(match found {
            Some(Ok(group)) => Ok(group.as_raw_pid().cast_unsigned()),
            Some(Err(errno)) => Err((LookupStage::ForegroundGroup, errno)),
            None => Err((LookupStage::Terminal, HUNG_UP)),
        })
    }

    pub(crate) fn input(&self) -> Option<&Channel> {
        match self {
            Self::Terminal(terminal) => Some(terminal.master()),
            Self::Pipes { stdin, .. } => stdin.as_ref(),
            Self::External(_) => None,
        }
    }

    /// The channel that carries a stream, if the process has that stream.
    pub(crate) fn output(&self, stream: Stream) -> Option<&Channel> {
        match (self, stream) {
            (Self::Terminal(terminal), Stream::Terminal) => Some(terminal.master()),
            (Self::Pipes { stdout, .. }, Stream::Stdout) => Some(stdout),
            (Self::Pipes { stderr, .. }, Stream::Stderr) => Some(stderr),
            (Self::Terminal(_), Stream::Stdout | Stream::Stderr)
            | (Self::Pipes { .. }, Stream::Terminal)
            | (Self::External(_), _) => None,
        }
    }

    /// Lets a terminal reach its end of file once no other process has it open.
    pub(crate) fn release_child_end(&self) {
        if let Self::Terminal(terminal) = self {
            terminal.release_slave();
        }
    }

    pub(crate) fn output_is_held(&self) -> bool {
        self.release_child_end();
        Stream::ALL.into_iter().filter_map(|stream| self.output(stream)).any(Channel::has_writer)
    }

    /// A terminal has no input of its own to close.
    pub(crate) fn close_input(&self) {
        if let Self::Pipes { stdin: Some(pipe), .. } = self {
            pipe.close();
        }
    }

    pub(crate) fn close_output(&self, stream: Stream) {
        match (self.terminal(), self.output(stream)) {
            (Some(terminal), Some(_)) => terminal.hang_up(),
            (None, Some(pipe)) => pipe.close(),
            (_, None) => {}
        }
    }

    /// Closes all but the outputs in `kept`.
    pub(crate) fn close(&self, kept: &[Stream]) {
        self.close_input();
        for stream in Stream::ALL.into_iter().filter(|stream| !kept.contains(stream)) {
            self.close_output(stream);
        }
    }
}

//! Frames on a keeper's socket: a big-endian `u32` length, a kind, and JSON or bytes.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::UnixStream;
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

/// The most that one frame carries.
const MAX_FRAME: usize = 16 << 20;
/// Longer runs of bytes are split, so that a reader's buffer stays small.
pub(crate) const MAX_RUN: usize = 256 << 10;
/// The initial read buffer. It is small, since most connections carry a few short messages.
const FIRST_BUFFER: usize = 256;

const LENGTH: usize = size_of::<u32>();
const MESSAGE: u8 = 0;

/// Which of the byte streams a frame belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channel {
    /// A worker's stdout or terminal; a client's keys or text.
    Main = 1,
    /// A worker's stderr; the reports of a client's terminal.
    Side = 2,
    /// What a worker on pipes writes to its `/dev/tty`.
    Tty = 3,
}

#[derive(Debug)]
pub(crate) enum Frame<M> {
    Message(M),
    Bytes(Channel, BytesMut),
}

/// Frames that are ready to be written.
#[derive(Debug, Default)]
pub(crate) struct Frames {
    wire: Vec<u8>,
    /// Where the last frame begins.
    last: usize,
}

impl Frames {
    pub(crate) fn len(&self) -> usize {
        self.wire.len()
    }

    pub(crate) fn message(&mut self, message: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        if json.len() > MAX_FRAME {
            let limit = format!("a message holds at most {MAX_FRAME} bytes, not {}", json.len());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, limit));
        }
        self.push(MESSAGE, &json);
        Ok(())
    }

    /// Adds to the last frame where it can, since a reader makes a system call for about each frame.
    pub(crate) fn bytes(&mut self, channel: Channel, bytes: &[u8]) {
        for run in bytes.chunks(MAX_RUN) {
            let last = &self.wire[self.last..];
            if last.get(LENGTH) == Some(&(channel as u8)) && last.len() + run.len() <= MAX_RUN {
                self.extend_last(run);
            } else {
                self.push(channel as u8, run);
            }
        }
    }

    fn push(&mut self, kind: u8, body: &[u8]) {
        self.last = self.wire.len();
        self.wire.reserve(LENGTH + 1 + body.len());
        self.wire.extend([0; LENGTH].into_iter().chain([kind]));
        self.extend_last(body);
    }

    fn extend_last(&mut self, body: &[u8]) {
        self.wire.extend_from_slice(body);
        let (length, rest) = self.wire[self.last..].split_at_mut(LENGTH);
        length.copy_from_slice(&(rest.len() as u32).to_be_bytes());
    }
}

/// A connection. Its peer sees it close only when both halves are dropped.
#[derive(Debug)]
pub(crate) struct Connection {
    pub reader: FrameReader,
    pub writer: FrameWriter,
}

impl Connection {
    pub(crate) fn new(stream: UnixStream) -> Self {
        let (read, write) = tokio::io::split(stream);
        let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME + 1).new_codec();
        Self {
            reader: FrameReader(FramedRead::with_capacity(read, codec, FIRST_BUFFER)),
            writer: FrameWriter(write),
        }
    }

    pub(crate) fn from_std(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        UnixStream::from_std(stream).map(Self::new)
    }

    /// Shows its socket to `look`. The peer must be waiting for a reply, since bytes that it has sent ahead are lost.
    pub(crate) fn with_socket(self, look: impl FnOnce(BorrowedFd<'_>)) -> Self {
        let stream = self.reader.0.into_inner().unsplit(self.writer.0);
        look(stream.as_fd());
        Self::new(stream)
    }
}

#[derive(Debug)]
pub(crate) struct FrameReader(FramedRead<ReadHalf<UnixStream>, LengthDelimitedCodec>);

impl FrameReader {
    /// The next frame, or `None` once the peer has gone, even in the middle of one. Cancel-safe.
    pub(crate) async fn frame<M: DeserializeOwned>(&mut self) -> io::Result<Option<Frame<M>>> {
        let mut frame = match self.0.next().await {
            Some(Ok(frame)) => frame,
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => return Err(error),
            // The codec's only other error of its own is for a frame that the peer did not finish.
            Some(Err(error)) if error.raw_os_error().is_none() => return Ok(None),
            Some(Err(error)) => return unless_gone(Err(error)),
            None => return Ok(None),
        };
        Ok(Some(match frame.try_get_u8()? {
            MESSAGE => Frame::Message(serde_json::from_slice(&frame)?),
            kind if kind == Channel::Main as u8 => Frame::Bytes(Channel::Main, frame),
            kind if kind == Channel::Side as u8 => Frame::Bytes(Channel::Side, frame),
            kind if kind == Channel::Tty as u8 => Frame::Bytes(Channel::Tty, frame),
            kind => return Err(unexpected(format_args!("a frame of kind {kind}"))),
        }))
    }

    /// As [`frame`](Self::frame), but a frame of bytes is an error.
    pub(crate) async fn message<M: DeserializeOwned>(&mut self) -> io::Result<Option<M>> {
        match self.frame().await? {
            Some(Frame::Message(message)) => Ok(Some(message)),
            Some(Frame::Bytes(..)) => Err(unexpected("bytes")),
            None => Ok(None),
        }
    }
}

#[derive(Debug)]
pub(crate) struct FrameWriter(WriteHalf<UnixStream>);

impl FrameWriter {
    pub(crate) async fn write(&mut self, frames: &Frames) -> io::Result<()> {
        self.0.write_all(&frames.wire).await
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut frames = Frames::default();
        frames.message(message)?;
        self.write(&frames).await
    }
}

/// Reads one message, before there is a runtime. `None` if the peer has gone.
pub(crate) fn read_blocking<M: DeserializeOwned>(
    mut socket: &std::os::unix::net::UnixStream,
    timeout: Duration,
) -> io::Result<Option<M>> {
    socket.set_read_timeout(Some(timeout))?;
    let mut read = || {
        let mut header = [0; LENGTH + 1];
        socket.read_exact(&mut header)?;
        let [length @ .., MESSAGE] = header else { return Err(unexpected("bytes")) };
        let mut json =
            vec![0; (u32::from_be_bytes(length) as usize).saturating_sub(1).min(MAX_FRAME)];
        socket.read_exact(&mut json).map(|()| json)
    };
    match read() {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        json => Ok(unless_gone(json)?.map(|json| serde_json::from_slice(&json)).transpose()?),
    }
}

/// Turns the errors that mean only that the peer has gone into `None`.
pub(crate) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, NotConnected};
    result.map(Some).or_else(|error| match error.kind() {
        BrokenPipe | ConnectionReset | NotConnected => Ok(None),
        _ => Err(error),
    })
}

pub(crate) fn unexpected(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the protocol does not allow {what} here"))
}

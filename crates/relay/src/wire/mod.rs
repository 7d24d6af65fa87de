//! The protocol, from the bottom up: a greeting, frames, channels and messages.
//!
//! `docs/protocol.md` describes it for those who write a client.

pub(crate) mod channel;
mod frame;
pub(crate) mod greeting;
pub(crate) mod message;
pub(crate) mod mux;

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

pub(crate) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Why a stream ended.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StreamError {
    #[error("the link closed")]
    Closed,
    #[error("nothing came for {0:?}")]
    Silent(Duration),
    #[error("the link failed: {0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Garbled(String),
}

/// The reading half of a stream, with its unparsed bytes.
pub(crate) struct Inbound {
    reader: Box<dyn AsyncRead + Send + Unpin>,
    unread: BytesMut,
}

impl Inbound {
    const READ: usize = 256 << 10;

    pub(crate) fn new(reader: impl AsyncRead + Send + Unpin + 'static) -> Self {
        Self { reader: Box::new(reader), unread: BytesMut::new() }
    }

    /// Reads some more. Any byte counts against silence, so a slow link is not a dead one.
    async fn fill(&mut self, limit: Duration) -> Result<(), StreamError> {
        self.unread.reserve(Self::READ / 2);
        match tokio::time::timeout(limit, self.reader.read_buf(&mut self.unread)).await {
            Ok(Ok(0)) => Err(StreamError::Closed),
            Ok(read) => read.map(drop).map_err(StreamError::Io),
            Err(_) => Err(StreamError::Silent(limit)),
        }
    }
}

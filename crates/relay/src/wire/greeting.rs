//! The first line in each direction.
//!
//! The relay speaks first. Until then the stream belongs to the account's start-up files, which may
//! print anything, and read whatever they are sent.

use std::time::Duration;
use std::{env, io};

use bytes::Buf;
use exeunt_host_api::HostId;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::message::Request;
use super::{Inbound, StreamError, Writer};

/// Adding a request, an option or a field of a reply does not change this.
pub(crate) const PROTOCOL: u32 = 1;

pub(crate) const RELAY: &str = "exeunt-relay ";
pub(crate) const CLIENT: &str = "exeunt-client ";

/// The most that may come up to the end of a greeting.
const MAX_PREAMBLE: usize = 256 << 10;
/// The most that an error quotes of what came instead.
const QUOTED: usize = 400;

/// A relay's greeting.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Peer {
    /// The versions of the protocol that it speaks.
    pub protocols: Vec<u32>,
    /// The requests that it knows, by their names in the protocol.
    pub requests: Vec<String>,
    /// The identity of its host.
    pub identity: HostId,
    /// Its release, for people. Nothing depends on this.
    pub version: String,
    /// Its operating system and processor, for people.
    pub platform: String,
}

impl Peer {
    pub(crate) fn of_this_build(identity: HostId) -> Self {
        Self {
            protocols: vec![PROTOCOL],
            requests: Request::names().map(str::to_owned).collect(),
            identity,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            platform: format!("{} {}", env::consts::OS, env::consts::ARCH),
        }
    }

    /// Whether it knows that request, and so the options that came with it.
    pub(crate) fn knows(&self, request: &str) -> bool {
        self.requests.iter().any(|known| known == request)
    }

    /// Parses a greeting. The version is checked first, since a later one may have changed the rest.
    pub(crate) fn read(line: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Offer {
            protocols: Vec<u32>,
        }

        let garbled = |error| format!("its greeting makes no sense: {error}");
        let Offer { protocols } = serde_json::from_slice(line).map_err(garbled)?;
        if !protocols.contains(&PROTOCOL) {
            return Err(format!("it speaks protocol {protocols:?}, and this build {PROTOCOL}"));
        }
        serde_json::from_slice(line).map_err(garbled)
    }
}

/// A client's answer to the greeting.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub protocol: u32,
    /// The interval of each side's heartbeats. Without it there are none.
    pub heartbeat_ms: Option<u64>,
}

pub(crate) async fn greet(
    writer: &mut Writer,
    mark: &str,
    with: &impl Serialize,
) -> io::Result<()> {
    writer.write_all(format!("{mark}{}\n", serde_json::to_string(with)?).as_bytes()).await?;
    writer.flush().await
}

impl Inbound {
    /// Skips to `mark`, and gives the rest of its line. Cancel-safe.
    pub(crate) async fn line_after(&mut self, mark: &str) -> Result<Vec<u8>, StreamError> {
        let (mut searched, mut start) = (0, None);
        loop {
            let seen = &self.unread[..self.unread.len().min(MAX_PREAMBLE)];
            let from = usize::saturating_sub(searched, mark.len());
            start = start.or_else(|| {
                memmem::find(&seen[from..], mark.as_bytes()).map(|at| from + at + mark.len())
            });
            if let Some(start) = start
                && let Some(len) = memchr::memchr(b'\n', &seen[start.max(searched)..])
            {
                let end = start.max(searched) + len;
                let line = seen[start..end].to_vec();
                self.unread.advance(end + 1);
                return Ok(line);
            }
            searched = seen.len();
            if searched == MAX_PREAMBLE {
                let kib = MAX_PREAMBLE >> 10;
                return Err(StreamError::Garbled(format!(
                    "no greeting came in the first {kib} KiB"
                )));
            }
            self.fill(Duration::MAX).await?;
        }
    }

    /// As [`line_after`](Self::line_after), where nothing may come before the mark.
    pub(crate) async fn line_of(&mut self, mark: &str) -> Result<Vec<u8>, StreamError> {
        while self.unread.len() < mark.len() && mark.as_bytes().starts_with(&self.unread) {
            self.fill(Duration::MAX).await?;
        }
        if !self.unread.starts_with(mark.as_bytes()) {
            return Err(StreamError::Garbled(format!("the first line must begin with {mark:?}")));
        }
        self.line_after(mark).await
    }

    /// The last line of what has come in place of a greeting.
    pub(crate) fn last_line(&self) -> &[u8] {
        self.unread.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default()
    }

    /// The end of what has come in place of a greeting.
    pub(crate) fn stray_output(&self) -> String {
        String::from_utf8_lossy(&self.unread[self.unread.len().saturating_sub(QUOTED)..]).into()
    }
}

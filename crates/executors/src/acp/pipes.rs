//! An agent's standard streams as lines of the protocol, and what is wrong when they stop being that.

use std::sync::Arc;
use std::{fmt, io};

use agent_client_protocol::{Client, ConnectTo, Lines, TransportFrame};
use bytes::BytesMut;
use exeunt_host::evidence::Ending;
use exeunt_host::{Attachment, Feed, HostError, Shown, Stream, Typed};
use futures_util::{SinkExt, StreamExt, future, stream};
use parking_lot::Mutex;
use tokio_util::codec::{Decoder, LinesCodec, LinesCodecError};

use crate::complaint::{Complaint, Tail, ended};

/// The most bytes in one message from an agent.
const LONGEST_LINE: usize = 16 << 20;
/// How many characters of a line that is no message are quoted.
const GARBAGE_QUOTED: usize = 200;

/// Why no more messages come.
#[derive(Debug)]
pub(super) enum Breach {
    /// What it did, as a verb phrase.
    Agent(String),
    /// This says nothing about the agent.
    Host(HostError),
}

/// What the streams have shown besides messages.
#[derive(Debug, Default)]
pub(super) struct Witness {
    stderr: Tail,
    pub breach: Option<Breach>,
}

impl Witness {
    pub(super) fn complaint(&self, what: impl fmt::Display) -> Complaint {
        self.stderr.complaint(format_args!("the agent {what}"))
    }
}

/// The protocol crate would answer garbage with an error and carry on, and keeps no cause for an
/// end. So here the lines simply end at a breach, and the witness says which it was.
pub(super) fn transport(
    Attachment { output, input }: Attachment,
    witness: Arc<Mutex<Witness>>,
) -> impl ConnectTo<Client> {
    let outgoing = input.sink_map_err(io::Error::other).with(|mut line: String| {
        line.push('\n');
        future::ok(Typed::Keys(line.into_bytes()))
    });
    let codec = LinesCodec::new_with_max_length(LONGEST_LINE);
    let reader = Reader { output, codec, unread: BytesMut::new(), ending: None, witness };
    let incoming = stream::unfold(reader, async |mut reader| match reader.message().await {
        Ok(line) => Some((Ok(line), reader)),
        Err(breach) => {
            reader.witness.lock().breach = Some(breach);
            None
        }
    });
    Lines::new(outgoing, incoming)
}

struct Reader {
    output: Feed<Shown>,
    codec: LinesCodec,
    unread: BytesMut,
    ending: Option<Ending>,
    witness: Arc<Mutex<Witness>>,
}

impl Reader {
    async fn message(&mut self) -> Result<String, Breach> {
        loop {
            let line = self.line().await?;
            match TransportFrame::parse_json(&line) {
                TransportFrame::Single(_) => return Ok(line),
                _ if line.trim().is_empty() => {}
                _ => {
                    let start: String = line.chars().take(GARBAGE_QUOTED).collect();
                    return Err(Breach::Agent(format!("printed {start:?}, which is not ACP")));
                }
            }
        }
    }

    async fn line(&mut self) -> Result<String, Breach> {
        loop {
            let decoded = match self.ending {
                Some(_) => self.codec.decode_eof(&mut self.unread),
                None => self.codec.decode(&mut self.unread),
            };
            let what = match (decoded, self.ending) {
                (Ok(Some(line)), _) => return Ok(line),
                (Ok(None), Some(ending)) => ended(ending),
                (Ok(None), None) => {
                    self.read().await.map_err(Breach::Host)?;
                    continue;
                }
                (Err(LinesCodecError::MaxLineLengthExceeded), _) => {
                    format!("printed a line of over {} MiB", LONGEST_LINE >> 20)
                }
                (Err(LinesCodecError::Io(_)), _) => "printed bytes that are not UTF-8".to_owned(),
            };
            return Err(Breach::Agent(what));
        }
    }

    async fn read(&mut self) -> Result<(), HostError> {
        let cut_off = || HostError::Internal("its output ended, and it has not".to_owned());
        match self.output.next().await.ok_or_else(cut_off)?? {
            Shown::Output(Stream::Stdout, bytes) => self.unread.extend_from_slice(&bytes),
            Shown::Output(Stream::Stderr, bytes) => self.witness.lock().stderr.push(&bytes),
            Shown::Ended(worker) => {
                self.ending = Some(worker.verdict.ending().ok_or_else(cut_off)?)
            }
            _ => {}
        }
        Ok(())
    }
}

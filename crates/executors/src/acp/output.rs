//! An agent's output as JSON values, with whatever else it prints told apart.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use bytes::BytesMut;
use exeunt_host_api::evidence::Ending;
use exeunt_host_api::{Feed, HostError, Shown, Stream};
use futures_util::StreamExt;
use regex::{Captures, Regex};
use serde_json::Value;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

use super::error::AgentError;
use crate::failure::{Tail, ended};

/// The most bytes in one message from an agent.
const LONGEST_LINE: usize = 16 << 20;
/// How many characters of a line that is no message are quoted.
const STRAY_QUOTED: usize = 200;

/// A line of standard output.
pub(super) enum OutputLine {
    Message(Value),
    /// The start of a line that is no JSON-RPC message.
    Stray(String),
}

pub(super) struct Output {
    feed: Feed<Shown>,
    codec: AnyDelimiterCodec,
    unread: BytesMut,
    ending: Option<Ending>,
    stderr: Tail,
}

impl Output {
    pub(super) fn new(feed: Feed<Shown>) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LONGEST_LINE);
        Self { feed, codec, unread: BytesMut::new(), ending: None, stderr: Tail::default() }
    }

    /// The next line that is not blank. The agent's exit is an error. Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<OutputLine, AgentError> {
        loop {
            let decoded = match self.ending {
                Some(_) => self.codec.decode_eof(&mut self.unread),
                None => self.codec.decode(&mut self.unread),
            };
            match (decoded, self.ending) {
                (Ok(Some(line)), _) if line.trim_ascii().is_empty() => {}
                (Ok(Some(line)), _) => return Ok(parse(&String::from_utf8_lossy(&line))),
                (Ok(None), Some(ending)) => return Err(self.failure(ended(ending))),
                (Ok(None), None) => self.read().await?,
                (Err(_too_long), _) => {
                    let mebibytes = LONGEST_LINE >> 20;
                    return Err(self.failure(format!("printed a line of over {mebibytes} MiB")));
                }
            }
        }
    }

    /// An error of what the agent did, given as a verb phrase, with the end of its standard error.
    pub(super) fn failure(&self, what: impl fmt::Display) -> AgentError {
        self.stderr.failure(format_args!("the agent {what}")).into()
    }

    async fn read(&mut self) -> Result<(), HostError> {
        let cut_off = || HostError::Internal("its output ended, and it has not".to_owned());
        match self.feed.next().await.ok_or_else(cut_off)?? {
            Shown::Output(Stream::Stdout, bytes) => self.unread.extend_from_slice(&bytes),
            Shown::Output(Stream::Stderr, bytes) => self.stderr.push(&bytes),
            Shown::Ended(worker) => {
                self.ending = Some(worker.verdict.ending().ok_or_else(cut_off)?)
            }
            _ => {}
        }
        Ok(())
    }
}

fn parse(line: &str) -> OutputLine {
    // A banner that lacks its newline shares a line with the next message.
    let json = &line[line.find('{').unwrap_or_default()..];
    let parsed = serde_json::from_str::<Value>(json)
        .or_else(|_| serde_json::from_str(&without_lone_surrogates(json)));
    match parsed {
        Ok(message) if message.get("jsonrpc").is_some() => OutputLine::Message(message),
        Ok(_) | Err(_) => OutputLine::Stray(line.trim_end().chars().take(STRAY_QUOTED).collect()),
    }
}

/// JavaScript writes half a surrogate pair when it cuts a string inside one. serde_json refuses that.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\\\")
    });
    let Ok(escape) = &*ESCAPE else { return json.into() };
    escape.replace_all(json, |found: &Captures| match found.get(1) {
        Some(_lone) => char::REPLACEMENT_CHARACTER.to_string(),
        None => found[0].to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_a_surrogate_pair_is_replaced() {
        let line = r#"{"jsonrpc":"\ud83d \ud83d\ude00 \uDE00 \\ud83d \ud83d\ud83d\ude00"}"#;
        let OutputLine::Message(message) = parse(line) else { panic!("it is stray") };
        assert_eq!(message["jsonrpc"], "\u{fffd} 😀 \u{fffd} \\ud83d \u{fffd}😀");
    }
}

//! A worker's output, as the text of a turn.

use std::mem;

use exeunt_attach::limits::RESULT_BYTES;
use exeunt_attach::{Event, Turn};
use exeunt_host_api::evidence::WorkerId;
use exeunt_host_api::{Host, HostError, LogQuery, Piece, Stream, Worker};
use futures_util::TryStreamExt;

use crate::failure::Tail;

#[derive(Debug, Default)]
pub(super) struct Output {
    /// Standard output, as far as a result can hold it. Bytes that are not UTF-8 become U+FFFD.
    pub text: String,
    /// Whether there was more than that.
    pub truncated: bool,
    /// Whether bytes are missing that the text had room for. It ends where they begin.
    pub is_lost: bool,
    pub stderr: Tail,
    /// The start of a character whose rest is still to come.
    partial: Vec<u8>,
}

impl Output {
    /// How much standard output is captured: enough to fill a result, wherever a character is split.
    pub(super) const CAPTURED: u64 = RESULT_BYTES as u64 + 4;

    /// Emits the text as it comes, and returns once the worker has ended.
    pub(super) async fn read(
        host: &dyn Host,
        id: &WorkerId,
        turn: &Turn,
    ) -> Result<(Worker, Self), HostError> {
        let mut output = Self::from_log(host, id, turn).await?;
        let (worker, emitted) = (host.wait(id).await?, output.text.len());
        // The log drops its oldest bytes, and shares its room with standard error.
        if output.is_lost {
            let bytes = host.captured_stdout(id).await?.unwrap_or_default();
            let written = worker.run.as_ref().and_then(|run| run.notes.stdout_len);
            let mut captured = Self::default();
            captured.push(&bytes);
            captured.is_lost = !captured.truncated && written != Some(bytes.len() as u64);
            if captured.text.starts_with(&output.text) {
                output = Self { stderr: output.stderr, ..captured };
            }
        }
        output.finish();
        output.emit_from(emitted, turn).await;
        Ok((worker, output))
    }

    async fn from_log(host: &dyn Host, id: &WorkerId, turn: &Turn) -> Result<Self, HostError> {
        // What daemons have written since the verdict is no part of the turn.
        let end = host.status(id).await?.log_end().unwrap_or(u64::MAX);
        let mut log = host.log(id, LogQuery::default().follow(true)).await?;
        let (mut output, mut position) = (Self::default(), 0);
        while position < end
            && let Some(piece) = log.try_next().await?
        {
            match piece {
                Piece::Output { stream, mut bytes, .. } => {
                    bytes.truncate(usize::try_from(end - position).unwrap_or(usize::MAX));
                    position += bytes.len() as u64;
                    let emitted = output.text.len();
                    match stream {
                        Stream::Stdout => output.push(&bytes),
                        Stream::Stderr => output.stderr.push(&bytes),
                    }
                    output.emit_from(emitted, turn).await;
                }
                Piece::Gap { range, .. } => {
                    (output.is_lost, position) = (!output.truncated, range.end)
                }
            }
        }
        Ok(output)
    }

    async fn emit_from(&self, start: usize, turn: &Turn) {
        if self.text.len() > start {
            turn.emit(Event::Text { text: self.text[start..].to_owned() }).await;
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        if self.truncated || self.is_lost {
            return;
        }
        let mut whole = [&self.partial, bytes].concat();
        let last = whole.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_go_on = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        self.partial = whole.split_off(whole.len() - if may_go_on { last.len() } else { 0 });
        self.append(&whole);
    }

    fn finish(&mut self) {
        let partial = mem::take(&mut self.partial);
        self.append(&partial);
    }

    fn append(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let room = if self.truncated { 0 } else { RESULT_BYTES - self.text.len() };
        self.text.push_str(&text[..text.floor_char_boundary(room)]);
        self.truncated |= text.len() > room;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_does_not_depend_on_where_reads_fall() {
        let bytes = b"a\xc3\xa9\xf0\x9f\xa6\x80\xff\xe2\x82z\xe2\x82";
        for size in 1..=bytes.len() {
            let mut output = Output::default();
            bytes.chunks(size).for_each(|piece| output.push(piece));
            output.finish();
            assert_eq!(output.text, String::from_utf8_lossy(bytes), "in pieces of {size}");
        }
    }
}

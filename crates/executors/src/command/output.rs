//! A worker's log, as the text of a turn.

use std::mem;

use exeunt_attach::limits::RESULT_BYTES;
use exeunt_attach::{Event, Turn};
use exeunt_host::evidence::WorkerId;
use exeunt_host::{Host, HostError, LocalHost, LogQuery, Piece, Stream};
use futures_util::TryStreamExt;

use crate::complaint::Tail;

#[derive(Debug, Default)]
pub(super) struct Output {
    /// Standard output, as far as a result can hold it. Bytes that are not UTF-8 become U+FFFD.
    pub text: String,
    pub truncated: bool,
    pub stderr: Tail,
    /// The start of a character whose rest is still to come.
    partial: Vec<u8>,
    is_full: bool,
}

impl Output {
    /// Emits the text as it comes, and returns once the worker has ended.
    pub(super) async fn read(
        host: &LocalHost,
        id: &WorkerId,
        turn: &Turn,
    ) -> Result<Self, HostError> {
        let mut log = host.log(id, LogQuery::default().follow(true)).await?;
        let (mut output, mut has_gap) = (Self::default(), false);
        loop {
            let (piece, emitted) = (log.try_next().await?, output.text.len());
            match &piece {
                Some(Piece::Output { stream: Stream::Stdout, bytes, .. }) => output.push(bytes),
                Some(Piece::Output { stream: Stream::Stderr, bytes, .. }) => {
                    output.stderr.push(bytes);
                }
                Some(Piece::Gap { range: gap, .. }) if !mem::replace(&mut has_gap, true) => {
                    output.truncated = true;
                    let text = format!("the log of {id} has lost output from byte {}", gap.start);
                    turn.emit(Event::Notice { text }).await;
                }
                Some(Piece::Gap { .. }) => {}
                None => output.finish(),
            }
            if output.text.len() > emitted {
                turn.emit(Event::Text { text: output.text[emitted..].to_owned() }).await;
            }
            if piece.is_none() {
                return Ok(output);
            }
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        if self.is_full {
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
        let room = if self.is_full { 0 } else { RESULT_BYTES - self.text.len() };
        self.text.push_str(&text[..text.floor_char_boundary(room)]);
        self.is_full |= text.len() > room;
        self.truncated |= self.is_full;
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

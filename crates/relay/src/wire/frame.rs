//! Frames: a kind, a channel, the length of a body, and the body. Numbers are big-endian.

use bytes::{Buf, BufMut, BytesMut};

use super::StreamError;

pub(super) const HEADER: usize = 9;
/// The longest body. A longer message takes several frames, so that others can pass it.
pub(super) const MAX_BODY: usize = 64 << 10;

const HEARTBEAT: u8 = 0;
const OPEN: u8 = 1;
const MORE: u8 = 2;
const LAST: u8 = 3;
const CREDIT: u8 = 4;
const CLOSE: u8 = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Frame {
    Heartbeat,
    Open(u32),
    Data(u32, Part),
    Credit(u32, u32),
    Close(u32),
}

/// Some of a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Part {
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

impl Part {
    /// The header counts, so that a window also bounds the number of frames.
    pub(super) fn cost(&self) -> u32 {
        (HEADER + self.bytes.len()) as u32
    }
}

impl Frame {
    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Heartbeat => encode(HEARTBEAT, 0, &[][..]),
            Self::Open(channel) => encode(OPEN, *channel, &[][..]),
            Self::Data(channel, part) => Self::data(*channel, &part.bytes[..], part.is_last),
            Self::Credit(channel, bytes) => encode(CREDIT, *channel, &bytes.to_be_bytes()[..]),
            Self::Close(channel) => encode(CLOSE, *channel, &[][..]),
        }
    }

    /// Encodes a part straight from where it lies.
    pub(super) fn data(channel: u32, body: impl Buf, is_last: bool) -> Vec<u8> {
        encode(if is_last { LAST } else { MORE }, channel, body)
    }

    /// Takes a frame off the front, if one is whole. A bad header is refused without its body.
    pub(super) fn decode(unread: &mut BytesMut) -> Result<Option<Self>, StreamError> {
        let Some(mut header) = unread.get(..HEADER) else { return Ok(None) };
        let (kind, channel, len) = (header.get_u8(), header.get_u32(), header.get_u32() as usize);
        let allowed = match kind {
            HEARTBEAT | OPEN | CLOSE => 0..=0,
            MORE | LAST => 0..=MAX_BODY,
            CREDIT => 4..=4,
            _ => return Err(StreamError::Garbled(format!("there is no frame of kind {kind}"))),
        };
        if !allowed.contains(&len) {
            let why = format!("a frame of kind {kind} holds {allowed:?} bytes, not {len}");
            return Err(StreamError::Garbled(why));
        }
        let Some(mut body) = unread.get(HEADER..HEADER + len) else { return Ok(None) };
        let frame = match kind {
            HEARTBEAT => Self::Heartbeat,
            OPEN => Self::Open(channel),
            CREDIT => Self::Credit(channel, body.get_u32()),
            CLOSE => Self::Close(channel),
            // A copy, since a slice would keep the whole buffer alive for a reader that has stalled.
            _ => Self::Data(channel, Part { bytes: body.to_vec(), is_last: kind == LAST }),
        };
        unread.advance(HEADER + len);
        Ok(Some(frame))
    }
}

fn encode(kind: u8, channel: u32, body: impl Buf) -> Vec<u8> {
    let mut frame = Vec::with_capacity(HEADER + body.remaining());
    frame.put_u8(kind);
    frame.put_u32(channel);
    frame.put_u32(body.remaining() as u32);
    frame.put(body);
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_read_back_wherever_the_stream_pauses() {
        let part = |bytes: &[u8], is_last| Part { bytes: bytes.to_vec(), is_last };
        let frames = [
            Frame::Heartbeat,
            Frame::Open(7),
            Frame::Data(7, part(b"ab", false)),
            Frame::Data(7, part(b"", true)),
            Frame::Credit(u32::MAX, 9),
            Frame::Close(7),
        ];
        let (mut unread, mut read) = (BytesMut::new(), Vec::new());
        for byte in frames.iter().flat_map(Frame::encode) {
            unread.put_u8(byte);
            read.extend(Frame::decode(&mut unread).unwrap());
        }
        assert_eq!(read, frames);
    }
}

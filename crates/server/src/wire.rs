//! JSON-RPC's messages, one on each line, and its errors.

use std::io;

use bytes::BytesMut;
use exeunt_client::{Error, ErrorCode};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder, FramedRead};

/// The longest request.
pub(crate) const MAX_LINE: usize = 16 << 20;

/// The `error` of a response.
#[derive(Debug, Serialize)]
pub(crate) struct Fault {
    code: i32,
    message: String,
    /// As `--json` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Error>,
}

impl Fault {
    pub(crate) const PARSE: i32 = -32700;
    pub(crate) const INVALID_REQUEST: i32 = -32600;
    pub(crate) const NO_METHOD: i32 = -32601;
    pub(crate) const INVALID_PARAMS: i32 = -32602;
    /// The verb failed.
    pub(crate) const FAILED: i32 = -32000;
    /// The Language Server Protocol's number.
    const CANCELLED: i32 = -32800;

    pub(crate) fn new(code: i32, error: Error) -> Self {
        Self { code, message: error.to_string(), data: Some(error) }
    }

    pub(crate) fn usage(code: i32, why: impl ToString) -> Self {
        Self::new(code, Error::usage(why.to_string()))
    }

    pub(crate) fn cancelled() -> Self {
        Self { code: Self::CANCELLED, message: "the call was cancelled".to_owned(), data: None }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(Self::FAILED, error)
    }
}

pub(crate) fn response(id: &Value, outcome: Result<Value, Fault>) -> Value {
    match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    }
}

pub(crate) async fn write(
    output: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    output.write_all(&line).await?;
    output.flush().await
}

/// Gives each line's JSON or its fault, and passes over blank lines.
pub(crate) fn read<R: AsyncRead>(input: R) -> FramedRead<R, Lines> {
    FramedRead::new(
        input,
        Lines(AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_LINE)),
    )
}

/// A line that is too long is an item, since an error would end the stream. The rest of it is not stored.
#[derive(Debug)]
pub(crate) struct Lines(AnyDelimiterCodec);

impl Lines {
    fn next(
        &mut self,
        buffer: &mut BytesMut,
        is_last: bool,
    ) -> io::Result<Option<Result<Value, Fault>>> {
        loop {
            let line = if is_last { self.0.decode_eof(buffer) } else { self.0.decode(buffer) };
            return Ok(Some(match line {
                Ok(None) => return Ok(None),
                Ok(Some(line)) if line.trim_ascii().is_empty() => continue,
                Ok(Some(line)) => {
                    let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
                    serde_json::from_slice(json).map_err(|why| Fault::usage(Fault::PARSE, why))
                }
                Err(AnyDelimiterCodecError::Io(error)) => return Err(error),
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    let limit = format!("a request holds at most {} MiB", MAX_LINE >> 20);
                    Err(Fault::new(Fault::INVALID_REQUEST, Error::new(ErrorCode::OverLimit, limit)))
                }
            }));
        }
    }
}

impl Decoder for Lines {
    type Item = Result<Value, Fault>;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        self.next(buffer, false)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        self.next(buffer, true)
    }
}

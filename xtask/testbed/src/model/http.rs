//! Enough HTTP/1.1 for the agents: one request on each connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// A longer request is dropped.
const MAX_REQUEST_BYTES: u64 = 16 << 20;

/// A client that neither sends nor reads for this long is dropped.
const IO_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) struct Connection {
    stream: TcpStream,
    is_streaming: bool,
}

impl Connection {
    /// Reads the request, and gives its target and its body.
    pub(super) fn accept(stream: TcpStream) -> Result<(Self, String, Vec<u8>)> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(IO_TIMEOUT))?;
        stream.set_write_timeout(Some(IO_TIMEOUT))?;
        let mut reader = BufReader::new((&stream).take(MAX_REQUEST_BYTES));
        let mut lines = (&mut reader).lines();
        let first = lines.next().context("no request")??;
        let target = first.split(' ').nth(1).context("no target")?.to_owned();
        let mut length = 0;
        for line in lines {
            let line = line?.to_ascii_lowercase();
            let Some((name, value)) = line.split_once(':') else { break };
            ensure!(name != "transfer-encoding", "{target}: a chunked body is not supported");
            if name == "content-length" {
                length = value.trim().parse()?;
            }
        }
        let mut body = Vec::new();
        reader.take(length).read_to_end(&mut body)?;
        Ok((Self { stream, is_streaming: false }, target, body))
    }

    pub(super) fn json(mut self, status: u16, body: &Value) -> Result<()> {
        let body = body.to_string();
        // opencode's retries cannot be switched off, but it lets the server say how long to wait.
        let response = format!(
            "HTTP/1.1 {status} Mock\r\ncontent-type: application/json\r\nretry-after-ms: 10\r\n\
             content-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        );
        Ok(self.stream.write_all(response.as_bytes())?)
    }

    /// Sends server-sent events, each named by its `type` if it has one. A string goes unquoted.
    pub(super) fn events(&mut self, events: &[Value]) -> Result<()> {
        let mut text = String::new();
        if !std::mem::replace(&mut self.is_streaming, true) {
            text +=
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
        }
        for event in events {
            if let Some(name) = event["type"].as_str() {
                text += &format!("event: {name}\n");
            }
            let data = event.as_str().map_or_else(|| event.to_string(), str::to_owned);
            text += &format!("data: {data}\n\n");
        }
        Ok(self.stream.write_all(text.as_bytes())?)
    }
}

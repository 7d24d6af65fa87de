//! The library's messages on our own lines. Its own transport answers nothing to a line that it cannot parse.

use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, FutureExt};
use rmcp::RoleServer;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;
use tokio_util::codec::FramedRead;

use crate::wire::{self, Fault, Lines};

type Output = Arc<Mutex<Box<dyn AsyncWrite + Send + Unpin>>>;

#[derive(Clone)]
pub(super) struct Transport {
    input: Arc<Mutex<Input>>,
    output: Output,
    end: Arc<parking_lot::Mutex<Option<io::Result<()>>>>,
}

struct Input {
    lines: FramedRead<Box<dyn AsyncRead + Send + Unpin>, Lines>,
    /// The write of an error. It is kept here, since the library cancels a `receive` at any time.
    refusal: Option<BoxFuture<'static, io::Result<()>>>,
}

impl Transport {
    pub(super) fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let input = Input { lines: wire::read(Box::new(input)), refusal: None };
        Self {
            input: Arc::new(input.into()),
            output: Arc::new(Mutex::new(Box::new(output))),
            end: Arc::default(),
        }
    }

    /// How the input has ended, if it has.
    pub(super) fn end(&self) -> Option<io::Result<()>> {
        self.end.lock().take()
    }

    async fn next(&self) -> io::Result<Option<RxJsonRpcMessage<RoleServer>>> {
        let mut input = self.input.lock().await;
        loop {
            if let Some(refusal) = &mut input.refusal {
                let written = refusal.await;
                input.refusal = None;
                written?;
            }
            let (id, fault) = match input.lines.next().await.transpose()? {
                None => return Ok(None),
                Some(Err(fault)) => (Value::Null, fault),
                Some(Ok(json)) => match Deserialize::deserialize(&json) {
                    Ok(message) => return Ok(Some(message)),
                    Err(_) => {
                        let id =
                            json.get("id").filter(|id| id.is_string() || id.is_number()).cloned();
                        (
                            id.unwrap_or_default(),
                            Fault::usage(Fault::INVALID_REQUEST, "this is no JSON-RPC 2.0 message"),
                        )
                    }
                },
            };
            input.refusal =
                Some(write(Arc::clone(&self.output), wire::response(&id, Err(fault))).boxed());
        }
    }
}

async fn write(output: Output, message: impl serde::Serialize) -> io::Result<()> {
    wire::write(&mut *output.lock().await, &message).await
}

impl rmcp::transport::Transport<RoleServer> for Transport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        write(Arc::clone(&self.output), message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        match self.next().await {
            Ok(Some(message)) => Some(message),
            ended => {
                *self.end.lock() = Some(ended.map(drop));
                None
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

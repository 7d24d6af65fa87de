//! The relay: a host, served over a byte stream.

mod answer;
mod catch_up;
mod viewing;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Owner, ignore};
use exeunt_host_api::{Host, HostError};
use futures_util::stream::BoxStream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use crate::wire::greeting::{CLIENT, Hello, PROTOCOL, Peer, RELAY, greet};
use crate::wire::mux::Mux;
use crate::wire::{Inbound, StreamError, Writer};

/// How long a client gets to answer the greeting.
const HELLO_TIMEOUT: Duration = Duration::from_secs(60);
/// The shortest heartbeat interval, so that a client cannot make a relay spin.
const MIN_HEARTBEAT: Duration = Duration::from_millis(10);
/// How long what a client typed before it left may take to reach its worker.
const LAST_INPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// Serves a host. It holds no state, so its end, or its client's, changes nothing on that host.
#[derive(Debug, Clone)]
#[must_use]
pub struct Relay {
    host: Arc<dyn Host>,
    home: Option<Arc<Path>>,
    agent: Option<Arc<Path>>,
    service: Option<Arc<dyn Service>>,
}

/// Requests of a higher layer, which a relay carries beside its host's and knows nothing about.
///
/// The other end is [`RemoteHost::call_service`](crate::RemoteHost::call_service).
pub trait Service: std::fmt::Debug + Send + Sync + 'static {
    /// The answer to one request, as a stream of bytes. It is dropped if the client leaves.
    fn call(&self, request: Vec<u8>) -> BoxStream<'static, Vec<u8>>;
}

/// Why a relay stopped serving, other than that its client left.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The host's identity could not be read.
    #[error(transparent)]
    Host(#[from] HostError),
    /// The stream failed.
    #[error("cannot use the stream")]
    Io(#[from] io::Error),
    /// The client's heartbeats stopped.
    #[error("the client said nothing for {0:?}")]
    Silent(Duration),
    /// The client violated the protocol.
    #[error("the client broke the protocol: {0}")]
    Protocol(String),
}

impl Relay {
    /// A relay for that host.
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, home: None, agent: None, service: None }
    }

    /// Starts workers in `dir`, and resolves their relative and `~` paths against it.
    pub fn home(self, dir: impl Into<PathBuf>) -> Self {
        Self { home: Some(dir.into().into()), ..self }
    }

    /// Points the SSH agent of each worker that a client attaches to at this socket.
    pub fn ssh_agent(self, socket: impl Into<PathBuf>) -> Self {
        Self { agent: Some(socket.into().into()), ..self }
    }

    /// Also carries the requests of that service.
    pub fn service(self, service: impl Service) -> Self {
        Self { service: Some(Arc::new(service)), ..self }
    }

    /// Serves one client until it leaves. It needs a Tokio runtime with IO and timers.
    pub async fn serve(
        &self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<(), ServeError> {
        let (mut inbound, mut writer): (_, Writer) = (Inbound::new(input), Box::new(output));
        let mut us = Peer::of_this_build(self.host.identity().await?);
        us.requests.retain(|request| request != "service" || self.service.is_some());
        let handshake = async {
            greet(&mut writer, RELAY, &us).await?;
            heartbeat_of(&inbound.line_of(CLIENT).await?)
        };
        let broken = match timeout(HELLO_TIMEOUT, handshake).await {
            Ok(Ok(heartbeat)) => self.serve_requests((inbound, writer), heartbeat).await,
            Ok(Err(broken)) => broken,
            Err(_) => StreamError::Silent(HELLO_TIMEOUT),
        };
        match broken {
            StreamError::Closed => Ok(()),
            StreamError::Silent(time) => Err(ServeError::Silent(time)),
            StreamError::Io(error) => Err(error.into()),
            StreamError::Garbled(why) => Err(ServeError::Protocol(why)),
        }
    }

    async fn serve_requests(&self, stream: (Inbound, Writer), heartbeat: Duration) -> StreamError {
        let requests = Owner::new("relay");
        let (runner, (_, mut driver)) = (requests.runner(), Mux::new());
        let accept = |channel| {
            runner.run_detached("request", |_| self.clone().answer(channel));
        };
        let broken = driver.run(stream, heartbeat, accept).await;
        drop(driver);
        ignore(requests.join(LAST_INPUT_TIMEOUT).await, "nobody is left to take their answers");
        requests.abort();
        broken
    }
}

fn heartbeat_of(hello: &[u8]) -> Result<Duration, StreamError> {
    match serde_json::from_slice(hello) {
        Ok(Hello { protocol: PROTOCOL, heartbeat_ms }) => {
            Ok(heartbeat_ms.map_or(Duration::MAX, Duration::from_millis).max(MIN_HEARTBEAT))
        }
        Ok(Hello { protocol, .. }) => Err(StreamError::Garbled(format!(
            "it speaks protocol {protocol}, and this build {PROTOCOL}"
        ))),
        Err(error) => Err(StreamError::Garbled(format!("its hello makes no sense: {error}"))),
    }
}

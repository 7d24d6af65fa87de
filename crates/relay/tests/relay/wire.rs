//! Links to a relay that a test can cut, freeze and watch, and a client written from the protocol.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Owner, ignore};
use exeunt_host::Host;
use exeunt_relay::{Builder, Relay, RemoteHost, ServeError, Transport};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split,
};
use tokio::sync::{oneshot, watch};

use crate::support::{Machine, Notices, soon};

const BUFFER: usize = 64 << 10;
pub(crate) const OPEN: u8 = 1;
pub(crate) const MORE: u8 = 2;
pub(crate) const LAST: u8 = 3;
pub(crate) const CREDIT: u8 = 4;

/// What becomes of the frame at which a link is cut.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Cut {
    /// This many 256ths of it arrive.
    Torn(u8),
    /// It arrives whole, and nothing after it does.
    Arrives,
    /// The client sees the link close, but a relay gets the frame when the test [says](Net::deliver).
    Delayed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum LinkState {
    Up,
    /// Links close, and new ones are refused.
    Down,
    /// Nothing passes, and nothing closes.
    Frozen,
}

pub(crate) struct Net {
    pub relay: Mutex<Relay>,
    pub notices: Arc<Notices>,
    pub traffic: Mutex<Traffic>,
    /// Changes what a relay sends, frame by frame.
    pub rewrite: Mutex<fn(Vec<u8>) -> Vec<u8>>,
    state: watch::Sender<LinkState>,
    owner: Owner,
}

#[derive(Default)]
pub(crate) struct Traffic {
    pub links: usize,
    pub relays: usize,
    /// Frames and greetings, in both directions.
    pub frames: usize,
    pub cut_at: Option<(usize, Cut)>,
    delayed: Option<(DuplexStream, Vec<u8>)>,
}

impl Net {
    pub(crate) fn to(machine: &Machine) -> Arc<Self> {
        Arc::new(Self {
            relay: Relay::new(machine.host.clone()).into(),
            notices: Arc::default(),
            traffic: Mutex::default(),
            rewrite: Mutex::new(|frame| frame),
            state: watch::Sender::new(LinkState::Up),
            owner: Owner::new("net"),
        })
    }

    pub(crate) fn builder(self: &Arc<Self>) -> Builder {
        let net = Arc::clone(self);
        let transport = Transport::streams(move || std::future::ready(net.connect().map(split)));
        RemoteHost::builder("far", transport).attendant(self.notices.clone())
    }

    pub(crate) fn host(self: &Arc<Self>) -> RemoteHost {
        self.builder().build()
    }

    pub(crate) fn set(&self, state: LinkState) {
        self.state.send_replace(state);
    }

    /// Takes the net down, and waits until every relay has ended.
    pub(crate) async fn cut(&self) {
        self.set(LinkState::Down);
        crate::support::until(|| self.traffic.lock().relays == 0).await;
    }

    /// Lets a delayed frame arrive, and waits for the relay to answer it or not to care.
    pub(crate) async fn deliver(&self) {
        let Some((mut relay, frame)) = self.traffic.lock().delayed.take() else { return };
        let is_start = frame.windows(8).any(|word| word == br#""start":"#);
        if relay.write_all(&frame).await.is_ok() && is_start {
            let mut relay = BufReader::new(relay);
            while soon(next_frame(&mut relay, false)).await.is_ok_and(|frame| frame[0] != LAST) {}
        }
    }

    fn connect(self: &Arc<Self>) -> io::Result<DuplexStream> {
        if *self.state.borrow() == LinkState::Down {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let ((client, near), (far, served)) = (duplex(BUFFER), duplex(BUFFER));
        let (net, relay, runner) =
            (Arc::clone(self), self.relay.lock().clone(), self.owner.runner());
        self.traffic.lock().links += 1;
        self.traffic.lock().relays += 1;
        runner.run_detached("relay", |_| async move {
            let (input, output) = split(served);
            ignore(relay.serve(input, output).await, "its link was broken on purpose");
            net.traffic.lock().relays -= 1;
            io::Result::Ok(())
        });
        runner.run_detached("link", |_| Arc::clone(self).carry(near, far));
        Ok(client)
    }

    async fn carry(self: Arc<Self>, near: DuplexStream, far: DuplexStream) -> io::Result<()> {
        let ((from_client, mut to_client), (from_relay, mut to_relay)) = (split(near), split(far));
        let (mut from_client, mut from_relay) =
            (BufReader::new(from_client), BufReader::new(from_relay));
        let mut state = self.state.subscribe();
        let delayed = tokio::select! {
            biased;
            _ = state.wait_for(|now| *now == LinkState::Down) => None,
            up = self.pass(&mut from_client, &mut to_relay, |frame| frame) => up.ok().flatten(),
            _ = self.pass(&mut from_relay, &mut to_client, |frame| self.rewrite.lock()(frame)) => None,
        };
        if let Some(frame) = delayed {
            self.traffic.lock().delayed = Some((from_relay.into_inner().unsplit(to_relay), frame));
        }
        Ok(())
    }

    /// Ends with the link, and gives a frame that is to be delayed.
    async fn pass(
        &self,
        from: &mut BufReader<impl AsyncRead + Unpin>,
        to: &mut (impl AsyncWriteExt + Unpin),
        rewrite: impl Fn(Vec<u8>) -> Vec<u8>,
    ) -> io::Result<Option<Vec<u8>>> {
        let mut is_greeting = true;
        loop {
            let frame = rewrite(next_frame(from, std::mem::take(&mut is_greeting)).await?);
            self.state.subscribe().wait_for(|now| *now == LinkState::Up).await.map(drop).unwrap();
            let cut = {
                let mut traffic = self.traffic.lock();
                traffic.frames += 1;
                traffic.cut_at.filter(|&(at, _)| at + 1 == traffic.frames)
            };
            let len = match cut {
                None | Some((_, Cut::Arrives)) => frame.len(),
                Some((_, Cut::Torn(share))) => frame.len() * usize::from(share) / 256,
                Some((_, Cut::Delayed)) => return Ok(Some(frame)),
            };
            to.write_all(&frame[..len]).await?;
            if cut.is_some() {
                // What has arrived gets its turn before the close does.
                for _ in 0..8 {
                    tokio::task::yield_now().await;
                }
                return Ok(None);
            }
        }
    }
}

async fn next_frame(
    from: &mut BufReader<impl AsyncRead + Unpin>,
    is_greeting: bool,
) -> io::Result<Vec<u8>> {
    let mut frame = Vec::new();
    if is_greeting {
        from.read_until(b'\n', &mut frame).await?;
        return if frame.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(frame) };
    }
    frame.resize(9, 0);
    from.read_exact(&mut frame).await?;
    frame.resize(9 + u32::from_be_bytes(frame[5..].try_into().unwrap()) as usize, 0);
    from.read_exact(&mut frame[9..]).await?;
    Ok(frame)
}

pub(crate) fn frame(kind: u8, channel: u32, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &(body.len() as u32).to_be_bytes(), body].concat()
}

/// Replaces text in a greeting or in a frame's body.
pub(crate) fn replace_text(sent: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
    let replace = |text: &[u8]| String::from_utf8_lossy(text).replace(from, to).into_bytes();
    match sent[0] {
        b'e' => replace(&sent),
        LAST => {
            frame(LAST, u32::from_be_bytes(sent[1..5].try_into().unwrap()), &replace(&sent[9..]))
        }
        _ => sent,
    }
}

/// A client that shares no code with the crate's.
pub(crate) struct Raw {
    stream: BufReader<DuplexStream>,
    identity: String,
    channels: u32,
    served: oneshot::Receiver<Result<(), ServeError>>,
}

impl Raw {
    /// One that has not said hello.
    pub(crate) async fn silent(machine: &Machine) -> Self {
        let ((ours, theirs), (done, served)) = (duplex(BUFFER), oneshot::channel());
        let relay = Relay::new(machine.host.clone());
        machine.owner.runner().run_detached("relay", |_| async move {
            let (input, output) = split(theirs);
            let told = done.send(relay.serve(input, output).await);
            ignore(told.map_err(|_| "nobody waits"), "not every test asks how the relay ended");
            io::Result::Ok(())
        });
        let mut stream = BufReader::new(ours);
        assert!(next_frame(&mut stream, true).await.unwrap().starts_with(b"exeunt-relay {"));
        let identity = machine.host.identity().await.unwrap().to_string();
        Self { stream, identity, channels: 0, served }
    }

    pub(crate) async fn new(machine: &Machine) -> Self {
        let mut raw = Self::silent(machine).await;
        raw.write(b"exeunt-client {\"protocol\":1}\n").await;
        raw
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) {
        ignore(soon(self.stream.write_all(bytes)).await, "a relay that refuses stops reading");
    }

    pub(crate) async fn read(&mut self) -> Vec<u8> {
        soon(next_frame(&mut self.stream, false)).await.unwrap()
    }

    /// The first reply to that request.
    pub(crate) async fn ask(&mut self, request: Value) -> Value {
        self.say(json!({"host": self.identity, "request": request}).to_string().as_bytes()).await
    }

    pub(crate) async fn say(&mut self, message: &[u8]) -> Value {
        self.channels += 1;
        let channel = self.channels;
        self.write(&[frame(OPEN, channel, b""), frame(LAST, channel, message)].concat()).await;
        loop {
            let reply = self.read().await;
            if reply[..5] == frame(LAST, channel, b"")[..5] {
                return serde_json::from_slice(&reply[9..]).unwrap();
            }
        }
    }

    /// Why the relay stopped, while this end was still open.
    pub(crate) async fn refusal(self) -> String {
        soon(self.served).await.unwrap().unwrap_err().to_string()
    }

    pub(crate) async fn leave(self) -> Result<(), ServeError> {
        drop(self.stream);
        soon(self.served).await.unwrap()
    }
}

/// Short enough for a test to wait out. A busy machine may exceed it, which only loses one more link.
pub(crate) const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

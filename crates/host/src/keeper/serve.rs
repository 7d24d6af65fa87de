//! The keeper's socket, and one request on each connection to it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Cancel, Runner, describe, report};
use exeunt_exit_evidence::StorageError;
use serde::de::IgnoredAny;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Keeper, Seat, keyboard, stopping, viewing};
use crate::link::{Frame, Frames, Lane, Link, unexpected, unless_gone};
use crate::protocol::{Reply, Request, VERSION};
use crate::{HostError, Input, os};

/// Clients past this many wait in the socket's queue.
const MAX_CLIENTS: u64 = 4096;
/// The descriptors that clients may not take, because the log and the receipt need them.
const RESERVED: u64 = 32;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Door {
    listener: UnixListener,
    clients: u64,
    /// It is the socket of a lingering keeper, which takes stops after the verdict.
    is_lingering: bool,
}

impl Door {
    pub(super) fn open(path: &Path) -> Result<Self, StorageError> {
        let open = || {
            let listener = UnixListener::bind(&os::SocketPath::new(path)?)?;
            fs::set_permissions(path, Permissions::from_mode(0o600))?;
            Ok(Self { listener, clients: MAX_CLIENTS, is_lingering: false })
        };
        open().map_err(StorageError::of("listen on", path))
    }

    pub(super) fn lingering(self) -> Self {
        Self { is_lingering: true, ..self }
    }

    /// Call this after the spawn, or the worker would inherit the raised limit.
    pub(super) fn sized_for(mut self, seat: Seat) -> Self {
        if let Seat::OwnProcess { .. } = seat {
            let allowed =
                report(os::allow_descriptors(MAX_CLIENTS + RESERVED), "allow more clients");
            self.clients = allowed.unwrap_or(2 * RESERVED).saturating_sub(RESERVED).max(1);
        }
        self
    }

    /// Once cancelled, it lets in those who have already connected, and closes.
    pub(super) async fn serve(
        self,
        keeper: Arc<Keeper>,
        clients: Runner,
        closing: Cancel,
    ) -> io::Result<()> {
        let is_lingering = self.is_lingering;
        let admit = |stream, place| {
            clients.run_detached("client", |_| {
                attend(Arc::clone(&keeper), stream, is_lingering, place)
            });
        };
        let places = Arc::new(Semaphore::new(self.clients as usize));
        loop {
            let arrival = async {
                let place = Arc::clone(&places).acquire_owned().await.map_err(io::Error::other)?;
                self.listener.accept().await.map(|(stream, _)| (stream, place))
            };
            tokio::select! {
                biased;
                () = closing.cancelled() => break,
                arrival = arrival => match report(arrival, "accept a client") {
                    Some((stream, place)) => admit(stream, place),
                    None => tokio::time::sleep(AFTER_FAILED_ACCEPT).await,
                },
            }
        }
        let listener = self.listener.into_std()?;
        while let Ok(place) = Arc::clone(&places).try_acquire_owned() {
            match listener.accept() {
                Ok((stream, _)) => {
                    stream.set_nonblocking(true)?;
                    admit(UnixStream::from_std(stream)?, place);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

async fn attend(
    keeper: Arc<Keeper>,
    stream: UnixStream,
    is_lingering: bool,
    _place: OwnedSemaphorePermit,
) -> io::Result<()> {
    let uid = stream.peer_cred()?.uid();
    if uid != rustix::process::geteuid().as_raw() {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("uid {uid} is not ours"),
        ));
    }
    unless_gone(converse(&keeper, Link::new(stream), is_lingering).await.map(Some)).map(drop)
}

async fn converse(keeper: &Arc<Keeper>, mut link: Link, is_lingering: bool) -> io::Result<()> {
    link.outbox.send(&Reply::Hello { version: VERSION, id: keeper.id.clone() }).await?;
    let request = match link.inbox.message().await {
        Ok(Some(request)) => request,
        Ok(None) => return Ok(()),
        Err(error) => {
            let refusal = HostError::Unsupported(describe(&error).to_string());
            return link.outbox.send(&Reply::Failed(refusal)).await;
        }
    };
    let ended = keeper.ended.borrow().clone();
    let reply = match (request, ended) {
        (Request::Stop(grace), _) if is_lingering => stopping::stop_descendants(keeper, grace)
            .await
            .map(|it| Reply::Worker(Box::new(it)))
            .map_err(Into::into),
        (_, Some(worker)) => Ok(Reply::Ended(worker)),
        (Request::Resize(_) | Request::Screen | Request::Attach(_), None) if !keeper.pty => {
            Err(HostError::NoTerminal(keeper.id.clone()))
        }
        (Request::Status, None) => Ok(Reply::Worker(keeper.worker())),
        (Request::Viewers, None) => Ok(Reply::Viewers(keeper.stage.lock().viewed_from())),
        (Request::Wait, None) => return follow(keeper, link, false).await,
        (Request::Follow, None) => return follow(keeper, link, true).await,
        (Request::Attach(view), None) => {
            link.outbox.send(&Reply::Done).await?;
            return viewing::join(keeper, &view, link).await;
        }
        (Request::Stop(grace), None) => stopping::stop(keeper, grace)
            .await
            .map(|it| Reply::Worker(Box::new(it)))
            .map_err(Into::into),
        (Request::Signal(signal), None) => {
            keeper.control.signal(signal).map(Reply::Signalled).map_err(Into::into)
        }
        (Request::Resize(size), None) => keeper
            .resize(size, None)
            .map(|()| Reply::Done)
            .map_err(HostError::cannot("resize the terminal")),
        (Request::Screen, None) => send_screen(keeper, &mut link).await?,
        (Request::CloseOutput(stream), None) => {
            keeper.stage.lock().stop_reading(stream);
            keeper.stage_changed.notify_one();
            Ok(Reply::Done)
        }
        (Request::Send(mut input, len) | Request::Prompt(mut input, len), None) => {
            match receive_text(&mut link, len).await? {
                Some(text) => {
                    input.text = text;
                    keyboard::deliver(keeper, input).await.map(Reply::Delivered)
                }
                // A client that died in mid-request has none of its text typed.
                None => return Ok(()),
            }
        }
    };
    link.outbox.send(&reply.unwrap_or_else(Reply::Failed)).await
}

async fn follow(keeper: &Keeper, mut link: Link, with_progress: bool) -> io::Result<()> {
    let mut progress = keeper.progress.subscribe();
    progress.mark_changed();
    loop {
        tokio::select! {
            biased;
            worker = keeper.ended() => return link.outbox.send(&Reply::Ended(worker)).await,
            gone = link.inbox.frame::<IgnoredAny>() => return gone.map(drop),
            Ok(()) = progress.changed(), if with_progress => {
                let now = *progress.borrow_and_update();
                link.outbox.send(&Reply::Progress(now)).await?;
            }
        }
    }
}

async fn send_screen(keeper: &Keeper, link: &mut Link) -> io::Result<Result<Reply, HostError>> {
    let screen = keeper.stage.lock().snapshot();
    let Some(screen) = screen else { return Ok(Err(HostError::NoScreen(keeper.id.clone()))) };
    let mut frames = Frames::default();
    frames.bytes(Lane::Main, &serde_json::to_vec(&screen)?);
    link.outbox.write(&frames).await.map(|()| Ok(Reply::Done))
}

async fn receive_text(link: &mut Link, len: usize) -> io::Result<Option<Vec<u8>>> {
    if len > Input::MAX_LEN {
        return Err(unexpected(format_args!("{len} bytes of text")));
    }
    let mut text = Vec::with_capacity(len);
    while text.len() < len {
        match link.inbox.frame::<IgnoredAny>().await? {
            Some(Frame::Bytes(_, bytes)) => text.extend_from_slice(&bytes),
            Some(Frame::Message(_)) => return Err(unexpected("a message")),
            None => return Ok(None),
        }
    }
    Ok(Some(text))
}

//! The keeper's socket, and one request on each connection to it.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::{Cancel, Runner, describe, report};
use exeunt_exit_evidence::StorageError;
use exeunt_sys::fs::unless_missing;
use serde::de::IgnoredAny;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Keeper, KeeperMode, stopping, viewing};
use crate::connection::{Channel, Connection, Frame, Frames, unexpected, unless_gone};
use crate::holder::Slot;
use crate::protocol::{Reply, Request, VERSION};
use crate::{HostError, Input, os};

/// Clients past this many wait in the socket's queue.
const MAX_CLIENTS: u64 = 4096;
/// The descriptors that clients may not take, because the log and the receipt need them.
const RESERVED: u64 = 48;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Listener {
    socket: UnixListener,
    /// It is the socket of a lingering keeper, which takes stops after the verdict.
    is_lingering: bool,
}

impl Listener {
    pub(super) fn open(path: &Path) -> Result<Self, StorageError> {
        let open = || {
            let socket = UnixListener::bind(&os::SocketPath::new(path)?)?;
            fs::set_permissions(path, Permissions::from_mode(0o600))?;
            Ok(Self { socket, is_lingering: false })
        };
        open().map_err(StorageError::of("listen on", path))
    }

    /// As [`open`](Self::open), where a dead keeper may have left a socket.
    pub(super) fn replace(path: &Path) -> Result<Self, StorageError> {
        unless_missing(fs::remove_file(path)).map_err(StorageError::of("remove", path))?;
        Self::open(path)
    }

    /// Clients who have connected since the last keeper died are in its queue.
    pub(super) fn inherit(socket: OwnedFd) -> io::Result<Self> {
        Ok(Self { socket: UnixListener::from_std(socket.into())?, is_lingering: false })
    }

    pub(super) fn lingering(self) -> Self {
        Self { is_lingering: true, ..self }
    }

    /// Accepts clients. Once cancelled, it accepts those who have already connected, and closes.
    pub(super) async fn serve(
        self,
        keeper: Arc<Keeper>,
        clients: Runner,
        closing: Cancel,
    ) -> io::Result<()> {
        let is_lingering = self.is_lingering;
        let spawn_client = |stream, permit| {
            clients.run_detached("client", |_| {
                serve_client(Arc::clone(&keeper), stream, is_lingering, permit)
            });
        };
        let permits = Arc::new(Semaphore::new(allow_clients(keeper.mode) as usize));
        loop {
            let accepted = async {
                let permit =
                    Arc::clone(&permits).acquire_owned().await.map_err(io::Error::other)?;
                self.socket.accept().await.map(|(stream, _)| (stream, permit))
            };
            tokio::select! {
                biased;
                () = closing.cancelled() => break,
                accepted = accepted => match report(accepted, "accept a client") {
                    Some((stream, permit)) => spawn_client(stream, permit),
                    None => tokio::time::sleep(AFTER_FAILED_ACCEPT).await,
                },
            }
        }
        let listener = self.socket.into_std()?;
        while let Ok(permit) = Arc::clone(&permits).try_acquire_owned() {
            match listener.accept() {
                Ok((stream, _)) => {
                    stream.set_nonblocking(true)?;
                    spawn_client(UnixStream::from_std(stream)?, permit);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Raises the descriptor limit. That must come after the spawn, or the worker would inherit it.
fn allow_clients(mode: KeeperMode) -> u64 {
    if mode == KeeperMode::Thread {
        return MAX_CLIENTS;
    }
    let allowed = report(os::allow_descriptors(MAX_CLIENTS + RESERVED), "allow more clients");
    allowed.unwrap_or(2 * RESERVED).saturating_sub(RESERVED).max(1)
}

async fn serve_client(
    keeper: Arc<Keeper>,
    stream: UnixStream,
    is_lingering: bool,
    _permit: OwnedSemaphorePermit,
) -> io::Result<()> {
    let uid = stream.peer_cred()?.uid();
    if uid != rustix::process::geteuid().as_raw() {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("uid {uid} is not ours"),
        ));
    }
    unless_gone(handle_request(&keeper, Connection::new(stream), is_lingering).await).map(drop)
}

async fn handle_request(
    keeper: &Arc<Keeper>,
    mut connection: Connection,
    is_lingering: bool,
) -> io::Result<()> {
    connection
        .writer
        .send(&Reply::Hello { version: VERSION, id: keeper.id.clone(), takes_appearance: true })
        .await?;
    let request = match connection.reader.message().await {
        Ok(Some(request)) => request,
        Ok(None) => return Ok(()),
        Err(error) => {
            let refusal = HostError::Unsupported(describe(&error).to_string());
            return connection.writer.send(&Reply::Failed(refusal)).await;
        }
    };
    let ended = keeper.ended.borrow().clone();
    let reply = match (request, ended) {
        (Request::Stop(grace), _) if is_lingering => {
            stopping::stop_descendants(keeper, grace).await
        }
        (_, Some(worker)) => Ok(Reply::Ended(worker)),
        (Request::Resize(_) | Request::Screen | Request::Attach(_), None) if !keeper.pty => {
            Err(HostError::NoTerminal(keeper.id.clone()))
        }
        (Request::Status, None) => Ok(Reply::Worker(keeper.worker())),
        (Request::Viewers, None) => Ok(Reply::Viewers(keeper.fanout.lock().viewed_from())),
        (Request::Wait, None) => return follow(keeper, connection, false).await,
        (Request::Follow, None) => return follow(keeper, connection, true).await,
        (Request::Attach(view), None) => {
            connection.writer.send(&Reply::Done).await?;
            return viewing::join(keeper, &view, connection).await;
        }
        (Request::Rejoin { view, is_starter }, None) => {
            if is_starter && (view.lossless || !keeper.pty) {
                connection = connection
                    .with_socket(|socket| keeper.handover.hold_copy(Slot::Starter, socket));
            }
            connection.writer.send(&Reply::Done).await?;
            return viewing::join_here(keeper, &view, is_starter, connection).await;
        }
        (Request::Stop(grace), None) => stopping::stop(keeper, grace).await,
        (Request::Signal(signal), None) => {
            keeper.control.signal(signal).map(Reply::Signalled).map_err(Into::into)
        }
        (Request::Resize(size), None) => keeper
            .resize(size, None)
            .map(|()| Reply::Done)
            .map_err(HostError::cannot("resize the terminal")),
        (Request::Screen, None) => send_screen(keeper, &mut connection).await?,
        (Request::SendTty(keys), None) => match keeper.tty() {
            Some(tty) => tty
                .write(&keys)
                .await
                .map(|()| Reply::Done)
                .map_err(HostError::cannot("type at /dev/tty")),
            None => Err(HostError::NoTerminal(keeper.id.clone())),
        },
        (Request::CloseOutput(stream), None) => {
            keeper.fanout.lock().stop_reading(stream);
            keeper.fanout_changed.notify_one();
            Ok(Reply::Done)
        }
        (Request::Send(mut input, len) | Request::Prompt(mut input, len), None) => {
            match receive_text(&mut connection, len).await? {
                Some(text) => {
                    input.text = text;
                    super::input::deliver(keeper, input).await.map(Reply::Delivered)
                }
                // A client that died in mid-request has none of its text typed.
                None => return Ok(()),
            }
        }
    };
    connection.writer.send(&reply.unwrap_or_else(Reply::Failed)).await
}

async fn follow(
    keeper: &Keeper,
    mut connection: Connection,
    with_progress: bool,
) -> io::Result<()> {
    let mut progress = keeper.progress.subscribe();
    progress.mark_changed();
    loop {
        tokio::select! {
            biased;
            worker = keeper.ended() => return connection.writer.send(&Reply::Ended(worker)).await,
            gone = connection.reader.frame::<IgnoredAny>() => return gone.map(drop),
            Ok(()) = progress.changed(), if with_progress => {
                let now = *progress.borrow_and_update();
                connection.writer.send(&Reply::Progress(now)).await?;
            }
        }
    }
}

async fn send_screen(
    keeper: &Keeper,
    connection: &mut Connection,
) -> io::Result<Result<Reply, HostError>> {
    let screen = keeper.fanout.lock().snapshot();
    let Some(screen) = screen else { return Ok(Err(HostError::NoScreen(keeper.id.clone()))) };
    let mut frames = Frames::default();
    frames.bytes(Channel::Main, &serde_json::to_vec(&screen)?);
    connection.writer.write(&frames).await.map(|()| Ok(Reply::Done))
}

async fn receive_text(connection: &mut Connection, len: usize) -> io::Result<Option<Vec<u8>>> {
    if len > Input::MAX_LEN {
        return Err(unexpected(format_args!("{len} bytes of text")));
    }
    let mut text = Vec::with_capacity(len);
    while text.len() < len {
        match connection.reader.frame::<IgnoredAny>().await? {
            Some(Frame::Bytes(_, bytes)) => text.extend_from_slice(&bytes),
            Some(Frame::Message(_)) => return Err(unexpected("a message")),
            None => return Ok(None),
        }
    }
    Ok(Some(text))
}

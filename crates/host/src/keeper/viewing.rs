//! An attached client, in both directions.

use std::io;
use std::path::Path;
use std::sync::Arc;

use exeunt_detached::{ignore, report};
use exeunt_screen::Size;
use tokio::sync::Notify;

use super::fanout::ViewerId;
use super::{Keeper, ssh_agent};
use crate::connection::{Channel, Connection, Frame, FrameReader, FrameWriter, unless_gone};
use crate::protocol::{Reply, ViewerMessage};
use crate::{View, os};

/// A viewer's registration with the fanout. Dropping it removes the viewer.
struct ViewerSession {
    keeper: Arc<Keeper>,
    viewer_id: ViewerId,
    /// The pump waits only for such a viewer.
    lossless: bool,
    wake: Arc<Notify>,
}

/// Registers the viewer now, so that it misses no output, and gives the future that serves it.
pub(super) fn join_from_start(
    keeper: &Arc<Keeper>,
    mut view: View,
    connection: Connection,
) -> impl Future<Output = io::Result<()>> + use<> {
    // A keeper has the environment of the client that started it.
    view.inside = os::enclosing_worker();
    ViewerSession::register(keeper, &view, true).serve(connection, view.read_only)
}

pub(super) async fn join(
    keeper: &Arc<Keeper>,
    view: &View,
    connection: Connection,
) -> io::Result<()> {
    let session = ViewerSession::register(keeper, view, false);
    let (home, run) = (&keeper.home, keeper.id.incarnation());
    if !view.read_only
        && let Some(agent) = view.agent.as_ref().map(Path::new)
        && home.agent_link(run).is_symlink()
    {
        report(ssh_agent::point_link_at(agent, home, run), "pass on the SSH agent");
    }
    session.serve(connection, view.read_only).await
}

/// Waits, with no limit, until every lossless viewer has been sent all of the output.
pub(super) async fn wait_for_lossless(keeper: &Keeper) {
    while keeper.fanout.lock().has_lossless_viewer() {
        keeper.fanout_changed.notified().await;
    }
}

impl ViewerSession {
    fn register(keeper: &Arc<Keeper>, view: &View, from_start: bool) -> Self {
        let lossless = view.lossless || !keeper.pty;
        let (viewer_id, wake) = keeper.fanout.lock().join(view, lossless, from_start);
        let session = Self { keeper: Arc::clone(keeper), viewer_id, lossless, wake };
        session.take_size();
        session
    }

    async fn serve(
        self,
        Connection { mut reader, mut writer }: Connection,
        read_only: bool,
    ) -> io::Result<()> {
        let reading = self.read_input(&mut reader, read_only);
        tokio::pin!(reading);
        tokio::select! {
            read = &mut reading => read,
            shown = self.write_output(&mut writer) => match unless_gone(shown)? {
                Some(()) => Ok(()),
                // The client has gone, but input that it sent earlier is still passed on.
                None => {
                    self.leave();
                    tokio::select! {
                        read = reading => read,
                        _ = self.keeper.ended() => Ok(()),
                    }
                }
            },
        }
    }

    async fn write_output(&self, writer: &mut FrameWriter) -> io::Result<()> {
        loop {
            let ended = self.keeper.ended.borrow().clone();
            let mut backlog = self.keeper.fanout.lock().take_backlog(self.viewer_id)?;
            if self.lossless {
                self.keeper.fanout_changed.notify_one();
            }
            if let Some(worker) = ended {
                backlog.message(&Reply::Ended(worker))?;
                return writer.write(&backlog).await;
            }
            writer.write(&backlog).await?;
            drop(backlog);
            tokio::select! {
                biased;
                () = self.wake.notified() => {}
                _ = self.keeper.ended() => {}
            }
        }
    }

    /// Ends when the client has gone.
    async fn read_input(&self, reader: &mut FrameReader, read_only: bool) -> io::Result<()> {
        let (keeper, worker_input) = (&self.keeper, &self.keeper.worker_input);
        let read = loop {
            match reader.frame().await {
                Ok(Some(_)) if read_only => {}
                Ok(Some(Frame::Bytes(channel, bytes))) => {
                    if channel == Channel::Main {
                        self.take_size();
                    }
                    let passed = worker_input.pass(&bytes).await;
                    if passed.is_err() && !keeper.pty {
                        // The worker has closed its input. We stop reading, so that the client
                        // blocks.
                        return std::future::pending().await;
                    }
                    ignore(passed, "nobody has the terminal open to read it");
                }
                Ok(Some(Frame::Message(ViewerMessage::Resized(size)))) => {
                    let counts = keeper.fanout.lock().resized(self.viewer_id, size);
                    self.resize(counts, Some(self.viewer_id));
                }
                Ok(Some(Frame::Message(ViewerMessage::Eof))) if keeper.pty => {}
                Ok(Some(Frame::Message(ViewerMessage::Eof))) => worker_input.close(|| ()).await,
                gone => break gone.map(drop),
            }
        };
        if !keeper.pty && !read_only {
            self.leave();
            worker_input.close(|| keeper.note(|notes| notes.input_cut = true)).await;
        }
        read
    }

    fn take_size(&self) {
        let size = self.keeper.fanout.lock().take_size(self.viewer_id);
        self.resize(size, None);
    }

    fn leave(&self) {
        let size = self.keeper.fanout.lock().leave(self.viewer_id);
        self.resize(size, None);
        self.keeper.fanout_changed.notify_one();
    }

    fn resize(&self, size: Option<Size>, window: Option<ViewerId>) {
        if let Some(size) = size.filter(|_| self.keeper.pty) {
            ignore(
                self.keeper.resize(size, window),
                "a terminal that has been closed needs no size",
            );
        }
    }
}

impl Drop for ViewerSession {
    fn drop(&mut self) {
        self.leave();
    }
}

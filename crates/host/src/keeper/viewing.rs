//! An attached client, in both directions.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use exeunt_detached::{ignore, report};
use exeunt_pty_supervisor::{JobControl, Mode};
use exeunt_screen::{Appearance, Size, as_xterm};
use futures_util::future::OptionFuture;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::fanout::ViewerId;
use super::tty::Tty;
use super::{Keeper, input, notifications, ssh_agent, starter};
use crate::View;
use crate::connection::{
    Channel, Connection, Frame, FrameReader, FrameWriter, Frames, unless_gone,
};
use crate::protocol::{Reply, Synced, ViewerMessage};

const ESC: u8 = 0x1b;
/// How long what a program wrote just before it suspended itself gets to be read.
const LAST_OUTPUT: Duration = Duration::from_millis(20);

/// How long the echo of a key may take.
const ECHO_TIME: Duration = Duration::from_millis(5);

/// A viewer's registration with the fanout. Dropping it removes the viewer.
struct ViewerSession {
    keeper: Arc<Keeper>,
    viewer_id: ViewerId,
    /// The pump waits only for such a viewer.
    lossless: bool,
    wake: Arc<Notify>,
    is_starter: bool,
    tty: Option<Arc<Tty>>,
    /// Whether it is sent [`Reply::Synced`].
    rejoins: bool,
    /// How many bytes of its input are dealt with.
    taken: watch::Sender<u64>,
    /// Wakes the writer of a terminal's end of file.
    input_ended: Notify,
    /// Whether the terminal was raw at this viewer's last key.
    was_raw: AtomicBool,
}

/// Registers a viewer that has all the output so far or takes it from the log. It misses nothing from now on.
/// Gives the future that serves it.
pub(super) fn join_here(
    keeper: &Arc<Keeper>,
    view: &View,
    is_starter: bool,
    connection: Connection,
) -> impl Future<Output = io::Result<()>> + use<> {
    let mut session = ViewerSession::register(keeper, view, true);
    if is_starter {
        keeper.starter.lock().has_joined = true;
        (session.is_starter, session.tty) = (true, keeper.tty());
    }
    session.serve(connection, view)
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
    notifications::seen(keeper);
    session.serve(connection, view).await
}

/// Waits, with no limit, until every lossless viewer has been sent all of the output.
pub(super) async fn wait_for_lossless(keeper: &Keeper) {
    while keeper.fanout.lock().has_lossless_viewer() {
        keeper.fanout_changed.notified().await;
    }
}

impl ViewerSession {
    fn register(keeper: &Arc<Keeper>, view: &View, has_the_rest: bool) -> Self {
        let lossless = view.lossless || !keeper.pty;
        let (viewer_id, wake) = keeper.fanout.lock().join(view, lossless, has_the_rest);
        let (keeper, input_ended) = (Arc::clone(keeper), Notify::new());
        let session = Self {
            keeper,
            viewer_id,
            lossless,
            wake,
            is_starter: false,
            tty: None,
            rejoins: view.rejoins,
            taken: watch::Sender::new(0),
            input_ended,
            was_raw: false.into(),
        };
        session.lead();
        session
    }

    fn serve(
        self,
        connection: Connection,
        view: &View,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let read_only = view.read_only;
        let job =
            (view.foreground && !read_only).then(|| self.keeper.control.job_control()).flatten();
        async move {
            tokio::select! {
                served = self.exchange(connection, read_only) => served,
                never = self.announce_suspensions(job) => match never {},
                never = self.end_input() => match never {},
            }
        }
    }

    async fn announce_suspensions(&self, job: Option<JobControl>) -> Infallible {
        let Some(mut job) = job else { return pending().await };
        loop {
            job.suspended().await;
            sleep(LAST_OUTPUT).await;
            self.keeper.fanout.lock().suspended(self.viewer_id, self.was_raw.load(Relaxed));
        }
    }

    async fn end_input(&self) -> Infallible {
        self.input_ended.notified().await;
        ignore(
            input::keep_at_eof(&self.keeper).await,
            "the terminal is closed, or has no key for that",
        );
        pending().await
    }

    async fn exchange(
        &self,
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
        let mut taken = self.taken.subscribe();
        loop {
            let ended = self.keeper.ended.borrow().clone();
            let mut backlog = self.keeper.fanout.lock().take_backlog(self.viewer_id)?;
            let offset = self.keeper.fanout.lock().end();
            if self.lossless {
                self.keeper.fanout_changed.notify_one();
            }
            if let Some(tty) = &self.tty {
                // The echo of an answer comes before what the worker makes of it, and a first prompt after its reason.
                if tty.is_in_use() {
                    let mut echo = Frames::default();
                    tty.poll(&mut echo, true)?;
                    writer.write(&echo).await?;
                } else {
                    tty.poll(&mut backlog, ended.is_some())?;
                }
            }
            if self.rejoins && (backlog.len() > 0 || taken.has_changed().unwrap_or(false)) {
                let input = *taken.borrow_and_update();
                backlog.message(&Reply::Synced(Synced { offset, input }))?;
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
                Some(()) = OptionFuture::from(self.tty.as_deref().map(Tty::due)) => {}
                _ = self.keeper.ended() => {}
                () = until_worth_telling(taken.clone()), if self.rejoins => {}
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
                    let is_typed = channel == Channel::Main && self.lead() && keeper.pty;
                    if is_typed {
                        self.was_raw.store(keeper.control.mode() == Ok(Mode::Raw), Relaxed);
                    }
                    let passed = if is_typed && bytes.contains(&ESC) {
                        let modes = keeper.fanout.lock().input_modes();
                        worker_input.pass(&as_xterm(&bytes, modes)).await
                    } else {
                        worker_input.pass(&bytes).await
                    };
                    if passed.is_err() && !keeper.pty {
                        // The worker has closed its input. We stop reading, so that the client
                        // blocks. Nothing more that it sends can matter.
                        self.taken.send_replace(u64::MAX);
                        return pending().await;
                    }
                    ignore(passed, "nobody has the terminal open to read it");
                    self.taken.send_modify(|taken| *taken += bytes.len() as u64);
                }
                Ok(Some(Frame::Message(ViewerMessage::Resized(size)))) => {
                    self.update_viewer(Some(size), Appearance::default());
                }
                Ok(Some(Frame::Message(ViewerMessage::Appearance(appearance)))) => {
                    self.update_viewer(None, *appearance)
                }
                Ok(Some(Frame::Message(ViewerMessage::Eof))) if keeper.pty => {
                    self.input_ended.notify_one()
                }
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

    /// Gives the terminal this viewer's size and colours, and says whether it has a size.
    fn lead(&self) -> bool {
        let leads = self.keeper.fanout.lock().lead(self.viewer_id);
        if leads {
            self.follow_leader(None);
        }
        leads
    }

    fn update_viewer(&self, size: Option<Size>, appearance: Appearance) {
        if self.keeper.fanout.lock().update_viewer(self.viewer_id, size, appearance) {
            self.follow_leader(size.map(|_| self.viewer_id));
        }
    }

    fn leave(&self) {
        if self.keeper.fanout.lock().leave(self.viewer_id) {
            self.follow_leader(None);
        }
        self.keeper.fanout_changed.notify_one();
    }

    /// `window` is the viewer whose own terminal has just been resized.
    fn follow_leader(&self, window: Option<ViewerId>) {
        let mut fanout = self.keeper.fanout.lock();
        let size = fanout.follow_leader().filter(|_| self.keeper.pty);
        if fanout.has_answers() {
            self.keeper.query_seen.notify_one();
        }
        drop(fanout);
        if let Some(size) = size {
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
        if self.is_starter {
            starter::note_gone(&self.keeper);
        }
    }
}

/// Waits until more input has been taken, and no output has come soon after it to carry that news.
async fn until_worth_telling(mut taken: watch::Receiver<u64>) {
    ignore(taken.changed().await, "the session outlives this wait");
    sleep(ECHO_TIME).await;
}

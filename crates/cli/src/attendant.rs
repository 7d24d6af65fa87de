//! The user's terminal, as links use it for notices and prompts, and as slow steps report on it.

use std::convert::Infallible;
use std::fmt::Display;
use std::fs::File;
use std::future;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use exeunt_client::relay::{Attendant, Notice};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::out;

/// The most requests queued for the active session. A notice past these is written over its output.
const MAX_REQUESTS: usize = 64;
/// Progress is shown after this long, and again each time that the wait has doubled.
const PROGRESS_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Terminal {
    /// Held during a prompt, so that hosts which are reached in parallel prompt one after the other.
    prompt: Arc<tokio::sync::Mutex<()>>,
    /// The session that shows a worker on the terminal, if there is one.
    session: Mutex<Option<mpsc::Sender<Request>>>,
    needs_repaint: AtomicBool,
}

/// What a link asks of the session.
#[derive(Debug)]
pub(crate) enum Request {
    /// Show this news of the host of that name.
    Notice(String, Notice),
    /// Restore the terminal and stop reading it. Then send a guard, which is dropped when the prompt is over.
    Prompt(oneshot::Sender<oneshot::Sender<Infallible>>),
}

/// While this exists, links send their requests here and leave the terminal alone.
#[derive(Debug)]
pub(crate) struct Requests {
    terminal: Arc<Terminal>,
    queue: mpsc::Receiver<Request>,
}

impl Terminal {
    pub(crate) fn begin_session(self: &Arc<Self>) -> Requests {
        let (session, queue) = mpsc::channel(MAX_REQUESTS);
        *self.session.lock() = Some(session);
        Requests { terminal: Arc::clone(self), queue }
    }

    /// Does `work`. If that takes long, a terminal is told what it is and how long it has taken.
    pub(crate) async fn progress<T>(&self, step: impl Display, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let tell = async {
            sleep(PROGRESS_AFTER).await;
            while io::stderr().is_terminal() {
                drop(self.prompt.lock().await);
                out::note(format_args!("{step}: {}s so far", began.elapsed().as_secs()));
                sleep(began.elapsed()).await;
            }
            future::pending().await
        };
        tokio::select! { done = work => done, never = tell => never }
    }

    /// Gives the request back if no session takes it.
    fn ask_session(&self, request: Request) -> Result<(), Request> {
        match &*self.session.lock() {
            Some(session) => session.try_send(request).map_err(|refusal| refusal.into_inner()),
            None => Err(request),
        }
    }
}

impl Requests {
    /// Cancel-safe. `None` once another session has begun.
    pub(crate) async fn next(&mut self) -> Option<Request> {
        self.queue.recv().await
    }

    /// Has a viewer that is reconnecting repainted, since what it showed has been undone.
    pub(crate) fn ask_for_repaint(&self) {
        self.terminal.needs_repaint.store(true, Relaxed);
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        self.queue.close();
        while let Ok(request) = self.queue.try_recv() {
            request.print();
        }
    }
}

impl Request {
    /// Writes a notice on stderr.
    pub(crate) fn print(self) {
        if let Self::Notice(host, notice) = self {
            out::note(format_args!("{host}: {notice}"));
        }
    }
}

#[async_trait]
impl Attendant for Terminal {
    fn notice(&self, host: &str, notice: Notice) {
        self.ask_session(Request::Notice(host.to_owned(), notice)).unwrap_or_else(Request::print);
    }

    async fn lend_terminal(&self) -> Option<Box<dyn Send>> {
        let prompt_guard = Arc::clone(&self.prompt).lock_owned().await;
        // A prompt would stop a background job, which to a script is a hang.
        if !crate::os::is_foreground_of(File::open("/dev/tty").ok()?).ok()? {
            return None;
        }
        let (ask, answer) = oneshot::channel();
        let session_guard = match self.ask_session(Request::Prompt(ask)) {
            Ok(()) => Some(answer.await.ok()?),
            Err(_no_session) => None,
        };
        Some(Box::new((session_guard, prompt_guard)))
    }

    fn take_repaint_wish(&self) -> bool {
        self.needs_repaint.swap(false, Relaxed)
    }
}

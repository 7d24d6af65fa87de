//! The user: told of slow steps and lost links, and asked for the terminal.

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
use exeunt_relay::{Attendant, Notice};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::out::Out;

/// The knocks that wait for a tenant. A notice past these is written over whatever it shows.
const KNOCKS: usize = 64;
/// Progress is shown after this long, and again each time that the wait has doubled.
const NOTICEABLE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Desk {
    /// Hosts that are reached in parallel prompt one after the other.
    turn: Arc<tokio::sync::Mutex<()>>,
    tenant: Mutex<Option<mpsc::Sender<Knock>>>,
    is_marred: AtomicBool,
}

/// What a link wants of whoever has the terminal.
#[derive(Debug)]
pub(crate) enum Knock {
    /// News of the host of that name.
    Notice(String, Notice),
    /// Put the terminal as it was found and stop reading it, then send the loan.
    Borrow(oneshot::Sender<Loan>),
}

/// Dropped when the terminal is given back.
pub(crate) type Loan = oneshot::Sender<Infallible>;

/// The use of the terminal. While this lasts, links knock rather than write or prompt.
#[derive(Debug)]
pub(crate) struct Tenancy {
    desk: Arc<Desk>,
    knocks: mpsc::Receiver<Knock>,
}

impl Desk {
    pub(crate) fn occupy(self: &Arc<Self>) -> Tenancy {
        let (tenant, knocks) = mpsc::channel(KNOCKS);
        *self.tenant.lock() = Some(tenant);
        Tenancy { desk: Arc::clone(self), knocks }
    }

    /// Does `work`. If that takes long, a terminal is told what it is and how long it has taken.
    pub(crate) async fn busy<T>(&self, with: impl Display, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let tell = async {
            sleep(NOTICEABLE).await;
            while io::stderr().is_terminal() {
                // Never into the middle of a prompt.
                drop(self.turn.lock().await);
                Out::new(false).note(format_args!("{with}: {}s so far", began.elapsed().as_secs()));
                sleep(began.elapsed()).await;
            }
            future::pending().await
        };
        tokio::select! { done = work => done, never = tell => never }
    }

    /// Gives the knock back if nobody takes it.
    fn knock(&self, knock: Knock) -> Result<(), Knock> {
        match &*self.tenant.lock() {
            Some(tenant) => tenant.try_send(knock).map_err(|refusal| refusal.into_inner()),
            None => Err(knock),
        }
    }
}

impl Tenancy {
    /// Cancel-safe. `None` once another has occupied the desk.
    pub(crate) async fn knock(&mut self) -> Option<Knock> {
        self.knocks.recv().await
    }

    /// Has a viewer that is reconnecting repainted, since what it showed has been undone.
    pub(crate) fn mar(&self) {
        self.desk.is_marred.store(true, Relaxed);
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.knocks.close();
        while let Ok(knock) = self.knocks.try_recv() {
            knock.say();
        }
    }
}

impl Knock {
    /// Writes a notice on stderr.
    pub(crate) fn say(self) {
        if let Self::Notice(host, notice) = self {
            Out::new(false).note(format_args!("{host}: {notice}"));
        }
    }
}

#[async_trait]
impl Attendant for Desk {
    fn notice(&self, host: &str, notice: Notice) {
        self.knock(Knock::Notice(host.to_owned(), notice)).unwrap_or_else(Knock::say);
    }

    async fn lend_terminal(&self) -> Option<Box<dyn Send>> {
        let turn = Arc::clone(&self.turn).lock_owned().await;
        // A prompt would stop a background job, which to a script is a hang.
        if !crate::os::is_foreground_of(File::open("/dev/tty").ok()?).ok()? {
            return None;
        }
        let (ask, answer) = oneshot::channel();
        let loan = match self.knock(Knock::Borrow(ask)) {
            Ok(()) => Some(answer.await.ok()?),
            Err(_vacant) => None,
        };
        Some(Box::new((loan, turn)))
    }

    fn take_repaint_wish(&self) -> bool {
        self.is_marred.swap(false, Relaxed)
    }
}

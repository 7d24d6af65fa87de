//! The user, as the links to other hosts see them: told of each loss, and asked for the terminal.

use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use exeunt_relay::{Attendant, Notice};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::out::Out;

/// The knocks that wait for a tenant. A notice past these is written over whatever it shows.
const KNOCKS: usize = 64;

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

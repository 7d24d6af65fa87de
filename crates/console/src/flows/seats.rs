//! What the console owns of a conversation: its hold on it, and the tasks that it waits for there.
//!
//! The conversation on show has the current seat. One that the user leaves is parked while it has
//! work, as is a fork that they did not wait for. Any other is retired, so that it keeps nobody out.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use exeunt_attach::{ConversationHold, ConversationId, TaskId, Wait};
use exeunt_detached::{
    Failure, Fork, Navigation, OwnerPool, Phase, Retire, Retirement, Settlement, Work,
};
use parking_lot::Mutex;

use super::{Shell, unless_cancelled};
use crate::failpoint;
use crate::state::{Task, Tone};

const MAX_PARKED: usize = 256;

pub(super) struct Seat {
    conversation: ConversationId,
    /// Empty until it is first needed, and while somebody else has the conversation.
    hold: Arc<tokio::sync::Mutex<Option<ConversationHold>>>,
    drives: Vec<(TaskId, Work)>,
}

impl Seat {
    pub(super) const LIMIT: Duration = Duration::from_secs(5);

    fn new(conversation: ConversationId, hold: Option<ConversationHold>) -> Self {
        Self { conversation, hold: Arc::new(hold.into()), drives: Vec::new() }
    }
}

impl Retire for Seat {
    /// A drive that is dropped leaves its task to the background executor, or else resumable.
    fn into_retirement(self) -> Retirement {
        let Self { conversation, hold, drives } = self;
        let cancelled = drives.clone();
        Retirement::new(format!("conversation {conversation}"))
            .phase(Phase::Cancel, Self::LIMIT, async move {
                cancelled.iter().for_each(|(_, drive)| drive.cancel());
                Ok::<_, Infallible>(())
            })
            .phase(Phase::WaitForIdle, Self::LIMIT, async move {
                for (_, drive) in drives {
                    drive.finished().await;
                }
                failpoint::reach("retire").await
            })
            .phase(Phase::Dispose, Self::LIMIT, async move {
                if let Some(hold) = hold.lock().await.take() {
                    hold.release().await;
                }
                Ok::<_, Infallible>(())
            })
    }
}

/// A conversation reads as the id of the task that began it, which is how the pool knows a fork's.
type Key = TaskId;

pub(super) struct Seats {
    /// Every seat that is not parked. Its lock also orders the moves to and from the pool.
    at_hand: Mutex<Vec<Seat>>,
    parked: OwnerPool<Key, Seat>,
}

impl Seats {
    pub(super) fn new() -> Self {
        Self {
            at_hand: Mutex::default(),
            parked: OwnerPool::new("parked conversations", MAX_PARKED),
        }
    }

    pub(super) fn settle(
        &self,
        fork: Fork<Key, Seat>,
        navigation: Navigation,
    ) -> Settlement<Key, Seat> {
        fork.settle(navigation, &self.parked)
    }

    pub(super) fn take(&self, seat: Seat) {
        self.at_hand.lock().push(seat);
    }

    /// Changes the conversation's seat, which is claimed or made if it is not at hand.
    fn with<T>(&self, conversation: ConversationId, change: impl FnOnce(&mut Seat) -> T) -> T {
        let mut at_hand = self.at_hand.lock();
        let found = at_hand.extract_if(.., |seat| seat.conversation == conversation).next();
        let found = found.or_else(|| self.parked.claim(&conversation.first_task()));
        let mut seat = found.unwrap_or_else(|| Seat::new(conversation, None));
        let result = change(&mut seat);
        at_hand.push(seat);
        result
    }
}

impl Shell {
    pub(super) async fn seat_for(&self, fork: Option<&Task>) -> Result<Seat, Failure> {
        failpoint::reach("seat").await.map_err(Failure::new)?;
        let fork = fork.ok_or_else(|| Failure::new("it cannot be read"))?;
        let hold = self.ports.tasks.try_hold(fork.id).await.map_err(Failure::new)?;
        Ok(Seat::new(fork.conversation, hold))
    }

    /// Claims the seat of the conversation on show, and parks or retires every other that is at hand.
    pub(super) fn reseat(&self) {
        let Seats { at_hand, parked } = &self.seats;
        let (mut at_hand, mut idle, mut refusal) = (at_hand.lock(), Vec::new(), None);
        let shown = self.read(|state| state.conversation());
        at_hand.extend(shown.and_then(|shown| parked.claim(&shown.first_task())));
        for seat in at_hand.extract_if(.., |seat| Some(seat.conversation) != shown) {
            match seat.drives.is_empty() {
                true => idle.push(seat),
                false => {
                    refusal = parked.park(seat.conversation.first_task(), seat).err().or(refusal)
                }
            }
        }
        drop(at_hand);
        for seat in idle {
            let retiring = move |_| retire(seat);
            self.runner.run_detached("let go of a conversation", retiring);
        }
        self.update(|state| {
            state.parked = parked.ids();
            if let Some(why) = refusal.filter(|_| !state.is_closing) {
                state.notify(
                    Tone::Doubt,
                    format!("no longer waiting for the task that you left: {why}"),
                );
            }
        });
    }

    pub(super) fn drive(&self, task: TaskId, conversation: ConversationId) {
        self.seats.with(conversation, |seat| {
            let (shell, hold) = (self.clone(), Arc::clone(&seat.hold));
            let driving = async move {
                let tasks = &shell.ports.tasks;
                let mut hold = hold.lock().await;
                if hold.is_none() {
                    *hold = tasks.try_hold(task).await.map_err(Failure::new)?;
                }
                let wait = hold.iter().cloned().fold(Wait::new(), Wait::holding);
                drop(hold);
                tasks.wait(task, wait).await.map_err(Failure::new)?.done();
                shell.task(task).await
            };
            let shell = self.clone();
            let stand_up = move |ended| {
                shell.seats.with(conversation, |seat| seat.drives.retain(|&(id, _)| id != task));
                shell.reseat();
                shell.update(|state| state.drove(task, ended));
            };
            let (result, error) = (stand_up.clone(), stand_up.clone());
            // A drive is cancelled only by the retirement of its seat, which has nothing left to move.
            let shell = self.clone();
            let handlers = exeunt_detached::Handlers::on_result(move |it| result(Ok(it)))
                .on_error(move |fault| error(Err(fault)))
                .on_cancel(move || shell.update(|state| state.let_go(task)));
            let drive = |cancel| unless_cancelled(cancel, driving);
            seat.drives.push((task, self.runner.run_owned("execute a task", drive, handlers)));
        });
        self.reseat();
    }

    pub(crate) async fn retire_seats(self) -> Result<(), Failure> {
        let at_hand = std::mem::take(&mut *self.seats.at_hand.lock());
        let current = futures_util::future::join_all(at_hand.into_iter().map(retire));
        let (current, parked) = tokio::join!(current, self.seats.parked.shutdown());
        parked.map_err(Failure::new).and(current.into_iter().collect())
    }
}

async fn retire(seat: Seat) -> Result<(), Failure> {
    match seat.into_retirement().retire().await.failures() {
        [] => Ok(()),
        [(phase, fault), ..] => Err(Failure::new(format!("its {phase} failed: {fault}"))),
    }
}

//! Operation identity: an operation is known by its target and its time, never by its text.

use std::sync::atomic::{AtomicU64, Ordering};

/// A number that this process has not used before. Later ones are greater.
fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// What the user is looking at: an owner, such as a conversation, and this visit to it.
///
/// [`capture`](Self::capture) an operation when the user acts, and [`check`](Self::check) it just
/// before applying it.
///
/// ```
/// use exeunt_detached::{Focus, Stale};
///
/// let mut focus = Focus::new("first");
/// let write = focus.capture();
///
/// focus.move_to("second");
/// assert_eq!(focus.check(&write, []), Err(Stale::Owner));
/// focus.move_to("first");
/// assert_eq!(focus.check(&write, []), Err(Stale::Generation));
/// ```
#[derive(Debug)]
pub struct Focus<O> {
    owner: O,
    generation: u64,
}

impl<O: Clone + PartialEq> Focus<O> {
    /// A focus on `owner`.
    pub fn new(owner: O) -> Self {
        Self { owner, generation: next_id() }
    }

    /// The owner in focus.
    pub fn owner(&self) -> &O {
        &self.owner
    }

    /// Begins a new generation, even on the same owner. Every earlier operation is then stale.
    pub fn move_to(&mut self, owner: O) {
        *self = Self::new(owner);
    }

    /// A new operation, aimed at the present owner and generation.
    pub fn capture(&self) -> Operation<O> {
        let (owner, generation) = (self.owner.clone(), self.generation);
        Operation { id: OperationId(next_id()), owner, generation, queue: None }
    }

    /// Whether `operation` may still be applied, given the operations that are queued now.
    ///
    /// `queue` matters only to an operation that [took a snapshot](Operation::with_queue).
    pub fn check(
        &self,
        operation: &Operation<O>,
        queue: impl IntoIterator<Item = OperationId>,
    ) -> Result<(), Stale> {
        if operation.owner != self.owner {
            Err(Stale::Owner)
        } else if operation.generation != self.generation {
            Err(Stale::Generation)
        } else if operation.queue.as_ref().is_some_and(|then| !then.iter().copied().eq(queue)) {
            Err(Stale::Queue)
        } else {
            Ok(())
        }
    }

    /// Whether the user is still where they were when `operation` began.
    #[cfg(feature = "forks")]
    pub fn navigation(&self, operation: &Operation<O>) -> crate::Navigation {
        use crate::Navigation::{Current, Superseded};
        if operation.generation == self.generation { Current } else { Superseded }
    }
}

/// One user action, as captured from a [`Focus`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operation<O> {
    id: OperationId,
    owner: O,
    generation: u64,
    queue: Option<Vec<OperationId>>,
}

impl<O> Operation<O> {
    /// Ties the operation to the queue as it is now, for one that acts on the whole queue.
    #[must_use]
    pub fn with_queue(self, queue: impl IntoIterator<Item = OperationId>) -> Self {
        Self { queue: Some(queue.into_iter().collect()), ..self }
    }

    /// What tells this operation from every other, however alike.
    pub fn id(&self) -> OperationId {
        self.id
    }

    /// The owner that it was aimed at, whatever is in focus now.
    pub fn owner(&self) -> &O {
        &self.owner
    }
}

/// The identity of an [`Operation`] within this process. Ids sort in order of capture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperationId(u64);

/// Why an operation may no longer be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stale {
    /// Another owner is in focus.
    #[error("the operation was meant for another owner")]
    Owner,
    /// The same owner is in focus, but it was left or reset in between.
    #[error("the operation's owner was left or reset since it began")]
    Generation,
    /// The queue is not the one in the snapshot.
    #[error("the queue has changed since the operation began")]
    Queue,
}

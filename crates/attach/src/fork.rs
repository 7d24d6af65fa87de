//! Publishing a copy of a conversation, as far as one of its turns.

use exeunt_detached::{Failure, ForkOutcome, blocking, report};

use crate::limits::FORK_TIMEOUT;
use crate::store::task::OUTCOME;
use crate::store::{Conversation, Spec, Store, Task};
use crate::{Branch, Ending, Error, Outcome, Spawn, TaskId, Tasks, Usage};

/// A fork to be made by [`Tasks::fork`]. It is not `Clone`, for there is one attempt.
#[derive(Debug)]
#[must_use]
pub struct Fork {
    source: TaskId,
    child: TaskId,
    point: Point,
}

#[derive(Debug, Clone, Copy)]
enum Point {
    At(u32),
    Back(u32),
}

impl Fork {
    /// A fork at the last turn that `source` has committed. The child's id is minted here.
    pub fn of(source: TaskId) -> Result<Self, Error> {
        Ok(Self { source, child: TaskId::mint()?, point: Point::Back(0) })
    }

    /// Keeps the conversation's turns up to this [number](crate::TurnRecord::number).
    pub fn at(self, turn: u32) -> Self {
        Self { point: Point::At(turn), ..self }
    }

    /// Leaves out so many of the last turns.
    pub fn rewound(self, turns: u32) -> Self {
        Self { point: Point::Back(turns), ..self }
    }

    /// The id that the child will have, if it is published.
    pub fn child(&self) -> TaskId {
        self.child
    }

    /// The task whose conversation is copied.
    pub fn source(&self) -> TaskId {
        self.source
    }

    fn read(&self, store: &Store, source: &Task) -> Result<(Spec, Branch), Error> {
        let last_turn_number = source.last_turn_number()?;
        let kept = match self.point {
            Point::At(turn) => Some(turn).filter(|&turn| turn <= last_turn_number),
            Point::Back(turns) => last_turn_number.checked_sub(turns),
        };
        let kept = kept.ok_or(Error::NoSuchTurn { task: source.id, turns: last_turn_number })?;

        let source_note = source.conversation.dir.read(Conversation::NOTE)?;
        let mut turn_begun = false;
        for member in source.conversation.members()? {
            let begun = store.with_task(member, |member| member.in_flight());
            turn_begun |= !matches!(begun, Ok(None) | Err(Error::NotFound(_)));
        }
        let mut turns = source.conversation.turns()?;
        let is_whole = !turn_begun && turns.len() == kept as usize;
        turns.truncate(kept as usize);

        let Spec { prompt, plan, workspace, .. } = source.spec.clone();
        let spec =
            Spawn::new(prompt, plan.clone(), "").to_spec(self.child, workspace.clone(), None);
        let spec = Spec { inherited: kept, forked_from: Some(source.id), ..spec };
        let (source, child, note) = (source.id, self.child, None);
        let branch = Branch { source, child, plan, workspace, turns, is_whole, source_note, note };
        Ok((spec, branch))
    }
}

impl Tasks {
    /// Publishes a finished task that holds a copy of a conversation, ready to be
    /// [continued](crate::Spawn::continuing). The source never changes, and no file is rolled back.
    ///
    /// There is one attempt. It is indeterminate if it panics or outlasts [`FORK_TIMEOUT`].
    pub async fn fork(&self, fork: Fork) -> ForkOutcome<TaskId> {
        let child = fork.child;
        let attempt = async {
            let (spec, branch) = match self.prepare(fork).await {
                Ok(prepared) => prepared,
                Err(reason) => return Ok(ForkOutcome::Rejected { reason }),
            };
            let store = self.store.clone();
            blocking("publish a fork", move || match publish(&store, &spec, &branch) {
                Ok(()) => ForkOutcome::Forked { child },
                Err(error @ Error::Unconfirmed { .. }) => {
                    ForkOutcome::PublishedWithError { child, error: Failure::new(error) }
                }
                Err(error) => {
                    let discarded = store.discard_unpublished(child, spec.conversation);
                    report(discarded, "clear away a rejected fork");
                    ForkOutcome::Rejected { reason: Failure::new(error) }
                }
            })
            .await
        };
        ForkOutcome::attempt("fork a task", child, FORK_TIMEOUT, attempt).await
    }

    async fn prepare(&self, fork: Fork) -> Result<(Spec, Branch), Failure> {
        let store = self.store.clone();
        let read = self.on_task(fork.source, move |source| fork.read(&store, source));
        let (spec, mut branch) = read.await.map_err(Failure::new)?;
        let executor = self.executor(&spec.plan.executor).map_err(Failure::new)?;
        executor.branch(&mut branch).await.map_err(Failure::new)?;

        // An executor that copied its state whole has also copied any turn that began meanwhile.
        if branch.is_whole && branch.note.is_some() {
            let (source, child, store) = (branch.source, branch.child, self.store.clone());
            let again = Fork { source, child, point: Point::At(spec.inherited) };
            let read = self.on_task(source, move |source| again.read(&store, source));
            if !read.await.map_err(Failure::new)?.1.is_whole {
                return Err(Failure::new("the conversation went on while it was being copied"));
            }
        }
        Ok((spec, branch))
    }
}

fn publish(store: &Store, spec: &Spec, branch: &Branch) -> Result<(), Error> {
    let id = spec.conversation.0;
    let staged = store.stage(id, spec)?;
    staged.write(OUTCOME, &Outcome::bare(Ending::Succeeded, Usage::default()))?;

    let conversation = store.conversation(spec.conversation);
    conversation.dir.create()?;
    branch.turns.iter().try_for_each(|turn| conversation.commit(turn))?;
    if let Some(note) = &branch.note {
        conversation.dir.write(Conversation::NOTE, note)?;
    }
    store.conversations.sync()?;
    store.publish(id, &staged)
}

//! Messages on their way to a task.
//!
//! A conversation has one write under way at a time, so its messages keep their order. The rest wait
//! in the queue, where they can still be taken back or steered with.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use exeunt_attach::limits::MESSAGE_BYTES;
use exeunt_attach::{ConversationId, State as TaskState, TaskId};
use exeunt_detached::{OperationId, Stale};

use super::command::for_agent;
use super::{Effect, Operation, Setup, State, Task, Tone};

#[derive(Default)]
pub(crate) struct Outbox {
    pub queue: VecDeque<Queued>,
    /// Messages that may or may not have arrived. They are shown, and never sent again.
    pub unconfirmed: Vec<String>,
    /// Why messages that were handed over at the exit did not arrive.
    pub undelivered: Vec<String>,
    writes: BTreeMap<OperationId, Write>,
    /// The task and the count of its turns when the queue last began to wait.
    behind: Option<(TaskId, u32)>,
}

pub(crate) struct Queued {
    operation: Operation,
    pub text: String,
}

/// What is written, and to whom.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Outgoing {
    pub text: String,
    /// The task that gets it, or is continued with it. Without one it begins a conversation.
    pub task: Option<TaskId>,
    pub setup: Setup,
    pub interrupts: bool,
}

struct Write {
    operation: Operation,
    outgoing: Outgoing,
    conversation: Option<ConversationId>,
    /// The user has left the conversation with this queued, so leaving does not make it stale.
    is_handed_over: bool,
    /// The queued messages that its text includes.
    carried: Vec<OperationId>,
    card: Option<OperationId>,
    /// What the user left in the queue, to follow it.
    rest: VecDeque<Queued>,
}

pub(crate) enum WriteOutcome {
    /// In this task.
    Delivered(Box<Task>),
    /// Nothing was written.
    Refused(String),
    Unknown(String),
}

impl State {
    /// The text of the write that the conversation on the screen is waiting for.
    pub(crate) fn sending(&self) -> Option<&str> {
        self.write_under_way().map(|write| write.outgoing.text.as_str())
    }

    fn write_under_way(&self) -> Option<&Write> {
        self.outbox.writes.values().find(|write| {
            self.is_current(&write.operation)
                || write.conversation.is_some() && write.conversation == self.conversation()
        })
    }

    fn is_current(&self, operation: &Operation) -> bool {
        matches!(self.focus.check(operation, []), Ok(()) | Err(Stale::Queue))
    }

    fn queued(&self) -> impl Iterator<Item = OperationId> {
        self.outbox.queue.iter().map(|queued| queued.operation.id())
    }

    pub(super) fn submit(&mut self, operation: Operation, text: String) {
        let must_wait =
            self.is_busy() || self.sending().is_some() || self.queued().next().is_some();
        // One that is too long is refused now, and not when its turn comes.
        if must_wait && text.len() <= MESSAGE_BYTES {
            if self.outbox.queue.is_empty() {
                self.outbox.behind = self.head().map(|head| (head.id, head.turns));
            }
            self.outbox.queue.push_back(Queued { operation, text });
        } else {
            self.write(operation, text, |_| {});
        }
    }

    pub(super) fn steer(&mut self) {
        if self.draft.is_blank() && self.outbox.queue.is_empty() {
            let running = self.head().filter(|_| self.is_busy()).map(|head| head.id);
            return self.effects.extend(running.map(Effect::Interrupt));
        }
        let Some((operation, draft)) = self.take_draft_to_write() else { return };
        let draft = for_agent(draft);
        let parts = self.outbox.queue.iter().map(|queued| queued.text.as_str()).chain([&*draft]);
        let text = Vec::from_iter(parts.filter(|part| !part.trim().is_empty())).join("\n\n");
        let carried = Vec::from_iter(self.queued());
        self.write(operation.with_queue(carried.clone()), text, |write| {
            (write.outgoing.interrupts, write.carried) = (true, carried);
        });
    }

    pub(super) fn submit_card(&mut self) {
        let Some(card) = self.cards.last() else { return };
        let (card, context) = match card.context() {
            Ok(context) => (card.id, context),
            Err(why) => return self.notify(Tone::Doubt, why),
        };
        if self.outbox.writes.values().any(|write| write.card == Some(card)) {
            return;
        }
        let Some((operation, draft)) = self.take_draft_to_write() else { return };
        let text = format!("{draft}\n\n{context}").trim_start().to_owned();
        self.write(operation, text, |write| write.card = Some(card));
    }

    fn take_draft_to_write(&mut self) -> Option<(Operation, String)> {
        if self.sending().is_some() {
            self.notify(Tone::Doubt, "the last message is still being sent");
            return None;
        }
        self.transcript.page.follow();
        self.take_draft()
    }

    pub(super) fn take_queue_back(&mut self) {
        // A steer that is under way may be delivering it.
        if self.write_under_way().is_none_or(|write| write.carried.is_empty()) {
            let queue = mem::take(&mut self.outbox.queue);
            self.give_back(queue);
        }
    }

    /// Sends the head of the queue once the turn that it waited for is over.
    pub(super) fn send_from_queue(&mut self) {
        if self.outbox.queue.is_empty() || self.sending().is_some() {
            return;
        }
        let has_moved_on = |head: &Task| {
            let waited_for = self.outbox.behind.filter(|&(task, _)| task == head.id);
            waited_for.is_some_and(|(_, turns)| head.turns > turns)
                && head.pending > 0
                && !head.is_ending
        };
        match self.head() {
            Some(head) if matches!(head.state, TaskState::Failed | TaskState::Cancelled) => {
                self.take_queue_back();
                let words = "the task did not succeed, so the queue is back in the draft";
                self.notify(Tone::Doubt, words);
            }
            Some(head) if self.is_busy() && !has_moved_on(head) => {}
            Some(_) | None => {
                if let Some(Queued { operation, text }) = self.outbox.queue.pop_front() {
                    self.write(operation, text, |_| {});
                }
            }
        }
    }

    /// The user is leaving, so the queue goes into the task's own inbox.
    pub(super) fn hand_over_queue(&mut self) {
        let mut queue = mem::take(&mut self.outbox.queue);
        let under_way = self.write_under_way().map(|write| write.operation.id());
        if let Some(write) = under_way.and_then(|id| self.outbox.writes.get_mut(&id)) {
            queue.retain(|queued| !write.carried.contains(&queued.operation.id()));
            write.rest.extend(queue);
        } else if let Some(Queued { operation, text }) = queue.pop_front() {
            self.write(operation, text, |write| (write.is_handed_over, write.rest) = (true, queue));
        }
    }

    fn write(&mut self, operation: Operation, text: String, adjust: impl FnOnce(&mut Write)) {
        let Some(setup) = self.setup().cloned() else {
            self.restore_draft(operation.id());
            return self.notify(Tone::Bad, "no agent has been named; /new AGENT names one");
        };
        let outgoing =
            Outgoing { text, task: self.head().map(|head| head.id), setup, interrupts: false };
        let mut write = Write::new(operation, outgoing, self.conversation());
        adjust(&mut write);
        self.post(write);
    }

    fn post(&mut self, write: Write) {
        self.effects.push(Effect::Write(write.operation.id()));
        self.outbox.writes.insert(write.operation.id(), write);
    }

    /// The message to write, unless its operation has gone stale. This is checked just before the write.
    pub(crate) fn outgoing(&self, id: OperationId) -> Result<Outgoing, &'static str> {
        let write = self.outbox.writes.get(&id).ok_or("it was withdrawn")?;
        match self.focus.check(&write.operation, self.queued()) {
            _ if write.is_handed_over => {}
            Err(Stale::Queue) => return Err("the queue had changed"),
            Err(_) => return Err("you had left the conversation"),
            Ok(()) if self.head().map(|head| head.id) != write.outgoing.task => {
                return Err("the conversation had moved on");
            }
            Ok(()) => {}
        }
        Ok(write.outgoing.clone())
    }

    pub(crate) fn wrote(&mut self, id: OperationId, outcome: WriteOutcome) {
        let Some(write) = self.outbox.writes.remove(&id) else { return };
        let is_current = self.is_current(&write.operation);
        if let WriteOutcome::Delivered(_) | WriteOutcome::Unknown(_) = outcome {
            self.outbox.queue.retain(|queued| !write.carried.contains(&queued.operation.id()));
            self.cards.retain(|card| Some(card.id) != write.card);
            for &delivered in write.carried.iter().chain([&id]) {
                self.drafts.release(delivered);
            }
        }
        let (tone, words) = match outcome {
            WriteOutcome::Delivered(task) => return self.delivered(write, *task, is_current),
            WriteOutcome::Refused(why) => {
                let is_queued = |carried| self.queued().any(|queued| queued == carried);
                let dequeued = Vec::from_iter(write.carried.iter().filter(|&&it| !is_queued(it)));
                dequeued.into_iter().chain([&id]).for_each(|&draft| self.restore_draft(draft));
                (Tone::Bad, format!("not sent: {why}"))
            }
            WriteOutcome::Unknown(why) => {
                self.outbox.unconfirmed.push(write.outgoing.text);
                (Tone::Doubt, format!("a message may or may not have been sent: {why}"))
            }
        };
        // What was to follow a message must not go without it. A steer's queue did not follow it.
        self.give_back(write.rest);
        if is_current && !write.outgoing.interrupts && write.card.is_none() {
            self.take_queue_back();
        }
        if self.is_closing && (write.is_handed_over || tone == Tone::Doubt) {
            return self.outbox.undelivered.push(words);
        }
        self.notify(tone, words);
    }

    fn delivered(&mut self, mut write: Write, task: Task, is_current: bool) {
        let (id, conversation) = (task.id, Some(task.conversation));
        if let Some(chat) = self.chat.as_mut().filter(|_| is_current) {
            chat.conversation = conversation;
            if let Some(chosen) = chat.chosen.as_mut().filter(|it| it.first.is_some()) {
                (chosen.first, chosen.workspace) = (None, task.setup.workspace.clone());
            }
            self.outbox.behind = Some((id, task.turns));
        }
        self.change_forest(|forest| forest.seen_directly(task));
        self.drive(id);
        if let Some(Queued { operation, text }) = write.rest.pop_front() {
            let outgoing = Outgoing { text, task: Some(id), interrupts: false, ..write.outgoing };
            let next = Write::new(operation, outgoing, conversation);
            self.post(Write { is_handed_over: true, rest: write.rest, ..next });
        }
    }

    fn give_back(&mut self, queue: VecDeque<Queued>) {
        queue.into_iter().for_each(|queued| self.restore_draft(queued.operation.id()));
    }
}

impl Write {
    fn new(operation: Operation, outgoing: Outgoing, conversation: Option<ConversationId>) -> Self {
        let (carried, rest) = Default::default();
        Self { operation, outgoing, conversation, is_handed_over: false, carried, card: None, rest }
    }
}

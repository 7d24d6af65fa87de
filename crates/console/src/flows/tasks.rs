//! Keeping the task trees, and the transcript on the screen, in step with the files.

use std::collections::BTreeSet;
use std::future::pending;
use std::mem;
use std::time::Duration;

use exeunt_attach::{ConversationId, Entry, Event, State as TaskState, TaskId};
use exeunt_client::{Error, TaskChanges, TurnReport};
use exeunt_detached::describe;
use exeunt_host::evidence::Name;
use exeunt_recovery::HostName;
use tokio::sync::watch::Receiver;
use tokio::task::yield_now;
use tokio::time::sleep;

use super::Shell;
use super::output::SETTLE;
use crate::LOCAL;
use crate::state::{Connection, State, Tone, Transcript};

const RETRY: Duration = Duration::from_secs(5);
/// The same for another machine, whose link is tried only once its workers are being followed.
const RETRY_REMOTE: Duration = Duration::from_millis(250);
/// The most events that are taken in between two chances for a key.
const BATCH: usize = 256;

/// The conversation that is being read, and as much of its tasks as decides what to read next.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Followed {
    conversation: ConversationId,
    members: Vec<Member>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Member {
    id: TaskId,
    state: TaskState,
    inherited: u32,
    turns: u32,
}

impl Followed {
    pub(super) fn of(state: &State) -> Option<Self> {
        let conversation = state.followed()?;
        let members = state.forest.members(conversation).map(|task| Member {
            id: task.id,
            state: if task.state == TaskState::Queued { TaskState::Resumable } else { task.state },
            inherited: task.inherited,
            turns: task.turns,
        });
        Some(Self { conversation, members: members.collect() })
    }
}

impl Shell {
    pub(super) fn follow_tasks(&self) {
        for name in Vec::from_iter(self.services.client.hosts().names().cloned()) {
            self.detach("follow the tasks", async move |shell: Shell| {
                let (on, host) =
                    (Some(&name).filter(|it| it.as_str() != LOCAL), HostName::new(name.as_str()));
                loop {
                    while on.is_some()
                        && shell.read(|state| {
                            state.fleet.connections.get(&host) != Some(&Connection::Up)
                        })
                    {
                        sleep(RETRY_REMOTE).await;
                    }
                    match (shell.mirror_tasks(on).await, on) {
                        (Err(fault), None) => {
                            let fault = Some(fault.to_string());
                            shell
                                .update(|state| state.change_forest(|forest| forest.fault = fault));
                        }
                        (Err(fault), Some(_)) if !fault.is_in_doubt() => {
                            let words = format!("tasks are not shown: {fault}");
                            shell.update(|state| state.notify(Tone::Doubt, words));
                            shell.refreshes.subscribe().changed().await?;
                            continue;
                        }
                        (Ok(()) | Err(_), _) => {}
                    }
                    sleep(if on.is_some() { RETRY_REMOTE } else { RETRY }).await;
                }
            });
        }
    }

    async fn mirror_tasks(&self, on: Option<&Name>) -> Result<(), Error> {
        let mut is_first = true;
        let take = |TaskChanges { tasks, removed, unreadable, .. }| {
            self.update(|state| {
                state.change_forest(|forest| {
                    forest.fault.take_if(|_| on.is_none());
                    if mem::take(&mut is_first) && on.is_some() {
                        forest.keep_only(
                            on,
                            &BTreeSet::from_iter(tasks.iter().map(|task| task.id.id)),
                        );
                    }
                    tasks.into_iter().for_each(|task| forest.seen(task.into()));
                    removed.into_iter().for_each(|id| forest.removed(id));
                    for (id, why) in unreadable {
                        forest.removed(id);
                        forest.unreadable.insert(id, why);
                    }
                });
            });
        };
        self.services.client.follow_tasks(on, take).await
    }

    pub(super) fn follow_transcript(&self) {
        self.detach("refresh the transcript", async |shell: Shell| {
            let mut wanted = shell.followed.subscribe();
            loop {
                let of = wanted.borrow_and_update().as_ref().map(|it| it.conversation);
                let reader = of.map(|conversation| Reader {
                    shell: &shell,
                    conversation,
                    wanted: wanted.clone(),
                    done: Vec::new(),
                    records: Vec::new(),
                });
                let reading = async {
                    if let Some(reader) = reader {
                        reader.read().await;
                    }
                    pending().await
                };
                tokio::select! {
                    biased;
                    moved = wanted.wait_for(|now| now.as_ref().map(|it| it.conversation) != of) => {
                        moved?;
                    }
                    () = reading => {}
                }
            }
        });
    }
}

/// Reads one conversation, task after task. A journal has the tool calls, and the committed turns
/// stand in wherever there is none.
struct Reader<'a> {
    shell: &'a Shell,
    conversation: ConversationId,
    wanted: Receiver<Option<Followed>>,
    done: Vec<TaskId>,
    records: Vec<TurnReport>,
}

impl Reader<'_> {
    async fn read(mut self) {
        sleep(SETTLE).await;
        self.write(|transcript| *transcript = Transcript::new(self.conversation));
        loop {
            // Whichever has begun goes first, for the order of turns is not that of spawns.
            let unread = self.unread();
            let begun = unread.iter().find(|it| it.state != TaskState::Resumable || it.turns > 0);
            let Some(&member) = begun.or(unread.first()) else {
                self.changed().await;
                continue;
            };
            if let Err(fault) = self.read_task(member).await {
                let words = format!("cannot read task {}: {}", member.id, describe(&fault));
                self.write(|transcript| transcript.note('!', Tone::Doubt, &words));
                self.done.push(member.id);
            }
        }
    }

    async fn read_task(&mut self, Member { id, inherited, .. }: Member) -> Result<(), Error> {
        self.shell.update(|state| {
            state.transcript.is_markdown = state.forest.task(id).is_some_and(|it| it.is_agent)
        });
        self.recall(id, inherited).await?;
        let mut journal = self.shell.services.client.journal(&self.shell.locate(id)).await?;
        let (mut first, mut is_begun) = (None, false);
        loop {
            // Looked at first: the journal is complete by the time that its task has finished.
            let unread = self.unread();
            let Some(&now) = unread.iter().find(|member| member.id == id) else { return Ok(()) };
            let mut batch = Vec::from_iter(first.take());
            while batch.len() < BATCH
                && let Some(entry) = journal.try_next().await?
            {
                batch.push(entry);
            }
            is_begun |= !batch.is_empty();
            let is_overtaken = unread.iter().any(|other| other.state != TaskState::Resumable);
            match now.state {
                _ if !batch.is_empty() => self.apply(id, batch).await?,
                // Following a journal polls, so it is done only while there can be news.
                TaskState::Running => tokio::select! {
                    Some(entry) = async { journal.next().await.transpose() } => first = Some(entry?),
                    () = self.changed() => {}
                },
                TaskState::Resumable if !is_overtaken => self.changed().await,
                TaskState::Resumable if !is_begun && now.turns == 0 => {
                    return Ok(());
                }
                TaskState::Queued
                | TaskState::Resumable
                | TaskState::Succeeded
                | TaskState::Failed
                | TaskState::Cancelled => {
                    self.recall(id, now.inherited + now.turns).await?;
                    self.shell.update(|state| {
                        state.forest.task(id).map(|it| state.transcript.conclude(it))
                    });
                    self.done.push(id);
                    return Ok(());
                }
            }
        }
    }

    async fn apply(&mut self, id: TaskId, batch: Vec<Entry>) -> Result<(), Error> {
        let mut events = batch.into_iter().map(|entry| entry.event).peekable();
        while events.peek().is_some() {
            let lacking = self.write(|transcript| {
                while let Some(event) = events.next_if(|it| transcript.lacks_reply(it).is_none()) {
                    transcript.apply(event);
                }
                transcript.lacks_reply(events.peek()?)
            });
            if let Some(turn) = lacking {
                let text = self.records(id, turn).await?.last().map(|it| it.result.clone());
                self.write(|transcript| {
                    transcript.apply(Event::Text { text: text.unwrap_or_default() })
                });
            }
        }
        yield_now().await;
        Ok(())
    }

    /// Shows the committed turns up to `last` that no journal has shown.
    async fn recall(&mut self, id: TaskId, last: u32) -> Result<(), Error> {
        let (shell, shown) = (self.shell, self.shell.read(|state| state.transcript.turns));
        if shown < last {
            for turn in self.records(id, last).await?.iter().skip(shown as usize) {
                shell.update(|state| state.transcript.recall(turn));
                yield_now().await;
            }
        }
        Ok(())
    }

    async fn records(&mut self, id: TaskId, last: u32) -> Result<&[TurnReport], Error> {
        if self.records.len() < last as usize {
            self.records = self.shell.services.client.turns(&self.shell.locate(id)).await?;
        }
        Ok(&self.records[..self.records.len().min(last as usize)])
    }

    fn unread(&mut self) -> Vec<Member> {
        let wanted = self.wanted.borrow_and_update();
        let members = wanted
            .iter()
            .filter(|it| it.conversation == self.conversation)
            .flat_map(|it| &it.members);
        members.filter(|member| !self.done.contains(&member.id)).copied().collect()
    }

    async fn changed(&mut self) {
        if self.wanted.changed().await.is_err() {
            pending().await
        }
    }

    fn write<T>(&self, write: impl FnOnce(&mut Transcript) -> T) -> T {
        self.shell.update(|state| write(&mut state.transcript))
    }
}

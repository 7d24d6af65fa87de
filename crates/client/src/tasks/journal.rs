//! A task's journal, and the output of its commands.

use std::collections::VecDeque;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use exeunt_attach::{Cursor, Entry, Journal, TaskId};
use exeunt_detached::describe;
use exeunt_executors::CommandExecutor;
use exeunt_host::{Piece, Stream};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::about;
use crate::rpc::Note;
use crate::rpc::calls::{ReadJournal, ReadOutput};
use crate::{Client, Error, ErrorCode, Result, TaskRef};

/// About how much of a journal goes in one reply.
const BATCH_BYTES: usize = 1 << 20;

/// A reader of one task's journal, on any host. It executes nothing.
#[derive(Debug)]
pub struct TaskJournal {
    task: TaskRef,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Here(Journal),
    Remote { client: Client, cursor: String, ahead: VecDeque<Entry> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct JournalBatch {
    lines: Vec<String>,
    cursor: String,
}

/// From `task logs`: some of what a task's command wrote.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskOutput {
    /// Whether it went to standard error.
    pub stderr: bool,
    /// The bytes.
    base64: String,
    /// Set if output was lost here: how many bytes, or 0 if that is not known.
    pub missing: Option<u64>,
}

impl TaskOutput {
    /// What was written.
    pub fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.base64).unwrap_or_default()
    }
}

impl TaskJournal {
    /// The next entry, waiting for one until the task has finished. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        self.read(true).await
    }

    /// The next entry, if it has been written. Cancel-safe.
    pub async fn try_next(&mut self) -> Result<Option<Entry>> {
        self.read(false).await
    }

    async fn read(&mut self, wait: bool) -> Result<Option<Entry>> {
        let TaskRef { on, id } = &self.task;
        match &mut self.source {
            Source::Here(journal) if wait => journal.next().await.map_err(about(*id)),
            Source::Here(journal) => journal.try_next().await.map_err(about(*id)),
            Source::Remote { client, cursor, ahead } => {
                if ahead.is_empty() {
                    let read = ReadJournal { id: *id, from: cursor.clone(), wait };
                    let batch = client.call(on.as_ref(), read).await?;
                    ahead.extend(
                        batch.lines.iter().filter_map(|line| Entry::parse(line.as_bytes())),
                    );
                    *cursor = batch.cursor;
                }
                Ok(ahead.pop_front())
            }
        }
    }
}

impl Client {
    /// A task's journal from its start, to replay and to follow.
    pub async fn journal(&self, task: &TaskRef) -> Result<TaskJournal> {
        let (id, start) = (task.id, Cursor::default());
        let source = match task.on {
            None => Source::Here(self.tasks().await?.journal(id, start).await.map_err(about(id))?),
            Some(_) => Source::Remote {
                client: self.clone(),
                cursor: start.to_string(),
                ahead: VecDeque::new(),
            },
        };
        Ok(TaskJournal { task: task.clone(), source })
    }

    /// Calls `each` with what every run of a command task has written so far, in order.
    pub async fn task_output<F: Future<Output = Result<()>>>(
        &self,
        task: &TaskRef,
        mut each: impl FnMut(TaskOutput) -> F,
    ) -> Result<()> {
        let (client, mut notes) = self.with_notes();
        let call = async move { client.call(task.on.as_ref(), ReadOutput { id: task.id }).await };
        let read = async {
            while let Some(note) = notes.recv().await {
                if let Note::Output(output) = note {
                    each(output).await?;
                }
            }
            Ok(())
        };
        tokio::try_join!(call, read).map(drop)
    }

    pub(crate) async fn journal_here(
        &self,
        id: TaskId,
        from: String,
        wait: bool,
    ) -> Result<JournalBatch> {
        let from = from.parse::<Cursor>().map_err(|why| Error::usage(why.to_string()))?;
        let mut journal = self.tasks().await?.journal(id, from).await.map_err(about(id))?;
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES {
            let next = if wait && lines.is_empty() {
                journal.next().await
            } else {
                journal.try_next().await
            };
            let Some(entry) = next.map_err(about(id))? else { break };
            bytes += entry.json().len();
            lines.push(entry.json().to_owned());
        }
        Ok(JournalBatch { lines, cursor: journal.cursor().to_string() })
    }

    pub(crate) async fn output_here(&self, id: TaskId) -> Result<()> {
        if self.show_here(id, false).await?.plan.executor != CommandExecutor::NAME {
            let message = format!("task {id} runs no command; `exeunt task watch` shows its turns");
            return Err(Error::new(ErrorCode::OtherExecutor, message));
        }
        let executor = CommandExecutor::new(self.state()?.host.clone());
        let pieces = executor.output(self.tasks().await?, id).await;
        let mut pieces =
            pieces.map_err(|why| Error::new(ErrorCode::Storage, describe(&*why).to_string()))?;
        while let Some(piece) = pieces.try_next().await? {
            let (stderr, base64, missing) = match piece {
                Piece::Output { stream, bytes, .. } => {
                    (stream == Stream::Stderr, BASE64_STANDARD.encode(bytes), None)
                }
                Piece::Gap { range, .. } => (false, String::new(), Some(range.end - range.start)),
            };
            if !self.note(Note::Output(TaskOutput { stderr, base64, missing })).await {
                break;
            }
        }
        Ok(())
    }
}

//! What a task's journal says that its tools did.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    Cursor, DecidedBy, Error, Event, Step, TaskId, Tasks, ToolCall, ToolKind, ToolOutcome,
};

/// A summary of a task's journal. It covers every attempt at a turn, committed or not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Audit {
    /// Each tool call, in the order in which they began.
    pub calls: Vec<AuditedCall>,
    /// The files that completed calls edited, deleted or moved. What a command changed is not known.
    pub files_changed: BTreeSet<String>,
    /// The agent's latest plan.
    pub plan: Vec<Step>,
    /// The journal reached its limit, so later calls are missing.
    pub incomplete: bool,
}

/// One tool call, without its input and its diff, which the journal has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AuditedCall {
    /// What it does, for a person.
    pub title: String,
    /// What sort of thing it does.
    pub kind: ToolKind,
    /// The shell command that it runs.
    pub command: Option<String>,
    /// How it ended. One that still runs is `unfinished`.
    pub outcome: ToolOutcome,
    /// Who decided whether it may run. This is known once it has ended.
    pub decided_by: Option<DecidedBy>,
}

impl AuditedCall {
    fn unfinished(ToolCall { title, kind, command, .. }: ToolCall) -> Self {
        Self { title, kind, command, outcome: ToolOutcome::Unfinished, decided_by: None }
    }
}

impl Tasks {
    /// Sums up the task's journal, as far as it has been written.
    pub async fn audit(&self, id: TaskId) -> Result<Audit, Error> {
        let mut journal = self.journal(id, Cursor::default()).await?;
        // The index of the latest call that has each id.
        let (mut audit, mut latest) = (Audit::default(), BTreeMap::new());
        while let Some(entry) = journal.try_next().await? {
            let (id, call) = match entry.event {
                Event::ToolCall { id, title } => {
                    latest.insert(id.clone(), audit.calls.len());
                    audit.calls.push(AuditedCall::unfinished(ToolCall::new(id, title)));
                    continue;
                }
                Event::ToolDetails(call) => (call.id.clone(), AuditedCall::unfinished(call)),
                Event::ToolEnded { call, outcome, decided_by } => {
                    let changes = [ToolKind::Edit, ToolKind::Delete, ToolKind::Move];
                    if outcome == ToolOutcome::Completed && changes.contains(&call.kind) {
                        audit.files_changed.extend(call.files.clone());
                    }
                    let (id, decided_by) = (call.id.clone(), Some(decided_by));
                    (id, AuditedCall { outcome, decided_by, ..AuditedCall::unfinished(call) })
                }
                Event::Plan { steps } => {
                    audit.plan = steps;
                    continue;
                }
                event => {
                    audit.incomplete |= event == Event::JournalFull;
                    continue;
                }
            };
            if let Some(known) = latest.get(&id).and_then(|&index| audit.calls.get_mut(index)) {
                *known = call;
            }
        }
        Ok(audit)
    }
}

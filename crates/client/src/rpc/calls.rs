//! Every call: its method, its kind, its parameters, its reply, the function that answers it, and the
//! one that takes it to the right pod of a pool.

use std::path::PathBuf;

use exeunt_attach::{Decision, MessageId, Name, Plan, QuestionId, TaskId};
use exeunt_exit_evidence::WorkerId;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Call, Kind};
use crate::pools::OnPool;
use crate::tasks::{JournalBatch, Watching};
use crate::{
    Answered, Client, Diff, Error, ErrorCode, ForkPoint, Forked, GroupChange, GroupReport,
    Interrupted, MessageReport, PruneFilter, Pruned, Result, TaskFilter, TaskListing, TaskRemoved,
    TaskReport, TaskRequest, TurnReport, WorktreeRequest,
};

macro_rules! calls {
    ($($method:literal $kind:ident $name:ident { $($field:ident: $type:ty),* } -> $reply:ty = $run:ident, $on_pool:ident;)+) => {
        $(
            #[derive(Debug, Serialize, Deserialize)]
            #[serde(deny_unknown_fields)]
            pub(crate) struct $name { $(pub $field: $type),* }

            impl Call for $name {
                const METHOD: &str = $method;
                const KIND: Kind = Kind::$kind;
                type Reply = $reply;

                async fn run(self, here: &Client) -> Result<$reply> {
                    here.$run($(self.$field),*).await
                }

                async fn run_on(self, pool: OnPool<'_>) -> Result<$reply> {
                    pool.$on_pool(self).await
                }
            }
        )+

        /// Runs the call that has that method, if there is one.
        pub(super) fn dispatch<'a>(
            here: &'a Client,
            method: &str,
            params: Value,
        ) -> Option<BoxFuture<'a, Result<Value>>> {
            match method {
                $($method => Some(run::<$name>(here, params).boxed()),)+
                _ => None,
            }
        }
    };
}

async fn run<C: Call>(here: &Client, params: Value) -> Result<Value> {
    let unknown =
        |why| Error::new(ErrorCode::Unsupported, format!("cannot read {}: {why}", C::METHOD));
    let reply = serde_json::from_value::<C>(params).map_err(unknown)?.run(here).await?;
    serde_json::to_value(reply).map_err(|why| Error::cannot("write JSON")(why).in_doubt(true))
}

calls! {
    "task.find" Query FindTask { text: String } -> TaskId = find_here, find;
    "task.exists" Query HasTask { text: String } -> bool = has_task_here, has;
    "task.check" Query CheckPlan { plan: Plan, workspace: PathBuf } -> PathBuf = check_here, check;
    "task.spawn" Once SpawnTask { request: TaskRequest } -> TaskReport = spawn_here, spawn;
    "task.show" Query ShowTask { id: TaskId, details: bool } -> TaskReport = show_here, with_task;
    "task.list" Query ListTasks { filter: TaskFilter } -> TaskListing = list_here, list;
    "task.follow" Query FollowTasks {} -> () = follow_here, follow;
    "task.inbox" Query ReadInbox { id: TaskId } -> Vec<MessageReport> = inbox_here, with_task;
    "task.turns" Query ReadTurns { id: TaskId } -> Vec<TurnReport> = turns_here, with_task;
    "task.journal" Repeatable ReadJournal { id: TaskId, from: String, wait: bool } -> JournalBatch = journal_here, with_task;
    "task.output" Query ReadOutput { id: TaskId } -> () = output_here, with_task;
    "task.wait" Repeatable WaitForTask { id: TaskId, watching: Watching } -> TaskReport = served_wait, with_task;
    "task.reply" Repeatable WaitForReply { id: TaskId, message: MessageId, watching: Watching } -> MessageReport = served_reply, with_task;
    "task.send" Once SendMessage { id: TaskId, text: String } -> MessageReport = send_here, with_task;
    "task.answer" Once AnswerQuestion { id: TaskId, question: Option<QuestionId>, decision: Decision, always: bool, say: Option<String> } -> Answered = answer_here, with_task;
    "task.interrupt" Once InterruptTurn { id: TaskId, message: Option<MessageId> } -> Interrupted = interrupt_here, with_task;
    "task.interrupt_before" Repeatable InterruptBefore { id: TaskId, message: MessageId } -> () = interrupt_before_here, with_task;
    "task.cancel" Repeatable CancelTask { id: TaskId } -> TaskReport = cancel_here, with_task;
    "task.retry" Repeatable RetryTask { id: TaskId } -> Vec<TaskReport> = retry_here, adding_tasks;
    "task.resume" Once ResumeTasks { only: Option<TaskId> } -> TaskListing = resume_here, resume;
    "task.fork" Once ForkTask { id: TaskId, point: ForkPoint } -> Forked = fork_here, adding_tasks;
    "task.remove" Command RemoveTask { id: TaskId, force: bool, worktree: bool } -> TaskRemoved = remove_here, remove;
    "group.list" Query ListGroups {} -> Vec<GroupReport> = groups_here, no_groups;
    "group.change" Once ChangeGroup { name: Name, change: GroupChange } -> GroupReport = change_group_here, refuse_group;
    "worker.restart" Once RestartWorker { id: WorkerId } -> WorkerId = restart_here, restart;
    "worktree.add" Once AddWorktree { cwd: Option<PathBuf>, request: WorktreeRequest, key: Option<String> } -> (PathBuf, bool) = add_worktree_here, refuse_worktree;
    "worktree.check" Query CheckWorktree { dir: PathBuf } -> () = check_worktree_here, refuse_worktree;
    "worktree.remove" Command RemoveWorktree { dir: PathBuf, force: bool } -> () = remove_worktree_here, refuse_worktree;
    "diff" Query ReadDiff { name: String, stat: bool } -> Diff = diff_here, diff;
    "prune" Command Prune { filter: PruneFilter } -> Vec<Pruned> = prune_here, prune;
}

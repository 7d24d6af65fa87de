//! The methods for tasks and their groups.

use std::collections::BTreeMap;
use std::path::PathBuf;

use exeunt_client::attach::{
    self, Allow, Approve, Decision, Entry, MessageId, Plan, QuestionId, Response,
};
use exeunt_client::host::Stream;
use exeunt_client::host::evidence::Name;
use exeunt_client::{
    Answered, ForkPoint, Forked, GroupChange, GroupReport, Interrupted, LogPiece, MessageReport,
    PlanOptions, Result, TaskFilter, TaskRef, TaskRemoved, TaskReport, TaskRequest, TaskTarget,
    TaskWait, TurnReport,
};
use serde_json::json;

use super::{scope, workers};
use crate::api::call::{Call, Listing, Many, methods};
use crate::values::{Labels, Seconds, Text};

methods! {
    /// Gives an agent or a command a piece of work, which goes on in the background.
    Command "task.spawn" Spawn {
        /// Its first message. A command gets it on its input.
        prompt: Option<String>,
        /// The agent that does it.
        agent: Option<String>,
        /// Or else the program and its arguments.
        #[serde(default)]
        command: Vec<String>,
        /// Says that `command` is an ACP agent.
        #[serde(default)]
        acp: bool,
        /// Its name.
        name: Option<Text<attach::Name>>,
        /// A repeat of the spawn with this key gives the first one's task.
        key: Option<String>,
        /// Keys and values to find it by.
        #[serde(default)]
        labels: Labels,
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Its directory. By default it is the server's.
        cwd: Option<PathBuf>,
        /// The name of a git worktree to make for it.
        worktree: Option<Text<attach::Name>>,
        /// The revision that the worktree begins at.
        base: Option<String>,
        /// The group whose limit it waits for.
        group: Option<Text<attach::Name>>,
        /// Higher goes first in that group.
        priority: Option<i32>,
        /// The tasks that must succeed first.
        #[serde(default)]
        needs: Vec<Text<TaskTarget>>,
        /// How often it is tried again if it fails.
        retry: Option<u32>,
        /// The finished task whose conversation it goes on with.
        continues: Option<Text<TaskTarget>>,
        /// Makes it no child of the task that this server runs in.
        #[serde(default)]
        detached: bool,
        /// It fails after so many seconds.
        deadline: Option<Seconds>,
        /// Gives it a login shell's variables.
        #[serde(default)]
        login: bool,
        /// What becomes of an agent's requests for permission.
        approve: Option<Approve>,
        /// The patterns of the requests that are always allowed.
        #[serde(default)]
        allow: Vec<Text<Allow>>,
        /// The agent's method of logging in.
        auth: Option<String>,
        /// Files that name MCP servers for the agent.
        #[serde(default)]
        mcp: Vec<PathBuf>,
        /// The most tool calls.
        tool_budget: Option<u64>,
        /// The most tokens.
        token_budget: Option<u64>,
        /// The agent's model.
        model: Option<String>,
        /// Its other options, such as `effort` and `mode`.
        #[serde(default)]
        options: BTreeMap<String, String>,
    } -> TaskReport, |call| {
        let options = options.into_iter().chain(model.map(|model| (Plan::MODEL.to_owned(), model))).collect();
        let allow = Text::all(allow);
        let plan = PlanOptions { base: None, command, agent, acp, approve, allow, auth, login, mcp, tool_budget, token_budget, options };
        let request = TaskRequest {
            prompt, plan, key, cwd, detached, priority,
            on: Text::of(on),
            name: Text::of(name),
            labels: labels.into_iter().collect(),
            worktree: workers::worktree(worktree, base)?,
            continues: Text::of(continues),
            deadline: Seconds::of(deadline),
            group: Text::of(group),
            needs: Text::all(needs),
            retries: retry,
            background: true,
        };
        call.client.spawn_task(&request).await
    };

    /// Gives a task as it is now.
    Query "task.show" Show {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
    } -> TaskReport, |call| call.client.show_task(&call.client.resolve_task(&task).await?).await;

    /// Lists tasks.
    Query "task.ls" List {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Every host.
        #[serde(default)]
        all_hosts: bool,
        /// Only those of that directory.
        workspace: Option<PathBuf>,
        /// Only those that have not finished.
        #[serde(default)]
        unfinished: bool,
        /// Only what has all these labels.
        #[serde(default)]
        labels: Labels,
    } -> Listing<TaskReport>, |call| {
        let filter = TaskFilter { workspace, unfinished, labels: labels.into_iter().collect() };
        let all = call.client.list_tasks(&scope(on, all_hosts), &filter).await?;
        Ok(Listing { rows: all.tasks, errors: all.errors, warnings: Vec::new() })
    };

    /// Waits until a task has finished, and has it executed if nothing does that.
    Wait "task.wait" Wait {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// Gives up after so many seconds.
        timeout: Option<Seconds>,
    } -> TaskReport, |call| call.client.wait_for_task(&pin(call, &task).await?, wait(timeout)).await;

    /// Sends a task a message. By name, a finished task is continued by a new one.
    Command "task.send" SendMessage {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// The message.
        text: String,
    } -> MessageReport, |call| call.client.write_to_task(&task, text).await;

    /// Waits for the reply to a message.
    Wait "task.reply" Reply {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// The message's id.
        message: Text<MessageId>,
        /// Gives up after so many seconds.
        timeout: Option<Seconds>,
    } -> MessageReport, |call| call.client.wait_for_reply(&pin(call, &task).await?, *message, wait(timeout)).await;

    /// Lists a task's messages.
    Query "task.inbox" Inbox {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
    } -> Many<MessageReport>, |call| call.client.inbox(&call.client.resolve_task(&task).await?).await.map(Many);

    /// Lists a task's turns.
    Query "task.turns" Turns {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
    } -> Many<TurnReport>, |call| call.client.turns(&call.client.resolve_task(&task).await?).await.map(Many);

    /// Gives a task's journal.
    Stream "task.watch" Watch {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// Goes on until it has finished.
        #[serde(default)]
        follow: bool,
        /// How many entries to pass over.
        skip: Option<u64>,
    } -> Entry, |call| {
        let mut journal = call.client.journal(&pin(call, &task).await?).await?;
        for count in 1_u64.. {
            let Some(entry) = if follow { journal.next().await } else { journal.try_next().await }? else { break };
            if count > skip.unwrap_or(0) {
                call.item(entry, json!({"skip": count})).await?;
            }
        }
        Ok(())
    };

    /// Gives all that a task's command has written.
    Stream "task.logs" Logs {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// The offset to begin at, counted over all its turns.
        offset: Option<u64>,
    } -> LogPiece, |call| {
        let (from, mut end) = (offset.unwrap_or(0), 0);
        call.client.task_output(&pin(call, &task).await?, |output| {
            let (mut bytes, start) = (output.bytes(), end);
            end += output.missing.unwrap_or(bytes.len() as u64);
            let (range, stream) = (start.max(from)..end, if output.stderr { Stream::Stderr } else { Stream::Stdout });
            bytes.drain(..bytes.len().min((range.start - start) as usize));
            let (is_new, resume) = (end > from || start == from, json!({"offset": end}));
            let piece = if output.missing.is_some() { LogPiece::Gap(range) } else { LogPiece::Output { range, stream, bytes } };
            async move { if is_new { call.item(piece, resume).await } else { Ok(()) } }
        })
        .await
    };

    /// Answers a task's request for permission.
    Command "task.answer" Answer {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// The answer.
        decision: Decision,
        /// The question's id, if the task has several.
        question: Option<Text<QuestionId>>,
        /// Allows the like of it from now on.
        #[serde(default)]
        always: bool,
        /// A message for the agent.
        say: Option<String>,
    } -> Answered, |call| {
        let response = if always && decision == Decision::Allow { Response::always() } else { decision.into() };
        let response = say.into_iter().fold(response, Response::saying);
        call.client.answer(&call.client.resolve_task(&task).await?, Text::of(question), response).await
    };

    /// Ends a task's running turn, or withdraws a message.
    Command "task.interrupt" Interrupt {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// The message's id.
        message: Option<Text<MessageId>>,
    } -> Interrupted, |call| call.client.interrupt(&call.client.resolve_task(&task).await?, Text::of(message)).await;

    /// Asks a task and its descendants to end. `task.wait` says when they have.
    Command "task.cancel" Cancel {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
    } -> TaskReport, |call| call.client.cancel_task(&call.client.resolve_task(&task).await?).await;

    /// Tries a failed task again, with those that failed for want of it.
    Command "task.retry" Retry {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
    } -> Many<TaskReport>, |call| call.client.retry_task(&call.client.resolve_task(&task).await?).await.map(Many);

    /// Has a task that nothing executes go on in the background.
    Command "task.resume" Resume {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
    } -> TaskReport, |call| {
        let task = call.client.resolve_task(&task).await?;
        match call.client.resume_task(&task).await? {
            Some(resumed) => Ok(resumed),
            None => call.client.task(&task).await,
        }
    };

    /// Copies a task's conversation.
    Command "task.fork" Fork {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// The last turn to keep. By default all are kept.
        at: Option<u32>,
    } -> Forked, |call| call.client.fork(&call.client.resolve_task(&task).await?, at.map_or(ForkPoint::Back(0), ForkPoint::At)).await;

    /// Copies a task's conversation without its last turns.
    Command "task.rewind" Rewind {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// How many to leave out.
        turns: u32,
    } -> Forked, |call| call.client.fork(&call.client.resolve_task(&task).await?, ForkPoint::Back(turns)).await;

    /// Removes a finished task.
    Command "task.rm" Remove {
        /// Its name, its id or the start of that, after `HOST/` if it is on another machine.
        task: Text<TaskTarget>,
        /// Even if it has not finished, or its worktree holds unsaved work.
        #[serde(default)]
        force: bool,
        /// Also removes its worktree and branch.
        #[serde(default)]
        worktree: bool,
    } -> TaskRemoved, |call| call.client.remove_task(&call.client.resolve_task(&task).await?, force, worktree).await;

    /// Lists the groups.
    Query "group.ls" Groups {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
    } -> Many<GroupReport>, |call| call.client.groups(on.as_deref()).await.map(Many);

    /// Makes a group, or changes its limit.
    Command "group.set" SetGroup {
        /// Its name.
        group: Text<attach::Name>,
        /// How many of its tasks run at once.
        parallel: u32,
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
    } -> GroupReport, |call| call.client.change_group(on.as_deref(), group.0, GroupChange::Parallel(parallel)).await;

    /// Starts no more of a group's tasks.
    Command "group.pause" PauseGroup {
        /// Its name.
        group: Text<attach::Name>,
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
    } -> GroupReport, |call| call.client.change_group(on.as_deref(), group.0, GroupChange::Pause).await;

    /// Lets a paused group go on.
    Command "group.resume" ResumeGroup {
        /// Its name.
        group: Text<attach::Name>,
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
    } -> GroupReport, |call| call.client.change_group(on.as_deref(), group.0, GroupChange::Resume).await;

    /// Removes a group that has no unfinished task.
    Command "group.rm" RemoveGroup {
        /// Its name.
        group: Text<attach::Name>,
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
    } -> GroupReport, |call| call.client.change_group(on.as_deref(), group.0, GroupChange::Remove).await;
}

/// Resolves the task, so that a resumed call means the same one even if its name has passed to another.
async fn pin(call: &Call<'_>, task: &TaskTarget) -> Result<TaskRef> {
    let task = call.client.resolve_task(task).await?;
    call.resume_with(json!({"task": task})).await.map(|()| task)
}

fn wait(timeout: Option<Seconds>) -> TaskWait {
    TaskWait { timeout: Seconds::of(timeout), ..TaskWait::default() }
}

//! Tasks, messages and turns in plain words.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anstyle::{AnsiColor, Style};
use exeunt_attach::{
    Audit, AuditedCall, DecidedBy, Ending, Message, MessageState, Outcome, Plan, State, Status,
    Step, StepState, StoppedBy, TaskId, ToolOutcome, TurnRecord, Usage,
};

use super::json::{message_state, time};
use crate::report::brief;
use crate::report::table::{Cell, table};

/// How many of its tool calls and of its changed files a task's page lists. The JSON has all.
const ROWS_SHOWN: usize = 20;

pub(super) fn bound(bound: StoppedBy) -> &'static str {
    match bound {
        StoppedBy::Deadline => "the deadline",
        StoppedBy::ToolBudget => "the tool budget",
        StoppedBy::TokenBudget => "the token budget",
        StoppedBy::Interrupt => "an interrupt",
        StoppedBy::Denial => "a denial",
        _ => "a limit of the executor's own",
    }
}

pub(super) fn sentence(id: TaskId, outcome: &Outcome) -> String {
    match outcome.ending {
        Ending::Succeeded => format!("task {id} succeeded"),
        Ending::Cancelled => format!("task {id} was cancelled"),
        Ending::Failed => format!("task {id} failed: {}", outcome.error.as_deref().unwrap_or("")),
    }
}

pub(super) fn state(status: &Status) -> String {
    let outcome = status.outcome.as_ref();
    let stopped = outcome.and_then(|outcome| outcome.stopped_by);
    let remarks = [
        stopped.map(|by| format!("ended by {}", bound(by))),
        outcome.is_some_and(|outcome| outcome.truncated).then(|| "truncated".to_owned()),
        (status.usage.denials > 0).then(|| count(status.usage.denials, "denial")),
        status.retry.is_some().then(|| "waiting to retry".to_owned()),
        (!status.questions.is_empty()).then(|| "needs an answer".to_owned()),
        status.cancel_requested.then(|| "cancel requested".to_owned()),
        status.settling.then(|| "settling".to_owned()),
    ];
    match Vec::from_iter(remarks.into_iter().flatten()).join(", ").as_str() {
        "" => status.state.name().to_owned(),
        remarks => format!("{} ({remarks})", status.state.name()),
    }
}

fn coloured_state(status: &Status) -> Cell {
    let colour = match status.state {
        State::Running if status.questions.is_empty() => AnsiColor::Cyan,
        State::Running | State::Resumable | State::Cancelled => AnsiColor::Yellow,
        State::Succeeded => AnsiColor::Green,
        State::Failed => AnsiColor::Red,
    };
    Cell::new(state(status), colour.on_default())
}

/// One fact a line.
pub(super) fn page(status: &Status, children: &[TaskId], audit: &Audit) -> String {
    let (outcome, plan) = (status.outcome.as_ref(), &status.plan);
    let mut rows = vec![("id", status.id.to_string().into()), ("state", coloured_state(status))];
    let mut add = |name, value: Option<String>| rows.extend(value.map(|it| (name, it.into())));
    for question in &status.questions {
        add("question", Some(format!("{}: {}", question.id, question.title)));
        question.detail.lines().for_each(|line| add("", Some(line.to_owned())));
    }
    add("retry", status.retry.as_ref().map(|it| format!("at {}: {}", time(it.until), it.cause)));
    add("error", outcome.and_then(|outcome| outcome.error.clone()));
    add("result", outcome.and_then(|outcome| outcome.result.as_deref().map(excerpt)));
    add("prompt", Some(excerpt(&status.prompt)));
    add("agent", plan.agent.clone());
    add("command", Some(format!("{} ({})", command(plan), plan.executor)));
    for (key, value) in &plan.options {
        add("option", Some(format!("{key}={}", excerpt(value))));
    }
    plan.allow.iter().for_each(|pattern| add("allow", Some(pattern.to_string())));
    plan.mcp.iter().for_each(|file| add("mcp", Some(file.display().to_string())));
    add("workspace", Some(status.workspace.display().to_string()));
    let inherited = Some(status.inherited_turns).filter(|&turns| turns > 0);
    let inherited = inherited.map(|turns| format!(", after {turns} inherited")).unwrap_or_default();
    add("turns", Some(format!("{}{inherited}", status.turns)));
    add("in flight", status.in_flight.map(String::from));
    add(
        "waiting",
        (status.pending_messages > 0).then(|| count(status.pending_messages, "message")),
    );
    add("used", (status.usage != Usage::default()).then(|| used(status.usage)));
    for (name, value) in audit_rows(audit) {
        add(name, Some(value));
    }
    add("executor", status.holder.as_ref().map(|it| format!("pid {} on {}", it.pid, it.machine)));
    add("spawned", Some(format!("{} ({} ago)", time(status.spawned_at), age(status.spawned_at))));
    add("deadline", status.deadline.map(time));
    add(
        "finished",
        outcome.map(|outcome| format!("{} ({} ago)", time(outcome.at), age(outcome.at))),
    );
    add("continues", status.continues.map(String::from));
    add("fork of", status.forked_from.map(String::from));
    let scope = if status.detached { " (detached)" } else { "" };
    add("parent", status.parent.map(|parent| format!("{parent}{scope}")));
    children.iter().for_each(|child| add("child", Some(child.to_string())));
    table(rows.into_iter().map(|(name, value)| vec![name.to_owned().into(), value]).collect())
}

fn used(Usage { tokens, tool_calls, denials, cost, .. }: Usage) -> String {
    let counts = [count(tokens, "token"), count(tool_calls, "tool call")];
    let denials = (denials > 0).then(|| count(denials, "denial"));
    let parts = counts.into_iter().chain(denials).chain(cost.map(|cost| cost.to_string()));
    Vec::from_iter(parts).join(", ")
}

fn audit_rows(
    Audit { calls, files_changed, plan, incomplete, .. }: &Audit,
) -> Vec<(&'static str, String)> {
    let mut outcomes = BTreeMap::<_, u64>::new();
    calls.iter().for_each(|call| *outcomes.entry(call.outcome).or_default() += 1);
    let mut totals = Vec::from_iter(outcomes.iter().map(|(it, n)| format!("{n} {}", outcome(*it))));
    if *incomplete {
        totals.push("and more after the journal was full".to_owned());
    } else if calls.len() > ROWS_SHOWN {
        totals.push(format!("the last {ROWS_SHOWN} of them below"));
    }
    let mut rows = Vec::from_iter((!totals.is_empty()).then(|| ("tools", totals.join(", "))));
    let last = &calls[calls.len().saturating_sub(ROWS_SHOWN)..];
    rows.extend(last.iter().map(|call| ("", audited(call))));
    rows.extend(files_changed.iter().take(ROWS_SHOWN).map(|file| ("changed", file.clone())));
    if files_changed.len() > ROWS_SHOWN {
        rows.push(("changed", format!("and {} more", files_changed.len() - ROWS_SHOWN)));
    }
    rows.extend(plan.iter().map(|it| ("plan", step(it))));
    rows
}

fn audited(call: &AuditedCall) -> String {
    let by = match call.decided_by {
        Some(DecidedBy::Agent) => ", unasked",
        Some(DecidedBy::ApproveMode) => ", by --approve",
        Some(DecidedBy::AllowPattern) => ", by --allow",
        Some(DecidedBy::User) => ", by an answer",
        Some(DecidedBy::EarlierAnswer) => ", by an earlier answer",
        Some(DecidedBy::Stop) => ", as the turn stopped",
        Some(_) | None => "",
    };
    let what = excerpt(call.command.as_ref().unwrap_or(&call.title));
    format!("{what} ({}{by})", outcome(call.outcome))
}

fn outcome(outcome: ToolOutcome) -> &'static str {
    match outcome {
        ToolOutcome::Completed => "completed",
        ToolOutcome::Failed => "failed",
        ToolOutcome::Denied => "denied",
        _ => "unfinished",
    }
}

pub(super) fn step(Step { text, state }: &Step) -> String {
    let mark = match state {
        StepState::Pending => ' ',
        StepState::InProgress => '>',
        StepState::Completed => 'x',
    };
    format!("[{mark}] {}", excerpt(text))
}

pub(super) fn listing(tasks: &[Status]) -> String {
    let row = |task: &Status| {
        let (turns, prompt) =
            ((task.inherited_turns + task.turns).to_string(), excerpt(&task.prompt));
        let (id, age) = (task.id.to_string(), age(task.spawned_at));
        [id.into(), coloured_state(task), age.into(), turns.into(), prompt.into()]
    };
    headed(["ID", "STATE", "AGE", "TURNS", "PROMPT"], tasks.iter().map(row))
}

pub(super) fn inbox(messages: &[Message]) -> String {
    let row = |message: &Message| {
        let reply = match &message.state {
            MessageState::Answered(turn) => reply(turn),
            _ => "-".into(),
        };
        let state = message_state(&message.state).replace('_', " ");
        [message.id.to_string(), state, excerpt(&message.text), reply].map(Cell::from)
    };
    headed(["ID", "STATE", "MESSAGE", "REPLY"], messages.iter().map(row))
}

pub(super) fn turns(turns: &[TurnRecord]) -> String {
    let row = |turn: &TurnRecord| {
        [turn.number.to_string(), excerpt(&turn.input), reply(turn)].map(Cell::from)
    };
    headed(["TURN", "MESSAGE", "REPLY"], turns.iter().map(row))
}

fn headed<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [Cell; N]>) -> String {
    let heading = heading.map(|word| Cell::new(word.to_owned(), Style::new().bold()));
    table([heading].into_iter().chain(rows).map(Vec::from).collect())
}

fn reply(turn: &TurnRecord) -> String {
    let stopped = turn.stopped_by.map(|by| format!(" (ended by {})", bound(by)));
    excerpt(&turn.result) + &stopped.unwrap_or_default()
}

fn command(plan: &Plan) -> String {
    shlex::try_join(plan.command.iter().map(String::as_str))
        .unwrap_or_else(|_| plan.command.join(" "))
}

fn excerpt(text: &str) -> String {
    brief(text.trim().to_owned())
}

pub(super) fn count(number: impl Into<u64>, of: &str) -> String {
    match number.into() {
        1 => format!("1 {of}"),
        number => format!("{number} {of}s"),
    }
}

/// In the largest unit that fits.
fn age(since: SystemTime) -> String {
    let whole = Duration::from_secs(since.elapsed().unwrap_or_default().as_secs());
    humantime::format_duration(whole).to_string().split(' ').next().unwrap_or_default().to_owned()
}

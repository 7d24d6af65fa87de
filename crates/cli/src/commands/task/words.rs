//! Tasks, messages and turns as a person reads them.

use std::collections::BTreeMap;

use anstyle::AnsiColor;
use exeunt_client::attach::{
    Audit, AuditedCall, DecidedBy, State, Step, StoppedBy, ToolOutcome, Usage,
};
use exeunt_client::words::{checkbox, count, from_home, quoted};
use exeunt_client::{MessageReport, TaskReport, TurnReport};
use exeunt_exit_evidence::Timestamp;

use crate::table::{Cell, Page, headed};
use crate::words::{age, brief, dated, or_dash, pair};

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

pub(super) fn state(status: &TaskReport) -> String {
    let remarks = [
        status.stopped_by.map(|by| format!("ended by {}", bound(by))),
        status.truncated.then(|| "truncated".to_owned()),
        (status.usage.denials > 0).then(|| count(status.usage.denials, "denial")),
        status.retry.is_some().then(|| "waiting to retry".to_owned()),
        (!status.questions.is_empty()).then(|| "needs an answer".to_owned()),
        status.lost.then(|| "needs a resume".to_owned()),
        status.cancel_requested.then(|| "cancel requested".to_owned()),
        status.settling.then(|| "settling".to_owned()),
    ];
    match Vec::from_iter(remarks.into_iter().flatten()).join(", ").as_str() {
        "" => status.state.name().to_owned(),
        remarks => format!("{} ({remarks})", status.state.name()),
    }
}

pub(super) fn state_and_error(task: &TaskReport) -> String {
    task.error.as_ref().map_or(state(task), |error| format!("{}: {error}", state(task)))
}

fn coloured_state(status: &TaskReport) -> Cell {
    let colour = match status.state {
        State::Running if status.questions.is_empty() => AnsiColor::Cyan,
        State::Queued if !status.lost => AnsiColor::Blue,
        State::Queued | State::Running | State::Resumable | State::Cancelled => AnsiColor::Yellow,
        State::Succeeded => AnsiColor::Green,
        State::Failed => AnsiColor::Red,
    };
    Cell::new(state(status), colour.on_default())
}

pub(super) fn page(status @ TaskReport { plan, children, audit, .. }: &TaskReport) -> Page {
    let mut page = Page::default();
    page.add("id", [&status.id]);
    page.add("name", &status.name);
    page.add_cell("state", coloured_state(status));
    for question in &status.questions {
        page.add("question", [format!("{}: {}", question.id, question.title)]);
        page.add("", question.detail.lines());
    }
    let retry = status.retry.as_ref();
    page.add("retry", retry.map(|it| format!("at {}: {}", Timestamp::from(it.until), it.cause)));
    page.add("error", status.error.iter().chain(&status.last_error));
    page.add("result", status.result.as_deref().map(brief));
    page.add("prompt", Some(brief(&status.prompt)).filter(|prompt| !prompt.is_empty()));
    page.add("agent", &plan.agent);
    page.add("command", [format!("{} ({})", quoted(&plan.command), plan.executor)]);
    page.add("option", plan.options.iter().map(|(key, value)| format!("{key}={}", brief(value))));
    page.add("allow", &plan.allow);
    page.add("mcp", plan.mcp.iter().map(|file| file.display()));
    page.add("workspace", [status.workspace.display()]);
    page.add("label", status.labels.iter().map(pair));
    page.add(
        "group",
        status.group.as_ref().map(|it| format!("{it} (priority {})", status.priority)),
    );
    let need =
        |id| format!("{id}{}", if status.waits_for.contains(id) { " (unfinished)" } else { "" });
    page.add("needs", status.needs.iter().map(need));
    page.add(
        "retries",
        (status.retries > 0).then(|| format!("{} of {}", status.retried, status.retries)),
    );
    let inherited = Some(status.inherited_turns).filter(|&turns| turns > 0);
    let inherited = inherited.map(|turns| format!(", after {turns} inherited")).unwrap_or_default();
    page.add("turns", [format!("{}{inherited}", status.turns)]);
    page.add("in flight", status.in_flight);
    let waiting = status.pending_messages;
    page.add("waiting", (waiting > 0).then(|| count(waiting, "message")));
    page.add("used", (status.usage != Usage::default()).then(|| used(status.usage)));
    audit.iter().for_each(|audit| add_audit(&mut page, audit));
    let holder = status.holder.as_ref();
    page.add("executor", holder.map(|it| format!("pid {} on {}", it.pid, it.machine)));
    page.add("spawned", [dated(status.spawned_at)]);
    page.add("deadline", status.deadline);
    page.add("finished", status.finished_at.map(dated));
    page.add("continues", status.continues);
    page.add("retry of", status.retry_of);
    page.add("fork of", status.forked_from);
    let scope = if status.detached { " (detached)" } else { "" };
    page.add("parent", status.parent.map(|parent| format!("{parent}{scope}")));
    page.add("child", children.iter().flatten());
    page
}

fn used(Usage { tokens, tool_calls, denials, cost, .. }: Usage) -> String {
    let counts = [count(tokens, "token"), count(tool_calls, "tool call")];
    let denials = (denials > 0).then(|| count(denials, "denial"));
    let parts = counts.into_iter().chain(denials).chain(cost.map(|cost| cost.to_string()));
    Vec::from_iter(parts).join(", ")
}

fn add_audit(page: &mut Page, Audit { calls, files_changed, plan, incomplete, .. }: &Audit) {
    let mut outcomes = BTreeMap::<_, u64>::new();
    calls.iter().for_each(|call| *outcomes.entry(call.outcome).or_default() += 1);
    let mut totals = Vec::from_iter(outcomes.iter().map(|(it, n)| format!("{n} {}", outcome(*it))));
    if *incomplete {
        totals.push("and more after the journal was full".to_owned());
    } else if calls.len() > ROWS_SHOWN {
        totals.push(format!("the last {ROWS_SHOWN} of them below"));
    }
    page.add("tools", (!totals.is_empty()).then(|| totals.join(", ")));
    page.add("", calls[calls.len().saturating_sub(ROWS_SHOWN)..].iter().map(audited));
    page.add("changed", files_changed.iter().take(ROWS_SHOWN));
    let more = files_changed.len().saturating_sub(ROWS_SHOWN);
    page.add("changed", (more > 0).then(|| format!("and {more} more")));
    page.add("plan", plan.iter().map(step));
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
    let what = brief(call.command.as_ref().unwrap_or(&call.title));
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
    format!("{} {}", checkbox(*state), brief(text))
}

pub(super) fn listing(tasks: &[TaskReport]) -> String {
    let row = |task: &TaskReport| {
        let what =
            if task.prompt.is_empty() { quoted(&task.plan.command) } else { task.prompt.clone() };
        let home = std::env::home_dir().filter(|_| task.id.on.is_none());
        [
            task.id.to_string().into(),
            or_dash(task.name.as_ref().map(ToString::to_string)),
            coloured_state(task),
            age(task.spawned_at).into(),
            (task.inherited_turns + task.turns).to_string().into(),
            or_dash(task.agent().map(str::to_owned)),
            or_dash(task.usage.cost.map(|cost| cost.to_string())),
            from_home(&task.workspace, home.as_deref()).into(),
            brief(&what).into(),
        ]
    };
    let heading = ["ID", "NAME", "STATE", "AGE", "TURNS", "AGENT", "COST", "DIRECTORY", "PROMPT"];
    headed(&heading, tasks.iter().map(row))
}

pub(super) fn inbox(messages: &[MessageReport]) -> String {
    let row = |message: &MessageReport| {
        let text = message.text.as_deref().unwrap_or_default();
        let reply = message.result.as_ref().map_or("-".into(), |it| reply(it, message.stopped_by));
        let state = message.state.to_string().replace('_', " ");
        [message.id.to_string(), state, brief(text), reply].map(Cell::from)
    };
    headed(&["ID", "STATE", "MESSAGE", "REPLY"], messages.iter().map(row))
}

pub(super) fn turns(turns: &[TurnReport]) -> String {
    let row = |turn: &TurnReport| {
        [turn.turn.to_string(), brief(&turn.input), reply(&turn.result, turn.stopped_by)]
            .map(Cell::from)
    };
    headed(&["TURN", "MESSAGE", "REPLY"], turns.iter().map(row))
}

fn reply(result: &str, stopped_by: Option<StoppedBy>) -> String {
    brief(result) + &stopped_by.map(|by| format!(" (ended by {})", bound(by))).unwrap_or_default()
}

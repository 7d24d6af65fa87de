//! Workers as a person reads them, and the words that other listings share.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use bytesize::ByteSize;
use exeunt_client::words::quoted;
use exeunt_client::{Exit, WorkerReport};
use exeunt_detached::escaped;
use exeunt_exit_evidence::{Timestamp, Verdict};
use exeunt_host::Usage;

use crate::table::{Cell, Page, headed};

/// The most characters of a command or a status in one row of a listing.
const BRIEF: usize = 60;

pub(crate) fn line(worker: &WorkerReport) -> String {
    let style = style(worker);
    format!("{}: {style}{}{style:#}", worker.target, escaped(&worker.state()))
}

pub(crate) fn page(worker: &WorkerReport) -> Page {
    let mut page = Page::default();
    page.add("id", [&worker.target]);
    page.add_cell("verdict", Cell::new(worker.state(), style(worker)));
    if let Some(run) = &worker.run {
        page.add("status", &run.status);
        page.add("notification", &run.notes.notification);
        page.add("command", [quoted(&run.notes.command)]);
        if run.pid == 0 {
            page.add("asked for", [dated(run.started_at)]);
        } else {
            page.add("directory", [&run.notes.cwd]);
            page.add("pid", [format!("{} (keeper {})", run.pid, run.keeper_pid)]);
            page.add("started", [dated(run.started_at)]);
        }
        if let Verdict::Exited(receipt) = &worker.verdict {
            let name = if receipt.was_noticed() { "noticed" } else { "ended" };
            page.add(name, [dated(receipt.seen_at())]);
        }
        let used = |it: Usage| {
            format!("{:.3} s of CPU, {} at most", it.cpu_ms as f64 / 1e3, ByteSize(it.peak_memory))
        };
        page.add("used", run.notes.usage.map(used));
        page.add("cgroup", &run.notes.cgroup);
        page.add("label", run.notes.labels.iter().map(pair));
    }
    page.add("survivor", worker.survivors_in_words());
    page
}

pub(crate) fn listing(workers: &[WorkerReport]) -> String {
    let row = |worker: &WorkerReport| {
        let run = worker.run.as_ref();
        let state = match worker.verdict {
            Verdict::Unverifiable(_) => "unverifiable".to_owned(),
            _ => worker.state(),
        };
        [
            worker.target.to_string().into(),
            Cell::new(state, style(worker)),
            or_dash(run.map(|run| age(run.started_at))),
            match worker.cause() {
                Some(cause) => cause.to_owned().into(),
                None => or_dash(run.and_then(|run| Some(run.status.as_ref()?.to_string()))),
            },
            or_dash(run.map(|run| quoted(&run.notes.command))),
        ]
    };
    headed(&["ID", "VERDICT", "AGE", "STATUS", "COMMAND"], workers.iter().map(row))
}

fn style(worker: &WorkerReport) -> Style {
    let colour = match worker.exit() {
        None if worker.is_live() => AnsiColor::Cyan,
        Some(Exit::Code { code: 0 }) => AnsiColor::Green,
        Some(Exit::Code { .. } | Exit::Signal { .. }) => AnsiColor::Red,
        Some(Exit::StatusUnknown) | None => AnsiColor::Yellow,
    };
    colour.on_default()
}

pub(crate) fn pair((key, value): (&String, &String)) -> String {
    format!("{key}={value}")
}

pub(crate) fn or_dash(text: Option<String>) -> Cell {
    text.map_or("-".to_owned(), |text| brief(&text)).into()
}

pub(crate) fn brief(text: &str) -> String {
    let text = text.trim();
    text.char_indices().nth(BRIEF).map_or(text.to_owned(), |(cut, _)| format!("{}…", &text[..cut]))
}

pub(crate) fn dated(time: Timestamp) -> String {
    format!("{time} ({} ago)", age(time))
}

/// In the largest unit that fits.
pub(crate) fn age(since: Timestamp) -> String {
    let whole = Duration::from_secs(Timestamp::now().since(since).as_secs());
    humantime::format_duration(whole).to_string().split(' ').next().unwrap_or_default().to_owned()
}

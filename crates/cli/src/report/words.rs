//! A worker in plain words.

use anstyle::{AnsiColor, Style};
use exeunt_detached::escaped;
use exeunt_exit_evidence::{Ending, Timestamp, Verdict};
use exeunt_host::Run;
use exeunt_pty_supervisor::Signal;

use super::Report;
use super::table::{Cell, table};

/// The most characters of a command or a status in one row of a listing.
const BRIEF: usize = 60;

pub(crate) fn ending_in_words(ending: Ending) -> String {
    match ending {
        Ending::Code(code) => format!("exited with code {code}"),
        Ending::Signal(signal) => format!("killed by {}", Signal::name_of(signal.get().into())),
        Ending::StatusUnknown => "exited, status unknown".to_owned(),
    }
}

impl Report {
    /// The id and the verdict, with no colour.
    pub(crate) fn sentence(&self) -> String {
        format!("{}: {}", self.target, self.state(true))
    }

    pub(super) fn line(&self) -> String {
        let (state, style) = (self.state(true), self.style());
        format!("{}: {style}{}{style:#}", self.target, escaped(&state))
    }

    /// One fact a line.
    pub(crate) fn page(&self) -> String {
        let mut rows = vec![
            ("id", self.target.to_string().into()),
            ("verdict", Cell::new(self.state(true), self.style())),
        ];
        let mut add = |name, value: String| rows.push((name, value.into()));
        if let Some(run) = &self.run {
            run.status.iter().for_each(|status| add("status", status.to_string()));
            add("command", command(run));
            add("directory", run.notes.cwd.clone());
            add("pid", format!("{} (keeper {})", run.pid, run.keeper_pid));
            add("started", format!("{} ({} ago)", run.started_at, age(run.started_at)));
            if let Verdict::Exited(receipt) = &self.verdict {
                let what = if receipt.was_noticed() { "noticed" } else { "ended" };
                add(what, format!("{} ({} ago)", receipt.seen_at(), age(receipt.seen_at())));
            }
            run.notes.labels.iter().for_each(|(key, value)| add("label", format!("{key}={value}")));
        }
        self.survivors_in_words().for_each(|survivor| add("survivor", survivor));
        table(rows.into_iter().map(|(name, value)| vec![name.to_owned().into(), value]).collect())
    }

    pub(crate) fn survivors_in_words(&self) -> impl Iterator<Item = String> {
        let listed = self.survivors.iter().map(|left| match &left.error {
            Some(refusal) => format!("pid {}: {refusal}", left.process.pid),
            None => format!("pid {}", left.process.pid),
        });
        listed.chain(
            self.survivors_unlisted.then(|| "perhaps others, which could not be listed".to_owned()),
        )
    }

    pub(crate) fn listing(reports: &[Self]) -> String {
        let heading = ["ID", "VERDICT", "AGE", "STATUS", "COMMAND"];
        let heading = heading.map(|word| Cell::new(word.to_owned(), Style::new().bold()));
        let rows = reports.iter().map(|report| {
            let run = report.run.as_ref();
            let or_dash = |text: Option<String>| text.map_or("-".to_owned(), brief).into();
            vec![
                report.target.to_string().into(),
                Cell::new(report.state(false), report.style()),
                or_dash(run.map(|run| age(run.started_at))),
                or_dash(run.and_then(|run| Some(run.status.as_ref()?.to_string()))),
                or_dash(run.map(command)),
            ]
        });
        table([heading.into()].into_iter().chain(rows).collect())
    }

    fn state(&self, with_reason: bool) -> String {
        let verdict = match (&self.verdict, &self.cause) {
            (Verdict::Live { .. }, _) => "live".to_owned(),
            (Verdict::Exited(receipt), _) => ending_in_words(receipt.exit().ending()),
            (Verdict::Unverifiable(_), _) if !with_reason => "unverifiable".to_owned(),
            (Verdict::Unverifiable(_), Some(cause)) => format!("unverifiable: {}", cause.message),
            (Verdict::Unverifiable(reason), None) => format!("unverifiable: {reason}"),
        };
        let has = |fact: fn(&Run) -> bool| self.run.as_ref().is_some_and(fact);
        let left = format!("{} left running", self.survivors.len());
        let remarks = [
            (self.verdict == Verdict::Live { orphaned: true }, "orphaned"),
            (has(|run| run.notes.timed_out), "time was up"),
            (has(|run| run.stop_requested && !run.notes.timed_out), "stop requested"),
            (has(|run| run.notes.input_cut), "input cut"),
            (has(|run| run.notes.log_incomplete), "log incomplete"),
            (has(|run| run.notes.output_open), "output left open"),
            (!self.survivors.is_empty(), &left),
        ];
        let remarks: Vec<_> =
            remarks.iter().filter(|(holds, _)| *holds).map(|(_, remark)| *remark).collect();
        if remarks.is_empty() { verdict } else { format!("{verdict} ({})", remarks.join(", ")) }
    }

    fn style(&self) -> Style {
        match (&self.verdict, self.verdict.ending()) {
            (Verdict::Live { .. }, _) => AnsiColor::Cyan,
            (_, Some(Ending::Code(0))) => AnsiColor::Green,
            (_, Some(Ending::Code(_) | Ending::Signal(_))) => AnsiColor::Red,
            (_, Some(Ending::StatusUnknown) | None) => AnsiColor::Yellow,
        }
        .on_default()
    }
}

fn command(run: &Run) -> String {
    let words = run.notes.command.iter().map(String::as_str);
    shlex::try_join(words).unwrap_or_else(|_| run.notes.command.join(" "))
}

pub(crate) fn brief(text: String) -> String {
    match text.char_indices().nth(BRIEF) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}

/// In the largest unit that fits.
pub(crate) fn age(since: Timestamp) -> String {
    let whole = std::time::Duration::from_secs(Timestamp::now().since(since).as_secs());
    humantime::format_duration(whole).to_string().split(' ').next().unwrap_or_default().to_owned()
}

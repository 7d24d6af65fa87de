//! A queue's limit and needs, held against the steps that its tasks noted.

use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Books, Facts, gave_up};
use crate::chaos::arena::{Arena, Site};
use crate::chaos::job::id_in;
use crate::chaos::play::Heard;
use crate::chaos::queue::{Queue, Queued};

/// One run of a task. It lived at least from its first line in the queue's file to its last.
#[derive(Debug)]
struct Span {
    task: String,
    worker: String,
    first: usize,
    last: usize,
    reached_its_end: bool,
}

impl Books<'_> {
    pub(super) fn queue(&self, name: &str, queue: &Queue, heard: &Heard) -> Result<Facts> {
        let spans = spans(self.arena, name)?;
        let mut facts = vec!["queues"];
        facts.extend((check_limit(queue, &spans)? == queue.limit).then_some("queues that filled"));
        for task in &queue.tasks {
            let record = self.task_named(&task.name)?;
            let agrees = |it: &&Value| {
                id_in(it) == id_in(record)
                    && (it["finished_at"].is_null() || it["state"] == record["state"])
            };
            let mut reports = heard.reports.iter().filter(|it| it["name"] == record["name"]);
            if let Some(other) = reports.find(|it| !agrees(it)) {
                bail!("false outcome: {record}, but also {other}");
            }
            facts.extend(self.queued(task, record, &spans).context(task.name.clone())?);
            facts.extend((queue.site == Site::Far).then_some("queued tasks over ssh"));
        }
        Ok(facts)
    }

    fn queued(&self, task: &Queued, record: &Value, spans: &[Span]) -> Result<Facts> {
        let runs = Vec::from_iter(spans.iter().filter(|span| span.task == task.name));
        let mut unmet = Vec::new();
        for need in &task.needs {
            let its_record = self.task_named(need)?;
            if its_record["state"] != "succeeded" {
                unmet.push(id_in(its_record));
            } else if let Some(run) = runs.first() {
                let its_last = spans.iter().rfind(|span| span.task == *need);
                let is_in_order = its_last.is_some_and(|it| it.last < run.first);
                ensure!(is_in_order, "{run:?} began before its need had ended: {its_last:?}");
            }
        }
        if !unmet.is_empty() {
            ensure!(runs.is_empty(), "it ran although {unmet:?} failed: {runs:?}");
            let says_why = unmet.iter().any(|need| record["unmet_need"] == *need);
            ensure!(record["state"] == "failed" && says_why, "false outcome: {record}");
            return Ok(vec!["queued tasks that failed with their need"]);
        }

        let is_serial = runs.is_sorted_by(|earlier, later| earlier.last < later.first);
        ensure!(is_serial, "double start, at once: {runs:?}");
        // A run is repeated if its keeper and its holder were killed, or if it failed and has a retry left.
        let earlier = &runs[..runs.len().saturating_sub(1)];
        let lost = earlier.iter().filter(|run| self.damage.orphaned.contains(&run.worker)).count();
        let retried = record["retried"].as_u64().context("it does not count its retries")? as usize;
        ensure!(retried <= task.retries, "it has had too many retries: {record}");
        let allowed = if task.fails { retried } else { 0 };
        ensure!(earlier.len() - lost <= allowed, "double start: {runs:?} of {record}");
        if gave_up(record) {
            return Ok(vec!["queued tasks that gave up"]);
        }

        let is_true = match task.fails {
            true => record["state"] == "failed" && retried == task.retries,
            false => record["state"] == "succeeded",
        };
        let has_ended = runs.last().is_some_and(|run| run.reached_its_end);
        ensure!(is_true && has_ended, "false outcome: {record}, after {runs:?}");
        let mut facts = vec!["queued tasks that ran"];
        facts.extend((!task.needs.is_empty()).then_some("queued tasks that ran after a need"));
        facts.extend((retried > 0).then_some("queued tasks that were retried"));
        facts.extend((0..lost).map(|_| "turns run again, after a killed keeper"));
        Ok(facts)
    }

    fn task_named(&self, name: &str) -> Result<&Value> {
        match Vec::from_iter(self.tasks.iter().filter(|task| task["name"] == name))[..] {
            [task] => Ok(task),
            ref tasks => bail!("{name} is {} tasks", tasks.len()),
        }
    }
}

/// Gives the most of the group's tasks that ran at once.
fn check_limit(queue: &Queue, spans: &[Span]) -> Result<usize> {
    let is_in_group = |span: &&Span| {
        queue.tasks.iter().any(|task| task.name == span.task && task.priority.is_some())
    };
    let (members, mut most) = (spans.iter().filter(is_in_group), 0);
    for Span { first, .. } in members.clone() {
        let at_once = members.clone().filter(|it| (it.first..=it.last).contains(first));
        let at_once = Vec::from_iter(at_once);
        ensure!(at_once.len() <= queue.limit, "the limit was passed: {at_once:?}");
        most = most.max(at_once.len());
    }
    Ok(most)
}

/// In the order in which they began.
fn spans(arena: &Arena, queue: &str) -> Result<Vec<Span>> {
    let steps = match fs::read_to_string(arena.dir.join(format!("truth/{queue}.steps"))) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        steps => steps?,
    };
    let mut spans = Vec::<Span>::new();
    for (at, line) in steps.lines().enumerate() {
        let [task, worker, step] = Vec::from_iter(line.split(' '))[..] else {
            bail!("{line:?} is no step");
        };
        if step == "began" {
            let (task, worker) = (task.to_owned(), worker.to_owned());
            spans.push(Span { task, worker, first: at, last: at, reached_its_end: false });
        } else {
            let span = spans.iter_mut().rfind(|span| span.worker == worker);
            let span = span.with_context(|| format!("{worker} never began"))?;
            (span.last, span.reached_its_end) = (at, step == "ended");
        }
    }
    Ok(spans)
}

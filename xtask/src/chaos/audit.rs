//! Once the faults have stopped: everything must settle, and all that was said must have been true.

mod queue;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use serde_json::Value;

use super::arena::{Arena, Site, wait_for};
use super::havoc::{self, Damage};
use super::job::{self, Habit, Job, Kind, Start, Then, Worker, id_in};
use super::play::{Heard, side_by_side};

/// What a run has come to so far.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub counts: BTreeMap<String, usize>,
    /// How far each site's events have been audited.
    cursors: [Option<String>; 2],
}

/// What the hosts, the ledger and the tasks hold in the end.
struct Books<'a> {
    arena: &'a Arena,
    damage: &'a Damage,
    held: Vec<Value>,
    events: Vec<Value>,
    ledger: Vec<Value>,
    tasks: Vec<Value>,
}

/// What there is to count about one job.
type Facts = Vec<&'static str>;

/// Gives what is broken.
pub(super) fn round(
    arena: &Arena,
    jobs: &[Job],
    heard: &[Heard],
    damage: &Damage,
    tally: &mut Tally,
) -> Result<Vec<String>> {
    let jobs = Vec::from_iter(jobs.iter().zip(heard));
    if let Err(unsettled) = settle(arena, &jobs, damage) {
        return Ok(vec![format!("{unsettled:#}")]);
    }
    let books = Books::read(arena, damage, &mut tally.cursors)?;
    let mut broken = Vec::from_iter(books.are_closed().err().map(|error| error.to_string()));
    let audit = |&(job, heard): &(&Job, &Heard)| {
        let audited = match &job.kind {
            Kind::Worker(worker) => books.worker(&job.name, worker, heard),
            Kind::Tree { .. } => books.tree(job, heard),
            Kind::Queue(queue) => books.queue(&job.name, queue, heard),
        };
        Ok(audited.map_err(|error| format!("{error:#}\n    in {job:?}")))
    };
    let mut count = |what: &str, more| *tally.counts.entry(what.to_owned()).or_default() += more;
    for audited in side_by_side(&jobs, audit)? {
        match audited {
            Ok(facts) => facts.into_iter().for_each(|fact| count(fact, 1)),
            Err(rule) => broken.push(rule),
        }
    }
    damage.blows.iter().for_each(|(blow, &more)| count(&format!("fault, {blow}"), more));
    if broken.is_empty() {
        for task in &books.tasks {
            arena.ask(Site::Near, &["task", "rm", task["id"].as_str().context("no id")?])?;
        }
        for (job, _) in jobs {
            if let Kind::Queue(queue) = &job.kind {
                arena.ask(Site::Near, &["group", "rm", queue.site.flag(), &job.name])?;
            }
        }
    }
    Ok(broken)
}

/// Does only what any user would: waits for the tasks, resumes the queued ones that are lost, lets the
/// workers end, stops the daemons that they left, and sweeps once.
fn settle(arena: &Arena, jobs: &[(&Job, &Heard)], damage: &Damage) -> Result<()> {
    for (_, heard) in jobs.iter().filter(|(job, _)| matches!(job.kind, Kind::Tree { .. })) {
        let root = heard.reports.first().context("a tree has no root")?;
        arena.attempt(Site::Near, &["task", "wait", "--quiet", id_in(root)])?;
    }
    for (job, _) in jobs {
        if let Kind::Queue(queue) = &job.kind {
            queue.settle(arena, &job.name)?;
        }
        if let Kind::Worker(worker @ Worker { habit: Habit::Daemonizes, .. }) = &job.kind {
            stop_daemon(arena, &job.name, worker, damage)?;
        }
    }
    let quiet = || {
        let is_quiet = wait_for(|| Ok(havoc::others()?.is_empty().then_some(())))?.is_some();
        ensure!(is_quiet, "leaked processes: {:?}", havoc::others()?);
        Ok(())
    };
    quiet()?;
    arena.ask(Site::Near, &["recover"]).context("a sweep leaves something unsettled")?;
    quiet()
}

/// A stop must find the daemon, however long ago its worker ended, unless both its subreapers were killed. Even
/// then it must not say that all is gone while the daemon runs.
fn stop_daemon(arena: &Arena, name: &str, worker: &Worker, damage: &Damage) -> Result<()> {
    // A start whose client was killed may be on its way yet.
    let is_starting = |it: &havoc::Process| {
        let is_its_own = |word: &String| word.starts_with(&format!("{name}@"));
        it.arguments.iter().any(is_its_own) && job::runs(arena, name).is_empty()
    };
    wait_for(|| Ok((!havoc::others()?.iter().any(is_starting)).then_some(())))?;
    for run in job::runs(arena, name) {
        arena.attempt(worker.site, &["wait", &run.id])?;
        let stopped = arena.attempt(worker.site, &["stop", "--grace", "0s", &run.id])?;
        let mut left = havoc::others()?;
        left.retain(|process| run.owns(process.pid));
        let is_excused = stopped.code != Some(0) && damage.orphaned.contains(&run.id);
        ensure!(
            left.is_empty() || is_excused,
            "{left:?} outlived the stop of {run:?}: {stopped:?}"
        );
        left.iter().try_for_each(|daemon| havoc::signal(daemon.pid, Signal::KILL))?;
    }
    Ok(())
}

impl<'a> Books<'a> {
    fn read(
        arena: &'a Arena,
        damage: &'a Damage,
        cursors: &mut [Option<String>; 2],
    ) -> Result<Self> {
        let (mut held, mut events) = (Vec::new(), Vec::new());
        for (site, cursor) in [Site::Near, Site::Far].into_iter().zip(cursors) {
            held.extend(arena.ask(site, &["ls"])?);
            let after = cursor.iter().flat_map(|cursor| ["--after", cursor]);
            let news = arena.ask(site, &Vec::from_iter(["events"].into_iter().chain(after)))?;
            if let Some(last) = news.last() {
                *cursor = last["cursor"].as_str().map(str::to_owned);
            }
            events.extend(news);
        }
        let ledger = arena.ask(Site::Near, &["ledger", "ls"])?;
        let tasks = arena.ask(Site::Near, &["task", "ls", "--all-hosts"])?;
        Ok(Self { arena, damage, held, events, ledger, tasks })
    }

    fn are_closed(&self) -> Result<()> {
        let open = ["queued", "starting", "running", "stopping", "resumable"];
        let is_open =
            |it: &&Value| it["pinned"] == true || open.iter().any(|open| it["state"] == *open);
        let live = self.held.iter().filter(|it| it["verdict"] != "exited");
        let all = self.held.iter().chain(&self.ledger).chain(&self.tasks);
        if let Some(unsettled) = all.filter(is_open).chain(live).next() {
            bail!("never settled: {unsettled}");
        }
        ensure!(self.events.iter().all(|event| event["type"] != "gap"), "events were damaged");
        let diagnostics = fs::read_to_string(self.arena.dir.join("diagnostics"));
        ensure!(!diagnostics.unwrap_or_default().contains("panic"), "the diagnostics have a panic");
        Ok(())
    }

    fn worker(&self, name: &str, worker: &Worker, heard: &Heard) -> Result<Facts> {
        let runs = job::runs(self.arena, name);
        ensure!(runs.len() <= 1, "double start: {runs:?}");
        ensure!(runs.is_empty() || !heard.refused, "it was said not to have started, and ran");
        let told = runs.iter().map(|run| &*run.id).chain(heard.reports.iter().map(id_in));
        let mut ids = Vec::from_iter(told);
        ids.dedup();
        let id = match ids[..] {
            [] => return Ok(vec!["starts that were refused or cut short"]),
            [id] => id,
            _ => bail!("double start: {ids:?}"),
        };
        let about = |line: &&Value| id_in(line) == id && !line["exit"].is_null();
        let book = if worker.start == Start::Dispatch { &self.ledger } else { &self.held };
        let exit =
            &book.iter().find(about).with_context(|| format!("lost receipt of {id}"))?["exit"];
        if let Some(other) =
            heard.reports.iter().chain(&self.events).filter(about).find(|it| it["exit"] != *exit)
        {
            bail!("false verdict: {exit}, but also {other}");
        }

        let is_own = *exit == worker.exit() && job::reached_its_end(self.arena, name);
        let is_lost = exit["kind"] == "status_unknown" && self.damage.orphaned.contains(id);
        let is_stopped = worker.then == Then::Stop && exit["kind"] == "signal";
        let is_hung_up = worker.pty && self.damage.hung_up.contains(id);
        ensure!(
            is_own || is_lost || is_stopped || is_hung_up && exit["name"] == "SIGHUP",
            "false verdict on {id}: {exit}"
        );
        let mut facts = vec![match (is_own, is_lost) {
            (true, _) => "exits with the worker's own status",
            (_, true) => "exits with the status unknown, after two kills",
            _ if is_stopped => "exits by a stop",
            _ => "exits by a hang-up, after a killed holder",
        }];
        facts.extend((worker.start == Start::Dispatch).then_some("dispatches"));
        facts.extend((worker.site == Site::Far).then_some("workers over ssh"));
        if runs.is_empty() {
            return Ok(facts);
        }

        let named = self.arena.attempt(worker.site, &["status", name])?;
        ensure!(named.lines.first().map(id_in) == Some(id), "{name} means another run: {named:?}");
        facts.extend(worker.reuses_name.then_some("workers under a reused name"));
        facts.extend(match worker.habit {
            Habit::Plain => None,
            Habit::WritesThroughChild => Some("workers that wrote through a child"),
            Habit::Daemonizes => Some("workers that left a daemon"),
        });

        // On a full disk, a receipt is consumed even though its event cannot be written.
        let least = usize::from(worker.start != Start::Dispatch);
        let events = self.events.iter().filter(about).count();
        ensure!((least..=1).contains(&events), "{events} events for the exit of {id}");

        let (output, log) = (worker.output(), self.arena.attempt(worker.site, &["logs", id])?);
        // A settled dispatch whose log has been dropped has nothing left on its host. A killed keeper
        // may have dropped it without its own event.
        let is_over_budget = self.events.iter().any(|event| event["type"] == "log_dropped");
        let is_unknown = log.lines.iter().any(|line| line["error"]["reason"] == "no_record");
        if worker.start == Start::Dispatch && is_over_budget && is_unknown && log.code == Some(3) {
            facts.push("logs that the budget dropped");
            return Ok(facts);
        }
        // A stop may end the shell's children first, and the shell then has its say.
        // So may a hang-up.
        if worker.then != Then::Stop && !is_hung_up {
            output.account_for(&heard.followed).context("while it was followed")?;
            let end = output.account_for(&log.lines)?;
            // A child that is slow to write is not waited for, and then the record says so.
            let is_open =
                named.lines.iter().chain(&heard.reports).any(|it| it["output_open"] == true);
            let is_whole = end == output.len() || is_open;
            ensure!(!is_own || is_whole, "unannounced gap: the log ends at {end}");
        }
        let has_gap = log.lines.iter().any(|line| line["gap"].is_object());
        ensure!(log.code == Some(if has_gap { 3 } else { 0 }), "unannounced gap: {log:?}");
        facts.extend(has_gap.then_some("logs with an announced gap"));
        Ok(facts)
    }

    fn tree(&self, job: &Job, heard: &Heard) -> Result<Facts> {
        let (mut facts, names) = (vec!["task trees"], job.names());
        let named = |name: &str| {
            let prompt = format!("{name} ");
            let is_it =
                |task: &&Value| task["prompt"].as_str().is_some_and(|it| it.starts_with(&prompt));
            Vec::from_iter(self.tasks.iter().filter(is_it))
        };
        if names.iter().flat_map(|name| named(name)).any(gave_up) {
            return Ok(vec!["task trees that gave up"]);
        }
        for name in &names {
            let [task] = named(name)[..] else { bail!("{name} is {} tasks", named(name).len()) };
            let (result, truth) =
                (task["result"].as_str().unwrap_or("none"), format!("result of {name}"));
            let is_true = result == truth || task["truncated"] == true && truth.starts_with(result);
            ensure!(task["state"] == "succeeded" && is_true, "false outcome: {task}");
            if *name == job.name {
                let agrees = |it: &Value| {
                    it["id"] == task["id"]
                        && (it["result"].is_null() || it["result"] == task["result"])
                };
                ensure!(heard.reports.iter().all(agrees), "{task}, but also {:?}", heard.reports);
            } else {
                let parent = named(&name[..name.len() - 1])[0];
                let is_in_order = task["finished_at"].as_str() <= parent["finished_at"].as_str();
                ensure!(task["parent"] == parent["id"] && is_in_order, "{task} outlived {parent}");
            }
            let runs = job::runs(self.arena, name);
            let (_, earlier) = runs.split_last().with_context(|| format!("{name} never ran"))?;
            let were_lost = earlier.iter().all(|run| self.damage.orphaned.contains(&run.id));
            ensure!(were_lost, "double start: {runs:?}");
            facts.push("tasks");
            facts.extend(earlier.iter().map(|_| "turns run again, after two kills"));
        }
        Ok(facts)
    }
}

/// A turn fails its task if its keeper and its holder are killed five times running, or a full disk loses its result.
fn gave_up(task: &Value) -> bool {
    let is_excuse = |error: &str| error.contains("as did all") || error.contains("was lost");
    task["error"].as_str().is_some_and(is_excuse)
}

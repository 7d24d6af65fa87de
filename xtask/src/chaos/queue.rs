//! Queues: a group with a limit, and named tasks that need each other, on either host.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use super::arena::{Arena, Site, wait_for};
use super::play::{Heard, insist};

/// Takes its queue's name, its own, how many steps to take, and its status. It notes each step in the
/// queue's one file, so that file shows which runs overlapped, even if one is killed.
pub(super) const QUEUED: &str = r#"
note() { echo "$name $EXEUNT_WORKER_ID $1" >> "truth/$queue.steps"; }
queue=$1 name=$2
note began
for _ in $(seq $3); do sleep 0.04; note step; done
note ended
exit $4
"#;

/// How often a queue's owner looks at it while the faults last, and the pause before each look.
const LOOKS: usize = 12;
const LOOK_AFTER: Duration = Duration::from_millis(200);

/// Its group and its tasks' label have its job's name.
#[derive(Debug)]
pub(super) struct Queue {
    pub site: Site,
    pub limit: usize,
    pub tasks: Vec<Queued>,
}

#[derive(Debug)]
pub(super) struct Queued {
    pub name: String,
    /// Its priority in the group. Without one it is outside the group, and waits only for its needs.
    pub priority: Option<i32>,
    /// The names of earlier tasks.
    pub needs: Vec<String>,
    pub steps: u32,
    pub fails: bool,
    pub retries: usize,
}

impl Queue {
    pub(super) fn draw(name: &str, rng: &mut Rng) -> Self {
        let mut tasks = Vec::<Queued>::new();
        for number in 0..rng.usize(5..=10) {
            let earlier = tasks.iter().map(|task| task.name.clone());
            let count = [0, 0, 0, 1, 1, 2][rng.usize(..6)];
            let needs = rng.choose_multiple(earlier, count);
            tasks.push(Queued {
                name: format!("{name}q{number}"),
                priority: Some(rng.i32(0..3)).filter(|_| needs.is_empty() || rng.u32(..3) > 0),
                needs,
                steps: rng.u32(2..20),
                fails: rng.u32(..6) == 0,
                retries: usize::from(rng.u32(..3) == 0),
            });
        }
        let site = if rng.u32(..3) == 0 { Site::Far } else { Site::Near };
        Self { site, limit: rng.usize(1..=3), tasks }
    }

    /// Spawns the tasks from the near site, and for a while resumes those that are lost.
    pub(super) fn play(&self, arena: &Arena, name: &str) -> Result<Heard> {
        let (on, limit) = (self.site.flag(), format!("--parallel={}", self.limit));
        let set = ["group", "set", on, name, &limit];
        wait_for(|| Ok((arena.attempt(Site::Near, &set)?.code == Some(0)).then_some(())))?
            .context("its group can never be made")?;
        let mut heard = Heard::default();
        for task in &self.tasks {
            let spawn = task.arguments(name, on, &arena.dir.to_string_lossy());
            let spawn = Vec::from_iter(spawn.iter().map(String::as_str));
            insist(arena, &task.name, &spawn, &mut heard)?;
        }
        for _ in 0..LOOKS {
            thread::sleep(LOOK_AFTER);
            let said = arena.attempt(Site::Near, &["task", "ls", on, &label(name)])?;
            if said.lines.iter().any(|task| task["lost"] == true) {
                arena.attempt(Site::Near, &["resume", on])?;
            }
            let is_over = said.code == Some(0) && said.lines.iter().all(is_finished);
            heard.reports.extend(said.lines.into_iter().filter(is_finished));
            if is_over {
                break;
            }
        }
        Ok(heard)
    }

    /// Waits for every task, and resumes only those that say that they are lost. It does not use
    /// `task wait`, which would look after the queue, and so hide a wakeup that never came.
    pub(super) fn settle(&self, arena: &Arena, name: &str) -> Result<()> {
        let (on, mut unfinished) = (self.site.flag(), Vec::new());
        let is_over = wait_for(|| {
            unfinished =
                arena.ask(Site::Near, &["task", "ls", "--unfinished", on, &label(name)])?;
            for lost in unfinished.iter().filter(|task| task["lost"] == true) {
                let id = lost["id"].as_str().context("a task has no id")?;
                arena.ask(Site::Near, &["task", "resume", id])?;
            }
            Ok(unfinished.is_empty().then_some(()))
        })?;
        ensure!(is_over.is_some(), "the queue {name} is stuck: {}", Value::from(unfinished));
        Ok(())
    }
}

impl Queued {
    fn arguments(&self, queue: &str, on: &str, dir: &str) -> Vec<String> {
        let Self { name, steps, retries, .. } = self;
        let group = match self.priority {
            Some(priority) => format!("--group {queue} --priority {priority}"),
            None => String::new(),
        };
        let needs = String::from_iter(self.needs.iter().map(|need| format!(" --needs {need}")));
        let (label, status) = (label(queue), if self.fails { 3 } else { 0 });
        let words = format!(
            "task spawn {on} --key {name} --name {name} {label} --cwd={dir} {group} {needs} \
             --retry {retries} -- sh queued.sh {queue} {name} {steps} {status}"
        );
        words.split_whitespace().map(str::to_owned).collect()
    }
}

fn label(queue: &str) -> String {
    format!("--label=queue={queue}")
}

fn is_finished(task: &Value) -> bool {
    task["finished_at"].is_string()
}

//! Tasks: the verbs, and turns run by a command or by an agent.

mod agents;
mod approvals;
pub(crate) mod attention;
mod bad_input;
mod branches;
mod broken_agents;
mod commands;
mod crashes;
mod daemons;
mod evidence;
pub(crate) mod known_agents;
pub(crate) mod manual;
mod messages;
mod names;
mod queue;
mod running;
mod trees;
mod waiters;
pub(crate) mod worktrees;

use std::fs;

use serde_json::Value;

use crate::support::*;

/// A turn that notes its message in `runs`, waits for the gate of that name, and answers in capitals.
const GATED: &str = r#"m=$(cat); echo "$m" >> runs; printf '%s ' begun
    until [ -e "$m" ]; do sleep 0.02; done; echo "$m" | tr a-z A-Z"#;

impl Home {
    #[track_caller]
    fn task(&self, args: &[&str]) -> Ran {
        self.run(&[&["task"], args].concat())
    }

    fn begin_task(&self, args: &[&str]) -> Running {
        self.command(&[&["task"], args].concat()).begin()
    }

    /// Spawns a task whose turns are `sh -c SCRIPT`. The last of `args` is its prompt.
    #[track_caller]
    fn spawn(&self, args: &[&str], script: &str) -> String {
        self.task(&[&["spawn"], args, &["--", "sh", "-c", script]].concat()).passes().line()
    }

    /// Spawns a task for `agent.py` with those traits.
    #[track_caller]
    fn spawn_agent(&self, args: &[&str], traits: &[&str]) -> String {
        let agent = ["--", "python-acp", "agent.py"];
        self.task(&[&["spawn", "--acp"], args, &agent, traits].concat()).passes().line()
    }

    fn with_agent() -> Option<Self> {
        Self::new().and_agent()
    }

    fn and_agent(self) -> Option<Self> {
        program("python-acp")?;
        fs::write(self.dir().join("agent.py"), include_str!("agent.py")).unwrap();
        Some(self)
    }

    #[track_caller]
    fn show(&self, task: &str) -> Value {
        self.task(&["show", "--json", task]).passes().json()
    }

    /// Waits for the task, and requires that exit code.
    #[track_caller]
    fn outcome(&self, task: &str, code: i32) -> Value {
        self.task(&["wait", "--json", task]).code(code).json()
    }

    /// That field of each event of that type.
    #[track_caller]
    fn journalled(&self, task: &str, kind: &str, field: &str) -> Vec<Value> {
        let events = self.task(&["watch", "--json", "--no-follow", task]).passes().json_lines();
        events.iter().filter(|event| event["type"] == kind).map(|it| it[field].clone()).collect()
    }

    #[track_caller]
    fn assert_noted(&self, task: &str, part: &str) {
        let notices = self.journalled(task, "notice", "text");
        assert!(notices.iter().any(|it| it.as_str().unwrap().contains(part)), "{notices:?}");
    }

    fn lines(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.dir().join(file)).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    /// What the agents were asked, without their pids.
    fn calls(&self) -> Vec<String> {
        self.lines("calls").iter().flat_map(|line| Some(line.split_once(' ')?.1.into())).collect()
    }

    /// Starts a `task wait`, and returns once it has shown that text.
    #[track_caller]
    fn executing(&self, task: &str, shown: &str) -> Running {
        let executor = self.begin_task(&["wait", task]);
        wait_until(&format!("{shown:?} to be shown"), || executor.stderr().contains(shown));
        executor
    }

    /// The process that executes the task, which for an agent is not its waiter.
    #[track_caller]
    fn executor(&self, task: &str) -> Process {
        Process::named(&self.show(task)["holder"]["pid"])
    }

    /// Kills a waiter, and then the executor that it would have replaced.
    #[track_caller]
    fn crash(&self, task: &str, waiter: Running) {
        waiter.process().kill();
        if let Some(pid) = self.show(task)["holder"]["pid"].as_u64() {
            Process::of(pid as u32).kill();
        }
    }

    /// Every worker of that task is gone, with its receipt.
    #[track_caller]
    fn assert_tidy(&self) {
        self.wait_until_nothing_runs();
        assert_eq!(self.run(&["ls", "--json"]).passes().text(), "");
    }
}

#[track_caller]
fn assert_has(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "{part:?} is not in {text}");
}

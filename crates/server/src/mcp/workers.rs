//! The tools for workers, and those for workers and tasks alike.

use std::path::PathBuf;

use exeunt_client::host::evidence::Name;
use exeunt_client::host::{DEFAULT_GRACE, Input};
use exeunt_client::{
    Client, Error, Io, Launch, Result, Scope, Target, TaskTarget, TaskWait, Until, WaitOptions,
    WaitOutcome, WorkFilter, WorkerReport,
};
use exeunt_screen::{Key, Size, State};
use futures_util::future::{select_all, try_join_all};
use futures_util::{FutureExt, TryFutureExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::output::{MaxBytes, Output};
use super::tool::{Answer, WaitSeconds, tools};
use super::{Server, tasks};
use crate::values::Text;

/// The most rows of a `list`.
const MAX_ROWS: usize = 50;

tools! {
    "run" Destructive Run,
    "read" None Read,
    "send" Destructive SendInput,
    "wait" None Wait,
    "stop" Destructive Stop,
    "list" None List,
}

/// Starts a command that outlives this call, and waits a while for its exit. Gives its verdict and the end of its output.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Run {
    /// The program and its arguments. No shell is involved: for one, give ["sh", "-c", SCRIPT].
    command: Vec<String>,
    /// A name to find it by.
    name: Option<Text<Name>>,
    /// Any unique text. A repeat of this call with the same key starts nothing, and gives the first one's worker.
    key: Option<String>,
    /// Another machine to run it on.
    host: Option<Text<Name>>,
    /// Its directory.
    cwd: Option<PathBuf>,
    /// Gives it a terminal, which `send` and `screen` need. Otherwise its input is empty.
    #[serde(default)]
    pty: bool,
    #[serde(default)]
    wait_seconds: WaitSeconds,
    #[serde(default)]
    max_bytes: MaxBytes,
}

impl Run {
    async fn run(self, Server { client, delegate }: &Server) -> Result<Answer> {
        let launch = Launch {
            name: Text::of(self.name),
            key: self.key.map(Into::into),
            on: Text::of(self.host),
            cwd: self.cwd,
            labels: vec![delegate.label()],
            io: if self.pty { Io::Pty(Size::default()) } else { Io::Pipes },
            ..Launch::new(self.command)
        };
        let id = client.start(&launch, None).await?.worker.target;
        let options =
            WaitOptions { timeout: Some(self.wait_seconds.duration()), ..WaitOptions::default() };
        let answer = async {
            with_output(client, client.wait(&id, &options).await?.worker, 0, self.max_bytes).await
        };
        answer.await.map_err(|error| error.and(format_args!("{id} was started")).about(&id))
    }
}

/// Gives more of a worker's output, as plain text, or what its terminal shows.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// Its name or id.
    worker: Text<Target>,
    /// The byte to begin at, as an earlier call gave it. Without one, the end is given.
    offset: Option<u64>,
    /// Gives the screen instead, which suits a program that draws on it.
    #[serde(default)]
    screen: bool,
    #[serde(default)]
    max_bytes: MaxBytes,
}

impl Read {
    async fn run(self, Server { client, .. }: &Server) -> Result<Answer> {
        let worker = client.status(&self.worker).await?;
        if self.screen {
            let screen = client.screen(&worker.target, false).await?.text;
            let (shown, note) = tasks::bounded(&screen, self.max_bytes, "a larger max_bytes");
            return Ok(Answer {
                text: format!("{worker}\n{shown}{note}"),
                facts: facts(&worker, json!({"screen": shown})),
            });
        }
        let Some(offset) = self.offset else {
            return with_output(client, worker, 0, self.max_bytes).await;
        };
        Ok(answer(&worker, &Output::first(client, &worker.target, offset, self.max_bytes).await?))
    }
}

/// Types into a worker's terminal. It then waits for `until` or `status`, or else for a moment of quiet, and gives the output that followed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendInput {
    /// Its name or id.
    worker: Text<Target>,
    /// The text to type. Enter follows it, unless there are `keys` or `submit` is false.
    text: Option<String>,
    /// The keys to press after any text, such as "Enter", "Escape", "Down" and "C-c".
    #[serde(default)]
    keys: Vec<Text<Key>>,
    /// Whether Enter follows the text.
    submit: Option<bool>,
    /// A regular expression to wait for in the output that follows.
    until: Option<String>,
    /// Or else the states of which an agent's UI is to report one, such as "done" and "blocked".
    #[serde(default)]
    status: Vec<Text<State>>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
    #[serde(default)]
    max_bytes: MaxBytes,
}

impl SendInput {
    async fn run(self, Server { client, delegate }: &Server) -> Result<Answer> {
        let until = match (self.until, self.status.is_empty()) {
            (Some(pattern), true) => Until::Text(pattern),
            (None, false) => Until::Status(Text::all(self.status)),
            (None, true) => Until::Idle(std::time::Duration::from_millis(500)),
            (Some(_), false) => return Err(Error::usage("give `until` or `status`, not both")),
        };
        let mut options =
            WaitOptions { until, after: None, timeout: Some(self.wait_seconds.duration()) };
        options.check()?;
        let id = delegate.own_worker(client, &self.worker).await?;
        let submit = self.submit.unwrap_or(self.text.is_some() && self.keys.is_empty());
        let mut input = Input::text(self.text.unwrap_or_default()).submit(submit);
        input.keys = Text::all(self.keys);
        let after = client.send(&id, input).await?.offset;
        options.after = Some(after);
        let waited =
            client.wait(&id, &options).await.map_err(|error| error.and("the input was sent"))?;
        let outcome = match waited.outcome {
            WaitOutcome::Matched(_) => "matched",
            WaitOutcome::TimedOut => "timed_out",
            WaitOutcome::Ended => "ended",
            WaitOutcome::Unverifiable | WaitOutcome::Gap(_) => "unverifiable",
        };
        let mut answer = with_output(client, waited.worker, after, self.max_bytes).await?;
        answer.facts["outcome"] = outcome.into();
        Ok(Answer { text: format!("sent; the wait: {outcome}\n{}", answer.text), ..answer })
    }
}

/// Waits until any of these workers and tasks has ended or needs an answer. Gives the state of each.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// Their names or ids.
    #[serde(default)]
    workers: Vec<Text<Target>>,
    /// Their names or ids.
    #[serde(default)]
    tasks: Vec<Text<TaskTarget>>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
}

impl Wait {
    async fn run(self, Server { client, delegate }: &Server) -> Result<Answer> {
        if self.workers.is_empty() && self.tasks.is_empty() {
            return Err(Error::usage("give some `workers` or `tasks`"));
        }
        let workers =
            try_join_all(self.workers.iter().map(|it| client.status(it).map_ok(|it| it.target)))
                .await?;
        let tasks = try_join_all(self.tasks.iter().map(|task| client.resolve_task(task))).await?;
        let waits = workers.iter().map(|worker| client.until_ended_or_blocked(worker).boxed());
        let waits = waits.chain(
            tasks.iter().map(|task| client.until_finished_or_asking(task, delegate).boxed()),
        );
        let timed_out = match timeout(self.wait_seconds.duration(), select_all(waits)).await {
            Ok((waited, ..)) => waited.map(|()| false)?,
            Err(_elapsed) => true,
        };
        let workers = try_join_all(workers.iter().map(|worker| client.status(worker))).await?;
        let tasks = try_join_all(tasks.iter().map(|task| client.task(task))).await?;
        let lines = workers.iter().map(in_words).chain(tasks.iter().map(tasks::in_words));
        let text = Vec::from_iter(
            lines.chain(timed_out.then(|| "[none has ended or needs an answer yet]".to_owned())),
        );
        let tasks = Vec::from_iter(tasks.iter().map(tasks::summary));
        Ok(Answer {
            text: text.join("\n"),
            facts: json!({"timed_out": timed_out, "workers": workers, "tasks": tasks}),
        })
    }
}

/// Ends a worker or a task, with all that it started.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// Its name or id.
    worker: Option<Text<Target>>,
    /// Or else a task's.
    task: Option<Text<TaskTarget>>,
}

impl Stop {
    async fn run(self, Server { client, delegate }: &Server) -> Result<Answer> {
        match (self.worker, self.task) {
            (Some(worker), None) => {
                let worker = client
                    .stop(&delegate.own_worker(client, &worker).await?, DEFAULT_GRACE)
                    .await?
                    .worker;
                let left =
                    worker.survivors_in_words().map(|left| format!("\nstill running: {left}"));
                Ok(Answer {
                    text: format!("{worker}{}", String::from_iter(left)),
                    facts: json!(worker),
                })
            }
            (None, Some(task)) => {
                let id = client.cancel_task(&delegate.own_task(client, &task).await?).await?.id;
                let wait = TaskWait {
                    timeout: Some(WaitSeconds::default().duration()),
                    passive: true,
                    ..TaskWait::default()
                };
                let task = client.wait_for_task(&id, wait).await?;
                Ok(Answer { text: tasks::in_words(&task), facts: tasks::summary(&task) })
            }
            _ => Err(Error::usage("give either `worker` or `task`")),
        }
    }
}

/// Lists the workers and tasks that were started through this server from this directory. Those that need an answer come first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// Another machine to list.
    host: Option<Text<Name>>,
    /// Also lists those that others have started.
    #[serde(default)]
    others: bool,
}

impl List {
    async fn run(self, Server { client, delegate }: &Server) -> Result<Answer> {
        let labels = Vec::from_iter((!self.others).then(|| delegate.label()));
        let mut all = client
            .list_work(
                &Scope::On(Text::of(self.host)),
                &WorkFilter { labels, ..WorkFilter::default() },
            )
            .await?;
        let omitted = all.rows.drain(MAX_ROWS.min(all.rows.len())..).len();
        for row in &mut all.rows {
            row.summary.truncate(row.summary.floor_char_boundary(120));
        }
        let rows = all
            .rows
            .iter()
            .map(|it| format!("{} {}: {}: {}", it.kind, it.id, it.state, it.summary));
        let notes = all.errors.iter().map(|error| format!("[{error}]"));
        let notes = notes.chain(
            (omitted > 0).then(|| format!("[{omitted} more are left out; `exeunt ps` lists all]")),
        );
        let text = Vec::from_iter(rows.chain(notes)).join("\n");
        let text = if text.is_empty() { "nothing".to_owned() } else { text };
        Ok(Answer {
            text,
            facts: json!({"rows": all.rows, "omitted": omitted, "errors": all.errors}),
        })
    }
}

async fn with_output(
    client: &Client,
    worker: WorkerReport,
    from: u64,
    most: MaxBytes,
) -> Result<Answer> {
    Ok(answer(&worker, &Output::last(client, &worker.target, from, most).await?))
}

fn answer(worker: &WorkerReport, output: &Output) -> Answer {
    Answer {
        text: format!("{}\n{}", in_words(worker), output.in_words()),
        facts: facts(worker, output),
    }
}

fn in_words(worker: &WorkerReport) -> String {
    let status = worker.run.as_ref().and_then(|run| run.status.as_ref());
    format!(
        "{worker}{}",
        status.map(|status| format!("; it says that it is {status}")).unwrap_or_default()
    )
}

/// The worker's JSON, with more fields.
fn facts(worker: &WorkerReport, more: impl Serialize) -> serde_json::Value {
    #[derive(Serialize)]
    struct Both<A, B> {
        #[serde(flatten)]
        worker: A,
        #[serde(flatten)]
        more: B,
    }
    json!(Both { worker, more })
}

//! The methods for workers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use exeunt_client::host::evidence::Name;
use exeunt_client::host::{DEFAULT_GRACE, Input, LogQuery, Stream};
use exeunt_client::{
    Delivered, Dispatched, Error, Io, Launch, LogPiece, Prompted, Removed, Resized, Result, Screen,
    Signalled, Target, Until, WaitOptions, Waited, WorkerFilter, WorkerReport, WorktreeRequest,
    attach,
};
use exeunt_pty_supervisor::Signal;
use exeunt_screen::{Key, Size, State};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::api::call::{Call, Listing, methods};
use crate::values::{Labels, Seconds, Text};

/// What `run` and `dispatch` are given.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// The program and its arguments. No shell is involved. With `agent`, more arguments for that.
    command: Vec<String>,
    /// An agent whose own terminal UI is run.
    agent: Option<String>,
    /// Its name. By default one is made from the program's.
    name: Option<Text<Name>>,
    /// A repeat of the start with this key starts nothing, and gives the first one's worker.
    key: Option<String>,
    /// The host. By default it is this one.
    on: Option<Text<Name>>,
    /// Its directory. By default it is the server's.
    cwd: Option<PathBuf>,
    /// The name of a git worktree to make for it.
    worktree: Option<Text<attach::Name>>,
    /// The revision that the worktree begins at.
    base: Option<String>,
    /// Variables to add to the server's.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Keys and values to find it by.
    #[serde(default)]
    labels: Labels,
    /// Gives it a login shell's variables.
    #[serde(default)]
    login: bool,
    /// Gives it pipes, and no terminal.
    #[serde(default)]
    pipe: bool,
    /// Gives it pipes, and keeps its input open for `send`.
    #[serde(default)]
    stdin: bool,
    /// Gives it pipes, with that file as its input.
    stdin_file: Option<PathBuf>,
    /// Its terminal's size, such as `80x24`.
    size: Option<Text<Size>>,
    /// How many bytes of its newest output are kept.
    log_limit: Option<u64>,
    /// Stops it after so many seconds.
    max_time: Option<Seconds>,
    /// The seconds between asking and killing at that stop.
    grace: Option<Seconds>,
    /// How many bytes of memory it may use.
    memory: Option<u64>,
    /// Kills whatever it leaves running at its exit.
    #[serde(default)]
    kill_rest: bool,
    /// Its status is `blocked` while its title or its screen matches one of these patterns.
    #[serde(default)]
    blocked_when: Vec<String>,
    /// Removes its receipt and its log at its exit.
    #[serde(default)]
    rm: bool,
}

impl Start {
    fn into_launch(self) -> Result<Launch> {
        let io = match (Text::of(self.size), self.pipe, self.stdin, self.stdin_file) {
            (size, false, false, None) => Io::Pty(size.unwrap_or_default()),
            (None, true, false, None) => Io::Pipes,
            (None, _, true, None) => Io::OpenPipes,
            (None, _, false, Some(file)) => Io::PipesFrom(file),
            _ => {
                return Err(Error::usage(
                    "`size`, `stdin` and `stdin_file` exclude each other, and `pipe` excludes `size`",
                ));
            }
        };
        Ok(Launch {
            command: self.command.into_iter().map(Into::into).collect(),
            agent: self.agent,
            name: Text::of(self.name),
            key: self.key.map(Into::into),
            on: Text::of(self.on),
            login: self.login,
            cwd: self.cwd,
            worktree: worktree(self.worktree, self.base)?,
            env: self.env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            labels: self.labels.into_iter().collect(),
            io,
            log_limit: self.log_limit,
            max_time: Seconds::of(self.max_time),
            grace: Seconds::of(self.grace),
            memory: self.memory,
            kill_rest: self.kill_rest,
            blocked_when: self.blocked_when,
            remove: self.rm,
            ..Launch::default()
        })
    }
}

pub(super) fn worktree(
    name: Option<Text<attach::Name>>,
    base: Option<String>,
) -> Result<Option<WorktreeRequest>> {
    match Text::of(name) {
        None if base.is_some() => Err(Error::usage("`base` needs `worktree`")),
        name => Ok(name.map(|name| WorktreeRequest { name, base })),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Only {
    Stdout,
    Stderr,
}

methods! {
    /// Starts a command that outlives this server.
    Command "run" Run { #[serde(flatten)] start: Start, }
    -> WorkerReport, |call| Ok(call.client.start(&start.into_launch()?, None).await?.worker);

    /// Starts a command that the ledger accounts for.
    Command "dispatch" Dispatch { #[serde(flatten)] start: Start, }
    -> Dispatched, |call| call.client.dispatch(&start.into_launch()?).await;

    /// Says whether a worker runs, how it ended, or why that cannot be told.
    Query "status" Status {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
    } -> WorkerReport, |call| call.client.status(&worker).await;

    /// Lists workers.
    Query "ls" List {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Every host.
        #[serde(default)]
        all_hosts: bool,
        /// Only those that run.
        #[serde(default)]
        live: bool,
        /// Only what has all these labels.
        #[serde(default)]
        labels: Labels,
    } -> Listing<WorkerReport>, |call| {
        let filter = WorkerFilter { on: Text::of(on), all_hosts, live, labels: labels.into_iter().collect() };
        let all = call.client.list(&filter).await?;
        Ok(Listing { rows: all.workers, errors: all.errors, warnings: all.warnings })
    };

    /// Waits for a worker's exit, or for one of `text`, `idle` and `status`.
    Wait "wait" Wait {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// A regular expression that its output is to match.
        text: Option<String>,
        /// The seconds for which it is to write nothing.
        idle: Option<Seconds>,
        /// The states of which it is to report one.
        #[serde(default)]
        status: Vec<Text<State>>,
        /// Only what follows this offset counts.
        after: Option<u64>,
        /// Gives up after so many seconds.
        timeout: Option<Seconds>,
    } -> Waited, |call| {
        let until = match (text, Seconds::of(idle), status.is_empty()) {
            (None, None, true) => Until::Exit,
            (Some(text), None, true) => Until::Text(text),
            (None, Some(quiet), true) => Until::Idle(quiet),
            (None, None, false) => Until::Status(Text::all(status)),
            _ => return Err(Error::usage("give at most one of `text`, `idle` and `status`")),
        };
        // A name that cannot be resolved has a verdict too, which the wait gives.
        let worker = call.client.resolve(&worker).await.unwrap_or(worker.0);
        call.resume_with(json!({"worker": worker})).await?;
        call.client.wait(&worker, &WaitOptions { until, after, timeout: Seconds::of(timeout) }).await
    };

    /// Gives a worker's output, and each gap in it.
    Stream "logs" Logs {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// Goes on until it has ended.
        #[serde(default)]
        follow: bool,
        /// The offset to begin at.
        offset: Option<u64>,
        /// Only so many of the last lines.
        tail: Option<u64>,
        /// As the text that a person would have read.
        #[serde(default)]
        plain: bool,
        /// Only that stream.
        only: Option<Only>,
    } -> LogPiece, |call| {
        let mut query = LogQuery::default().follow(follow).from_offset(offset.unwrap_or(0));
        query.tail = tail;
        query.only = only.map(|only| if matches!(only, Only::Stdout) { Stream::Stdout } else { Stream::Stderr });
        let worker = call.client.resolve(&worker).await?;
        call.resume_with(json!({"worker": worker})).await?;
        let mut pieces = call.client.logs(&worker, query, plain).await?;
        while let Some(piece) = pieces.try_next().await? {
            let (LogPiece::Output { range, .. } | LogPiece::Gap(range)) = &piece;
            call.item(&piece, json!({"offset": range.end, "tail": null})).await?;
        }
        Ok(())
    };

    /// Ends a worker and all that it started. It is complete if nothing survives.
    Command "stop" Stop {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// The seconds between asking and killing. By default 5.
        grace: Option<Seconds>,
    } -> WorkerReport, |call| Ok(call.client.stop(&worker, Seconds::of(grace).unwrap_or(DEFAULT_GRACE)).await?.worker);

    /// Signals a worker's foreground job.
    Command "signal" SendSignal {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// Its name or number, such as `INT`.
        signal: Text<Signal>,
    } -> Signalled, |call| call.client.signal(&worker, *signal).await;

    /// Releases an ended worker's receipt, and deletes its log.
    Command "rm" Remove {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// Even if it is pinned or unverifiable.
        #[serde(default)]
        force: bool,
        /// Also removes its worktree and branch.
        #[serde(default)]
        worktree: bool,
    } -> Removed, |call| match worktree {
        true => call.client.remove_with_worktree(&worker, force).await,
        false => call.client.remove(&worker, force).await,
    };

    /// Starts an ended worker's command again, under its name.
    Command "restart" Restart {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
    } -> WorkerReport, |call| call.client.restart(&worker).await;

    /// Gives what a worker's terminal shows.
    Query "screen" ReadScreen {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// Also with its colours.
        #[serde(default)]
        ansi: bool,
        /// How many rows from above the screen to give too.
        history: Option<usize>,
    } -> Screen, |call| call.client.screen_with_history(&worker, ansi, history.unwrap_or(0)).await;

    /// Sets the size of a worker's terminal.
    Command "resize" Resize {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// Such as `120x40`.
        size: Text<Size>,
    } -> Resized, |call| call.client.resize(&worker, *size).await;

    /// Types text into a worker. Gives the offset after which its response comes.
    Command "send" SendText {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// What to type.
        text: String,
        /// Says that `text` is in base64.
        #[serde(default)]
        base64: bool,
        /// Pastes it, and presses Enter.
        #[serde(default)]
        submit: bool,
        /// Closes its piped input afterwards.
        #[serde(default)]
        eof: bool,
        /// Gives up after so many seconds.
        timeout: Option<Seconds>,
    } -> Delivered, |call| {
        let text = match base64 {
            true => BASE64_STANDARD.decode(text).map_err(|why| Error::usage(format!("`text`: {why}")))?,
            false => text.into_bytes(),
        };
        call.client.send(&worker, patient(Input::text(text).submit(submit).eof(eof), timeout)).await
    };

    /// Presses keys in a worker's terminal.
    Command "keys" SendKeys {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// Their names, such as `Enter` and `C-c`.
        keys: Vec<Text<Key>>,
        /// Gives up after so many seconds.
        timeout: Option<Seconds>,
    } -> Delivered, |call| call.client.send(&worker, patient(Input::keys(Text::all(keys)), timeout)).await;

    /// Gives an agent's terminal UI a prompt, or presses keys in it, and waits for the end of its turn.
    Command "prompt" Prompt {
        /// Its name or id, after `HOST/` if it is on another machine.
        worker: Text<Target>,
        /// The prompt.
        text: Option<String>,
        /// Or else the names of keys.
        #[serde(default)]
        keys: Vec<Text<Key>>,
        /// Gives up after so many seconds.
        timeout: Option<Seconds>,
    } -> Prompted, |call| {
        let input = match (text, keys.is_empty()) {
            (Some(text), true) => Input::prompt(text),
            (None, false) => Input::keys(Text::all(keys)),
            _ => return Err(Error::usage("give either `text` or `keys`")),
        };
        call.client.prompt(&worker, patient(input, timeout), Seconds::of(timeout)).await
    };
}

fn patient(input: Input, timeout: Option<Seconds>) -> Input {
    match Seconds::of(timeout) {
        Some(timeout) => input.patience(timeout),
        None => input,
    }
}

//! Running the setting `notify`.
//!
//! For this machine's work, whichever process brings an event about starts `exeunt notify` as a worker.
//! For another machine's, a client that follows that machine runs the command itself.

use std::collections::HashSet;
use std::convert::Infallible;
use std::env;
use std::time::Duration;

use exeunt_detached::{escaped, report};
use exeunt_exit_evidence::{Name, Timestamp};
use exeunt_host::{Cursor, LocalHost};
use exeunt_pty_supervisor::Spec;
use exeunt_sys::Backoff;
use exeunt_sys::fs::PrivateDir;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;

use crate::files::on_disk;
use crate::remotes::LinkMode;
use crate::{Client, Error, ErrorCode, EventKind, Happened, Result, Subject, program};

const DIRECTORY: &str = "notify";
/// Holds why the command last failed, until it next succeeds.
const FAILURE: &str = "failure";
/// The pauses between attempts to follow a host.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
/// The most commands that run at once for one remote host.
const AT_ONCE: usize = 16;

#[derive(Serialize)]
struct Notification<'a> {
    #[serde(flatten)]
    event: &'a Happened,
    message: &'a str,
}

impl Client {
    /// Runs `command` for the event that a host has put in this process's environment.
    pub async fn notify_of_alert(&self, command: &[String]) -> Result<()> {
        let entry = env::var(LocalHost::ALERT_VARIABLE)
            .map_err(|_| Error::usage("only a host runs this"))?;
        let entry = serde_json::from_str(&entry).map_err(Error::cannot("read the event"))?;
        self.notify(command, Happened::new(None, entry)).await
    }

    /// Runs the setting `notify` for what happens on other machines from now on. It never returns.
    ///
    /// Of several clients that do this at once, one runs it for each event. No link of its own prompts.
    pub async fn notify_for_remote_hosts(&self) -> Infallible {
        if !self.settings().notify.is_empty()
            && let Some(client) =
                report(self.with_new_links(LinkMode::Monitoring), "follow the hosts")
        {
            join_all(self.settings().hosts.keys().map(|on| client.keep_notifying(on))).await;
        }
        std::future::pending().await
    }

    /// Why the command failed, if it did the last time that it ran.
    pub(crate) async fn notify_failure(&self) -> Result<Option<String>> {
        let (Some(state), [_, ..]) = (&self.shared.state, &*self.settings().notify) else {
            return Ok(None);
        };
        let dir = PrivateDir::at(state.dir.join(DIRECTORY));
        Ok(on_disk(move || dir.read(FAILURE)).await?.map(|it| String::from_utf8_lossy(&it).into()))
    }

    async fn keep_notifying(&self, on: &Name) {
        let (mut after, mut backoff) = (None, RETRY);
        loop {
            let before = after;
            if let Err(error) = self.notify_until_lost(on, &mut after).await {
                tracing::debug!("cannot follow {on}, for `notify`: {error}");
                after.take_if(|_| error.code() == ErrorCode::ForeignCursor);
            }
            if after != before {
                backoff.reset();
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }

    async fn notify_until_lost(&self, on: &Name, after: &mut Option<Cursor>) -> Result<()> {
        if after.is_none() {
            let past = self.events_of(Some(on), None, false, false).await?;
            let last =
                past.try_fold(None, |_, event| async move { Ok(Some(event.cursor)) }).await?;
            let host = self.hosts().get(Some(on))?.identity().await?;
            *after = Some(last.unwrap_or(Cursor { host, offset: 0 }));
        }
        let mut events = self.events_of(Some(on), *after, false, true).await?;
        let (mut blocked, mut running) = (HashSet::new(), FuturesUnordered::new());
        let ended = loop {
            let event = tokio::select! {
                Some(notified) = running.next() => {
                    Result::unwrap_or_else(notified, |error| self.warn(error));
                    continue;
                }
                event = events.try_next(), if running.len() < AT_ONCE => event,
            };
            let Ok(Some(event)) = event else { break event.map(drop) };
            *after = Some(event.cursor);
            // A worker that stays blocked may report that many times.
            let is_due =
                match (&event.happened.id, &event.happened.kind, event.happened.is_worth_telling())
                {
                    (Some(Subject::Worker(id)), EventKind::Status { .. }, true) => {
                        blocked.insert(id.to_string())
                    }
                    (Some(id), EventKind::Status { .. } | EventKind::Exited { .. }, false) => {
                        blocked.remove(&id.to_string());
                        false
                    }
                    (.., is_worth_telling) => is_worth_telling,
                };
            if is_due && self.claim(event.cursor).await? {
                running.push(self.notify(&self.settings().notify, event.happened));
            }
        };
        running
            .for_each(|notified| async { notified.unwrap_or_else(|error| self.warn(error)) })
            .await;
        ended
    }

    /// Whether no other client has run the command for this event, or for a later one of its host.
    async fn claim(&self, cursor: Cursor) -> Result<bool> {
        let dir = self.state()?.dir.join(DIRECTORY);
        on_disk(move || {
            let (dir, name) = (PrivateDir::open(dir)?, cursor.host.to_string());
            let _lock = dir.lock(".")?;
            let last =
                dir.read(&name)?.and_then(|it| String::from_utf8_lossy(&it).parse::<u64>().ok());
            if last.is_some_and(|last| last >= cursor.offset) {
                return Ok(false);
            }
            dir.stage(cursor.offset.to_string().as_bytes())?.publish(name).map(|()| true)
        })
        .await
    }

    async fn notify(&self, command: &[String], event: Happened) -> Result<()> {
        let [program, args @ ..] = command else { return Ok(()) };
        let message = escaped(&event.sentence()).to_string();
        let line = serde_json::to_string(&Notification { event: &event, message: &message });
        let line = line.map_err(Error::cannot("write JSON"))? + "\n";
        // What it spawns is no child of the task that it is told about.
        let ours = [LocalHost::ALERT_VARIABLE, "EXEUNT_TASK_ID", "EXEUNT_PARENT_TASK_ID"];
        let spec = ours.iter().fold(Spec::new(program), Spec::env_remove);
        let spec = spec.args(args).env("EXEUNT_MESSAGE", &message);
        let ran = program::run(spec, line.as_bytes(), self.settings().hook_timeout()).await;
        let failure = ran.and_then(program::Ran::output).err();
        let failure =
            failure.map(|how| format!("at {}, the command of `notify` {how}", Timestamp::now()));

        let (dir, record) = (self.state()?.dir.join(DIRECTORY), failure.clone());
        on_disk(move || match record {
            Some(record) => PrivateDir::open(dir)?.stage(record.as_bytes())?.publish(FAILURE),
            None => PrivateDir::at(dir).remove(FAILURE),
        })
        .await?;
        failure.map_or(Ok(()), |failure| Err(Error::new(ErrorCode::HookFailed, failure)))
    }
}

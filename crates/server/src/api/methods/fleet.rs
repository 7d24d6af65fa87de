//! The methods for all work at once, for the ledger and for hosts.

use std::collections::BTreeMap;
use std::time::Duration;

use exeunt_client::host::evidence::Name;
use exeunt_client::host::{Cursor, DEFAULT_GRACE};
use exeunt_client::recovery::{self, Filter, HostName};
use exeunt_client::{
    Abandoned, Diff, DispatchReport, Error, Examined, Finding, HostEvent, HostInstalled,
    HostRemoved, HostReport, HostSettings, PruneFilter, Pruned, Result, Since, Swept, Target,
    TaskReport, TaskTarget, Work, WorkFilter, WorkerReport,
};
use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::scope;
use crate::api::call::{Call, Described, Listing, Many, methods, reference};
use crate::values::{Labels, Seconds, Text};

/// What `resume` has carried on with.
#[derive(Serialize)]
struct Resumed {
    dispatches: Vec<Swept>,
    tasks: Vec<TaskReport>,
    workers: Vec<WorkerReport>,
    errors: Vec<Error>,
}

impl Described for Resumed {
    fn schema() -> Value {
        json!({
            "title": "resumed",
            "type": "object",
            "properties": {
                "dispatches": Many::<Swept>::schema(),
                "tasks": Many::<TaskReport>::schema(),
                "workers": Many::<WorkerReport>::schema(),
                "errors": {"type": "array", "items": reference("Error")},
            },
            "required": ["dispatches", "tasks", "workers", "errors"],
        })
    }
}

methods! {
    /// Lists workers, dispatches and tasks together, with those that need the user first.
    Query "ps" ListWork {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Every host.
        #[serde(default)]
        all_hosts: bool,
        /// Only those that need the user.
        #[serde(default)]
        needs_me: bool,
        /// Also what ended long ago, and our own helpers.
        #[serde(default)]
        everything: bool,
        /// Only what has all these labels.
        #[serde(default)]
        labels: Labels,
    } -> Listing<Work>, |call| {
        let filter = WorkFilter { needs_me, labels: labels.into_iter().collect(), all: everything };
        let all = call.client.list_work(&scope(on, all_hosts), &filter).await?;
        Ok(Listing { rows: all.rows, errors: all.errors, warnings: all.warnings })
    };

    /// Waits until something needs the user, and gives all that does. After the timeout that is nothing.
    Wait "wait_needs_me" WaitUntilNeeded {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Every host.
        #[serde(default)]
        all_hosts: bool,
        /// Only what has all these labels.
        #[serde(default)]
        labels: Labels,
        /// Gives up after so many seconds.
        timeout: Option<Seconds>,
    } -> Many<Work>, |call| {
        let (scope, labels) = (scope(on, all_hosts), Vec::from_iter(labels));
        let needed = call.client.wait_until_needed(&scope, &labels);
        let needed = tokio::time::timeout(Seconds::of(timeout).unwrap_or(Duration::MAX), needed).await;
        needed.unwrap_or(Ok(Vec::new())).map(Many)
    };

    /// Gives what has happened to workers and tasks.
    Stream "events" Events {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Every host.
        #[serde(default)]
        all_hosts: bool,
        /// Goes on for ever.
        #[serde(default)]
        follow: bool,
        /// Only what follows these cursors, one for each host.
        #[serde(default)]
        after: Vec<Text<Cursor>>,
        /// Only what happens from now on.
        #[serde(default)]
        from_now: bool,
    } -> HostEvent, |call| {
        let (scope, mut since) = (scope(on, all_hosts), Since { cursors: Text::all(after), now: false });
        let mut reached = BTreeMap::from_iter(since.cursors.iter().map(|cursor| (cursor.host.to_string(), *cursor)));
        if from_now {
            // A resumed call needs the cursors that "now" stood for.
            let mut past = call.client.events(&scope, &since, false).await?;
            while let Some(event) = past.try_next().await? {
                reached.insert(event.cursor.host.to_string(), event.cursor);
            }
            since.cursors = reached.values().copied().collect();
        }
        call.resume_with(json!({"after": since.cursors, "from_now": false})).await?;
        let mut events = call.client.events(&scope, &since, follow).await?;
        while let Some(event) = events.try_next().await? {
            reached.insert(event.cursor.host.to_string(), event.cursor);
            call.item(event, json!({"after": Vec::from_iter(reached.values())})).await?;
        }
        Ok(())
    };

    /// Gives a task's or a worker's worktree against its base.
    Query "diff" ReadDiff {
        /// The task, the worker or the worktree.
        name: Text<TaskTarget>,
        /// Only the summary.
        #[serde(default)]
        stat: bool,
    } -> Diff, |call| call.client.diff(&name, stat).await;

    /// Removes what has ended, and is not pinned or needed.
    Command "prune" Prune {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Only what ended more than so many seconds ago.
        older_than: Option<Seconds>,
        /// Only what has all these labels.
        #[serde(default)]
        labels: Labels,
    } -> Many<Pruned>, |call| {
        let filter = PruneFilter { older_than: Seconds::of(older_than), labels: labels.into_iter().collect() };
        call.client.prune(on.as_deref(), filter).await.map(Many)
    };

    /// Carries on with all that a reboot or a crash has interrupted.
    Command "resume" Resume {
        /// The host. By default it is this one.
        on: Option<Text<Name>>,
        /// Every host.
        #[serde(default)]
        all_hosts: bool,
    } -> Resumed, |call| {
        let it = call.client.resume(&scope(on, all_hosts)).await?;
        Ok(Resumed { dispatches: it.dispatches, tasks: it.tasks, workers: it.workers, errors: it.errors })
    };

    /// Checks this machine, the settings and each host.
    Query "doctor" Doctor {} -> Many<Finding>, |call| {
        let mut findings = Vec::new();
        exeunt_client::doctor(Ok(call.client), |finding| findings.push(finding)).await;
        Ok(Many(findings))
    };

    /// Settles each open dispatch whose end is proved.
    Command "recover" Recover {} -> Many<Swept>, |call| {
        let mut swept = Vec::new();
        call.client.recover(|one| swept.push(one)).await.map(|_tally| Many(swept))
    };

    /// Lists dispatches.
    Query "ledger.ls" ListDispatches {
        /// Only those of that host.
        on: Option<Text<Name>>,
        /// Only those in these states.
        #[serde(default)]
        states: Vec<recovery::State>,
        /// Only what has all these labels.
        #[serde(default)]
        labels: Labels,
    } -> Many<DispatchReport>, |call| {
        let filter = states.into_iter().fold(Filter::default(), Filter::state);
        let filter = labels.into_iter().fold(filter, |filter, (key, value)| filter.label(key, value));
        let filter = on.iter().fold(filter, |filter, on| filter.host(HostName::new(on.as_str())));
        call.client.dispatches(filter).await?.try_collect().await.map(Many)
    };

    /// Gives a dispatch, with what its host says now.
    Query "ledger.show" Examine {
        /// Its name or id.
        dispatch: Text<Target>,
    } -> Examined, |call| call.client.examine(&dispatch).await;

    /// Records a stop of a dispatch, and carries it out if its host answers.
    Command "ledger.stop" StopDispatch {
        /// Its name or id.
        dispatch: Text<Target>,
        /// The seconds between asking and killing. By default 5.
        grace: Option<Seconds>,
    } -> Swept, |call| Ok(call.client.stop_dispatch(&dispatch, Seconds::of(grace).unwrap_or(DEFAULT_GRACE)).await?.swept);

    /// Closes a dispatch without proof. That claims no death.
    Command "ledger.abandon" Abandon {
        /// Its name or id.
        dispatch: Text<Target>,
        /// Why.
        reason: Option<String>,
    } -> Abandoned, |call| call.client.abandon(&dispatch, reason).await;

    /// Lists the hosts.
    Query "host.ls" ListHosts {
        /// Also asks each one.
        #[serde(default)]
        check: bool,
    } -> Many<HostReport>, |call| Ok(Many(call.client.list_hosts(check).await));

    /// Adds a host to the settings. A server that is started afterwards can use it.
    Command "host.add" AddHost {
        /// Its name.
        name: Text<Name>,
        /// Its destination for ssh.
        ssh: Option<String>,
        /// Or else a command that runs `exeunt relay` there.
        command: Option<Vec<String>>,
        /// Or else it is a pool, which gives each worker and each task a pod.
        #[serde(default)]
        kubernetes: bool,
        /// The image of a pool's pods.
        image: Option<String>,
        /// Its context in the kubeconfig.
        context: Option<String>,
        /// Its namespace.
        namespace: Option<String>,
        /// The file that its pods are made from.
        template: Option<std::path::PathBuf>,
        /// A tarball whose build its pods get, in place of this build.
        tarball: Option<std::path::PathBuf>,
    } -> HostReport, |call| {
        let settings = HostSettings { ssh, command, kubernetes, image, context, namespace, template, tarball, ..HostSettings::default() };
        call.client.add_host(name.0, settings).await
    };

    /// Removes a host from the settings.
    Command "host.rm" RemoveHost {
        /// Its name.
        name: Text<Name>,
    } -> HostRemoved, |call| call.client.remove_host(name.0).await;

    /// Copies this build to a host.
    Command "host.install" Install {
        /// Its name.
        name: Text<Name>,
        /// A tarball whose build to copy instead.
        tarball: Option<std::path::PathBuf>,
    } -> HostInstalled, |call| call.client.install_on(&name, tarball.as_deref()).await;
}

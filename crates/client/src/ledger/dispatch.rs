//! Dispatching a worker.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, path};

use exeunt_detached::describe;
use exeunt_exit_evidence::Name;
use exeunt_host::{HostError, Start};
use exeunt_recovery::{DispatchError, Order};

use super::{DispatchReport, Dispatched, Dispatcher, host_name, id_of};
use crate::hosts::unless_local;
use crate::{Client, Error, ErrorCode, Io, Launch, Result, Target};

/// How long a pool may take, beyond its wait for a pod, to copy the build or to give the start up.
const POOL_MARGIN: Duration = Duration::from_secs(10 * 60);

impl Client {
    /// Starts a worker that the ledger answers for. The dispatch is committed before the worker starts,
    /// and its receipt is kept until [`recover`](Self::recover) has settled it.
    ///
    /// After [`StartUnknown`](ErrorCode::StartUnknown), which has the id, a sweep will find out.
    pub async fn dispatch(&self, launch: &Launch) -> Result<Dispatched> {
        let (launch, new_worktree) = self.in_its_worktree(launch).await?;
        let dispatched = self.dispatch_in_place(&launch).await;
        self.unless_unused(launch.on.as_ref(), new_worktree, dispatched).await
    }

    async fn dispatch_in_place(&self, launch: &Launch) -> Result<Dispatched> {
        let on = unless_local(launch.on.as_ref());
        self.hosts().get(on)?;
        let start = launch.request(self.settings())?;
        let mut order = order(launch, on, &start)?;
        let dispatcher =
            Dispatcher { coordinator: self.coordinator().await?, hosts: self.hosts().clone() };
        // A start that the cluster refuses would leave a row and a fence behind. A retry needs no room.
        if let Some(pool) = self.hosts().pool(on) {
            let key =
                launch.key.as_ref().and_then(|key| key.to_str()).filter(|key| !key.contains('\0'));
            if let Err(refusal) = pool.check().await
                && dispatcher.coordinator.holding(key.unwrap_or_default()).await?.is_none()
            {
                return Err(Error::of_host(on, refusal).in_doubt(false));
            }
            order = order.start_wait(pool.start_timeout().saturating_add(POOL_MARGIN));
        }
        match dispatcher.dispatch(order, start).await {
            Ok(made) => {
                Ok(Dispatched { dispatch: DispatchReport(made.dispatch), retried: made.retried })
            }
            Err(error) => Err(launch.with_install_hint(self.settings(), convert(on, error))),
        }
    }
}

fn order(launch: &Launch, on: Option<&Name>, start: &Start) -> Result<Order> {
    // Only its own host can say what a path means.
    let directory = match on {
        None => Some(absolute(launch.cwd.as_deref().unwrap_or(Path::new(".")))?),
        Some(_) => launch.cwd.clone(),
    };
    let mut order =
        Order::new(host_name(on), start.id().name().clone()).discard_output(launch.remove);
    for (key, value) in &launch.labels {
        order = order.label(key, value);
    }
    if let Some(directory) = &directory {
        order = order.directory(directory.to_string_lossy());
    }

    // The key is the ledger's. The host's would answer a retry with an id that the ledger lacks.
    let Some(key) = &launch.key else { return Ok(order) };
    let key = key.to_str().ok_or_else(|| Error::usage("a dispatch's key must be UTF-8"))?;
    let start = match (on, &launch.io) {
        (None, Io::PipesFrom(file)) => start.clone().pipes_from(absolute(file)?),
        _ => start.clone(),
    };
    let mut request = start.request(directory.as_deref()).map_err(|it| Error::of_host(on, it))?;
    request.extend(host_name(on).as_str().as_bytes());
    Ok(order.key(key, &request).formerly(&former_request(launch, on, directory.as_deref())?))
}

/// The request of a key that was stored by 0.1.0. Its pairs are in order of key.
fn former_request(launch: &Launch, on: Option<&Name>, directory: Option<&Path>) -> Result<Vec<u8>> {
    let variables = launch.env.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    let input = match &launch.io {
        Io::PipesFrom(file) => Some(file.as_os_str().as_bytes()),
        _ => None,
    };
    let request = serde_json::to_vec(&(
        (host_name(on), &launch.name, matches!(launch.io, Io::Pty(_))),
        Vec::from_iter(launch.command.iter().map(|word| word.as_bytes())),
        directory.map(|it| it.as_os_str().as_bytes()),
        input,
        Vec::from_iter(BTreeMap::from_iter(variables)),
        Vec::from_iter(BTreeMap::from_iter(launch.labels.iter().cloned())),
    ));
    request.map_err(Error::cannot("encode the request"))
}

/// A path that leads nowhere is left for the start to refuse.
fn absolute(path: &Path) -> Result<PathBuf> {
    let unusable =
        |cause| Error::new(ErrorCode::BadDirectory, format!("cannot use {path:?}: {cause}"));
    fs::canonicalize(path).or_else(|_| path::absolute(path)).map_err(unusable)
}

fn convert(on: Option<&Name>, error: DispatchError) -> Error {
    let message = describe(&error).to_string();
    let plain = |code| Error::new(code, &message);
    match error {
        DispatchError::NotStarted { dispatch, cause } => match cause.downcast::<HostError>() {
            // A lost link leaves a start in doubt, but this one has been disproved since.
            Ok(refusal) if refusal.reason().is_none() && refusal.code() != "start_unknown" => {
                Error::of_host(on, refusal)
            }
            Ok(_) | Err(_) => plain(ErrorCode::NotStarted),
        }
        .about(Target::of(on, dispatch.id())),
        DispatchError::Unknown { dispatch, .. } => plain(ErrorCode::StartUnknown)
            .in_doubt(true)
            .and("`exeunt recover` will find out")
            .about(Target::of(on, dispatch.id())),
        DispatchError::KeyConflict(earlier) => plain(ErrorCode::KeyConflict).about(id_of(&earlier)),
        DispatchError::NoHost { .. } => plain(ErrorCode::HostUnreachable),
        DispatchError::Invalid(_) => plain(ErrorCode::Invalid),
        DispatchError::Ledger(error) => error.into(),
        _ => plain(ErrorCode::Internal),
    }
}

//! `exeunt dispatch`

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, path};

use clap::Args;
use exeunt_detached::{Failure, describe};
use exeunt_host::{HostError, Start};
use exeunt_recovery::{Deferral, Dispatch, DispatchError, HostName, Launch, Order};
use schemars::JsonSchema;
use serde::Serialize;

use super::entry::{id_of, with};
use super::{Patience, Routes, about, host_name};
use crate::app::App;
use crate::commands::launch;
use crate::fault::{Class, Fault};
use crate::hosts::Route;
use crate::status::Status;

/// Start a worker that the ledger answers for, and print its id
///
/// The dispatch is committed before the worker starts, and its receipt is kept until `recover` has
/// settled it. If it cannot be told whether the worker started, the id is printed all the same and the
/// status is 3.
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  exeunt dispatch --key \"review-$commit\" --label team=web -- ./review
  exeunt recover")]
pub(crate) struct Dispatching {
    /// A dispatch is always detached
    #[arg(short, long, hide = true)]
    detach: bool,
    /// Remove its log too, once it is settled
    #[arg(long)]
    rm: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    launch: launch::Launch,
}

/// What `dispatch` adds to an entry.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Made {
    /// Whether the key stood for an earlier dispatch.
    retried: bool,
}

impl Dispatching {
    pub(crate) async fn run(mut self, app: &App) -> Result<Status, Fault> {
        let route = app.hosts.on(self.launch.on.as_ref())?;
        // The key is the ledger's. The host's would answer a retry with an id that is not in it.
        let key = self.launch.key.take().map(|key| key.into_string());
        let key = key.transpose().map_err(|_| Fault::usage("a dispatch's key must be UTF-8"))?;
        let request = self.launch.start(app, self.launch.wants_pty(true), false)?.pinned(true);
        let order = self.order(&route, &request, key)?;

        let routes = Routes::of(app);
        let start = |dispatch: &Dispatch| {
            let host = routes.host(&dispatch.host().name, Some(&dispatch.host().identity));
            let request = request.clone().with_id(dispatch.id().clone());
            async move {
                match host.ok_or(Failure::new(Deferral::NoRoute))?.start(request).await {
                    Ok(_) => Ok(Launch::Started),
                    Err(HostError::Fenced { .. }) => Ok(Launch::Fenced),
                    Err(error) => Err(Failure::new(error)),
                }
            }
        };
        match self.patience.coordinator(app).await?.dispatch(order, start).await {
            Ok(made) => {
                let id = id_of(&made.dispatch);
                let printed =
                    app.out.say(&with(&made.dispatch, Made { retried: made.retried }), || &id);
                printed.map_err(|fault| fault.and(format_args!("{id} is dispatched")))?;
                Ok(Status::DONE)
            }
            Err(error) => {
                if let (DispatchError::Unknown { dispatch, .. }, false) =
                    (&error, app.out.is_json())
                {
                    app.out.words(id_of(dispatch))?;
                }
                Err(self.launch.with_install_hint(app, fault(&route, error)))
            }
        }
    }

    fn order(&self, route: &Route, request: &Start, key: Option<String>) -> Result<Order, Fault> {
        let (launch, host) = (&self.launch, host_name(route.on.as_ref()));
        // Only its own host can say what a path means.
        let directory = match route.on {
            None => Some(anchored(launch.cwd.as_deref().unwrap_or(Path::new(".")))?),
            Some(_) => launch.cwd.clone(),
        };
        let mut order =
            Order::new(host.clone(), request.id().name().clone()).discard_output(self.rm);
        order = launch.label.iter().fold(order, |order, (key, value)| order.label(key, value));
        order = directory.iter().fold(order, |order, it| order.directory(it.to_string_lossy()));

        let Some(key) = key else { return Ok(order) };
        let mut request = request.clone();
        if let (None, Some(file)) = (&route.on, &launch.stdin_file) {
            request = request.pipes_from(anchored(file)?);
        }
        let mut asked =
            request.request(directory.as_deref()).map_err(|error| route.fault(error))?;
        asked.extend(host.as_str().as_bytes());
        Ok(order.key(key, &asked).formerly(&self.former_request(&host, directory.as_deref())?))
    }

    /// The request of a key that was stored by 0.1.0.
    fn former_request(&self, host: &HostName, directory: Option<&Path>) -> Result<Vec<u8>, Fault> {
        let launch = &self.launch;
        let variables = launch.env.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let asked = serde_json::to_vec(&(
            (host, &launch.name, launch.wants_pty(true)),
            Vec::from_iter(launch.command.iter().map(|word| word.as_bytes())),
            directory.map(|it| it.as_os_str().as_bytes()),
            launch.stdin_file.as_ref().map(|it| it.as_os_str().as_bytes()),
            last_of_each(variables),
            last_of_each(launch.label.iter().map(|(key, value)| (key, value))),
        ));
        asked.map_err(Fault::cannot("encode the request"))
    }
}

/// In order of key, so that the order of the options does not matter.
fn last_of_each<K: Ord, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, V)> {
    pairs.collect::<std::collections::BTreeMap<_, _>>().into_iter().collect()
}

/// A path that leads nowhere is left for the launch to refuse.
fn anchored(path: &Path) -> Result<PathBuf, Fault> {
    fs::canonicalize(path).or_else(|_| path::absolute(path)).map_err(|cause| {
        let message = format!("cannot use {path:?}: {cause}");
        Fault::new(Class::Always(Status::CANNOT_EXECUTE), "bad_directory", message)
    })
}

fn fault(route: &Route, error: DispatchError) -> Fault {
    let message = describe(&error).to_string();
    let plain = |class, code| Fault::new(class, code, &message);
    match error {
        DispatchError::NotStarted { dispatch, cause } => match cause.downcast::<HostError>() {
            // A lost link leaves a start in doubt, but this one has been disproved since.
            Ok(refusal) if refusal.reason().is_none() && refusal.code() != "start_unknown" => {
                route.fault(refusal)
            }
            Ok(_) | Err(_) => plain(Class::Failed, "not_started"),
        }
        .about(route.full(dispatch.id())),
        DispatchError::Unknown { dispatch, .. } => plain(Class::Unsure, "start_unknown")
            .and("`exeunt recover` will find out")
            .about(route.full(dispatch.id())),
        DispatchError::KeyConflict(earlier) => {
            about(plain(Class::Failed, "key_conflict"), &earlier)
        }
        DispatchError::NoHost { .. } => plain(Class::Failed, "host_unreachable"),
        DispatchError::Invalid(_) => plain(Class::Failed, "invalid"),
        DispatchError::Ledger(error) => error.into(),
        _ => plain(Class::Failed, "internal"),
    }
}

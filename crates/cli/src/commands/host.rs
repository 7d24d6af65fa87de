//! `exeunt host`

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use exeunt_client::{HostReport, HostSettings, Result};
use exeunt_detached::escaped;
use exeunt_exit_evidence::Name;

use super::duration;
use crate::app::App;
use crate::out::note;
use crate::status::Status;
use crate::table::{Cell, headed};

/// Name other machines, for `--on HOST` and `HOST/WORKER`
#[derive(Debug, Args)]
#[command(after_help = "\
Example:
  exeunt host add box --ssh me@box.example
  exeunt host install box
  exeunt run -d --on box --name build --cwd project -- make")]
pub(crate) struct Host {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Debug, Subcommand)]
enum Verb {
    Add(Box<Add>),
    /// List the hosts in the settings
    Ls {
        /// Connect to each. The status is 3 unless all answer
        #[arg(long)]
        check: bool,
    },
    /// Copy this build to a host that is reached by ssh. Its workers are not disturbed
    Install {
        name: Name,
        /// Copy the build in this tarball instead, as for a host of another platform
        #[arg(long, value_name = "TARBALL")]
        from: Option<PathBuf>,
    },
    /// Take a host out of the settings. Its workers go on
    Rm {
        name: Name,
    },
}

/// Put a host in the settings. This does not connect to it
#[derive(Debug, Args)]
#[command(group = ArgGroup::new("way").required(true), after_help = "\
Examples:
  exeunt host add box --ssh me@box.example
  exeunt host add ci -- docker exec -i ci exeunt relay
  exeunt host add pool --kubernetes --image registry.example/work:1 --namespace agents")]
struct Add {
    name: Name,
    /// Reach it with your own ssh: an alias in its config, USER@HOST or ssh://USER@HOST:PORT
    #[arg(long, value_name = "DEST", group = "way")]
    ssh: Option<String>,
    /// Or make it a pool, which gives each worker and each task a pod, through your own kubectl
    #[arg(long, group = "way", requires = "image")]
    kubernetes: bool,
    #[command(flatten)]
    pool: PoolArgs,
    /// Take a link for lost once it has been silent for that long [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    patience: Option<Duration>,
    /// Give up on a link that takes that long to make [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    connect_timeout: Option<Duration>,
    /// Try for that long to mend a lost link [default: 24h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    reconnect_for: Option<Duration>,
    /// Or a command whose stdin and stdout lead to `exeunt relay`
    #[arg(value_name = "CMD", last = true, group = "way")]
    command: Option<Vec<String>>,
}

#[derive(Debug, Args)]
#[group(requires = "kubernetes", conflicts_with_all = ["ssh", "command"])]
struct PoolArgs {
    /// The image of the pool's pods. It needs a sh, and no exeunt
    #[arg(long)]
    image: Option<String>,
    /// Its context [default: the current one, at each use]
    #[arg(long)]
    context: Option<String>,
    /// Its namespace [default: the context's]
    #[arg(long)]
    namespace: Option<String>,
    /// Make its pods from this Pod or PodTemplate, for resources, volumes, secrets and selectors
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// Give its pods the static build in this tarball, and not this build
    #[arg(long, value_name = "TARBALL")]
    from: Option<PathBuf>,
    /// Give up a start whose pod has not run for that long [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    start_timeout: Option<Duration>,
}

impl Add {
    fn into_parts(self) -> (Name, HostSettings) {
        let Self { name, ssh, command, kubernetes, pool, patience, connect_timeout, reconnect_for } =
            self;
        let PoolArgs { image, context, namespace, template, from, start_timeout } = pool;
        (
            name,
            HostSettings {
                ssh,
                command,
                kubernetes,
                image,
                context,
                namespace,
                template,
                tarball: from,
                start_timeout,
                patience,
                connect_timeout,
                reconnect_for,
            },
        )
    }
}

impl Host {
    pub(super) async fn run(self, app @ App { client, out, .. }: &App) -> Result<Status> {
        match self.verb {
            Verb::Add(add) => {
                let (name, settings) = add.into_parts();
                let added = client.add_host(name, settings).await?;
                out.say(&added, || format!("{}: {}", added.name, added.settings))
            }
            Verb::Ls { check } => {
                let hosts =
                    app.terminal.progress("calling each host", client.list_hosts(check)).await;
                let heading = &["NAME", "WAY", "RELAY"][..2 + usize::from(check)];
                out.list(&hosts, |hosts| headed(heading, hosts.iter().map(|it| row(it, check))))?;
                let causes = Vec::from_iter(hosts.iter().filter_map(|host| host.cause.as_ref()));
                causes.iter().for_each(note);
                Ok(if causes.is_empty() { Status::DONE } else { Status::UNSURE })
            }
            Verb::Install { name, from } => {
                let step = format!("copying to {name}");
                let done =
                    app.terminal.progress(step, client.install_on(&name, from.as_deref())).await?;
                out.say(&done, || {
                    format!(
                        "{name}: installed {} in {}",
                        escaped(&done.version),
                        escaped(&done.directory)
                    )
                })
            }
            Verb::Rm { name } => {
                out.say(&client.remove_host(name.clone()).await?, || format!("{name}: removed"))
            }
        }
    }
}

fn row(
    HostReport { name, settings, relay, cause, .. }: &HostReport,
    was_checked: bool,
) -> Vec<Cell> {
    let state = relay.as_ref().map(|relay| format!("{} on {}", relay.version, relay.platform));
    let state = state.or(cause.as_ref().map(|cause| cause.code().to_string().replace('_', " ")));
    let state = state.or(was_checked.then(|| "would take a pod".to_owned()));
    [name.to_string(), settings.to_string()].into_iter().chain(state).map(Cell::from).collect()
}

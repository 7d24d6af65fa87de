//! Our ledger, agents and terminal sessions, as the console asks for them.

use std::convert::Infallible;
use std::future::pending;

use async_trait::async_trait;
use clap::{Args, Parser};
use exeunt_attach::{Approve, Plan};
use exeunt_console::Surroundings;
use exeunt_detached::{BoxError, ignore};
use exeunt_executors::Presets;
use exeunt_exit_evidence::WorkerId;
use exeunt_recovery::{Coordinator, HostName};
use tokio::sync::{mpsc, oneshot};

use super::links::Links;
use super::memory::Memory;
use crate::app::{App, Located};
use crate::commands::attach;
use crate::commands::ledger::{self, LazyLedger};
use crate::commands::task::choices::Choices;
use crate::fault::Fault;
use crate::report::Report;
use crate::session::Parting;
use crate::settings;

#[derive(Debug, Clone, Args)]
#[command(mut_arg("approve", |it| it.help("Who answers an agent's requests for permission [default: prompt]")))]
pub(super) struct Agent {
    #[command(flatten)]
    choices: Choices,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<String>,
}

/// The words after `/new`.
#[derive(Debug, Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct New {
    #[command(flatten)]
    agent: Agent,
}

pub(super) struct Wiring {
    agent: Agent,
    presets: Presets,
    ledger: LazyLedger,
    links: Links,
    memory: Memory,
    detach_key: String,
    attaching: mpsc::Sender<Attach>,
}

struct Attach {
    host: HostName,
    id: WorkerId,
    parting: oneshot::Sender<Result<String, String>>,
}

/// A session borrows the [`App`], so it runs beside the console, on the command's own task.
pub(super) struct Attaching(mpsc::Receiver<Attach>);

impl Wiring {
    pub(super) fn new(app: &App, links: Links, agent: Agent) -> Result<(Self, Attaching), Fault> {
        let (attaching, requests) = mpsc::channel(1);
        let wiring = Self {
            agent,
            presets: app.settings.agents.clone(),
            ledger: LazyLedger::new(app, links.hosts.clone())?,
            links,
            memory: Memory::at(settings::state_dir()?.join("console")),
            detach_key: app.settings.detach_key.to_string(),
            attaching,
        };
        Ok((wiring, Attaching(requests)))
    }
}

#[async_trait]
impl Surroundings for Wiring {
    async fn ledger(&self) -> Result<Option<Coordinator>, BoxError> {
        Ok(self.ledger.coordinator().await?)
    }

    fn operator(&self) -> String {
        ledger::operator()
    }

    fn detach_key(&self) -> Option<String> {
        Some(self.detach_key.clone())
    }

    async fn attach(&self, host: &HostName, id: &WorkerId) -> Result<String, BoxError> {
        let (parting, parted) = oneshot::channel();
        self.attaching.send(Attach { host: host.clone(), id: id.clone(), parting }).await?;
        Ok(parted.await??)
    }

    async fn log_in(&self, host: &HostName) -> Result<(), BoxError> {
        self.links.log_in(&host.as_str().parse()?).await.map_err(|fault| fault.message().into())
    }

    async fn plan(&self, words: Vec<String>) -> Result<Option<Plan>, BoxError> {
        let first_line = |refusal: clap::Error| {
            let words = refusal.render().to_string();
            words.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
        };
        let Agent { choices, command } = match words.is_empty() {
            true => self.agent.clone(),
            false => New::try_parse_from(words).map_err(first_line)?.agent,
        };
        let Some(mut plan) = choices.base(&self.presets, &command)? else { return Ok(None) };
        plan.approve = Approve::Prompt;
        plan.options.extend(self.memory.model(&plan).await?.map(|it| (Plan::MODEL.into(), it)));
        Ok(Some(choices.over(plan)))
    }

    async fn save_model(&self, plan: &Plan) -> Result<(), BoxError> {
        self.memory.save_model(plan).await
    }

    async fn take_draft(&self) -> Result<String, BoxError> {
        self.memory.take_draft().await
    }

    async fn keep_draft(&self, draft: &str) -> Result<(), BoxError> {
        self.memory.keep_draft(draft).await
    }
}

impl Attaching {
    pub(super) async fn serve(mut self, app: &App) -> Infallible {
        while let Some(Attach { host, id, parting }) = self.0.recv().await {
            let parted = join(app, &host, id).await.map_err(|fault| fault.message().to_owned());
            // A session lets diagnostics back on the terminal as it ends.
            app.sink.mute_stderr(true);
            ignore(parting.send(parted).map_err(|_| "nobody waits"), "the console is leaving");
        }
        pending().await
    }
}

async fn join(app: &App, host: &HostName, id: WorkerId) -> Result<String, Fault> {
    let on = host.as_str().parse().map_err(Fault::cannot("name the host"))?;
    let worker = Located { route: app.hosts.on(Some(&on))?, id };
    Ok(match attach::join(app, &worker, false).await? {
        Parting::Ended(ended) => {
            Report::new(worker.route.on.as_ref(), *ended).sentence().to_string()
        }
        Parting::Left(why) => format!("{why}; {} goes on", worker.full()),
    })
}

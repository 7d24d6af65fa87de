//! Turns that are prompts to an agent which speaks the Agent Client Protocol.

mod agent;
mod backoff;
mod call;
mod connection;
mod error;
mod login;
mod mcp;
mod meter;
mod options;
mod output;
mod permission;
mod prompt;
mod replay;
mod reply;
mod session;
mod transcript;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use exeunt_attach::{
    Assignment, BoxError, Branch, Budget, Executor, Fault, Plan, Session, TaskId, async_trait,
};
use exeunt_host_api::supervisor::LaunchError;
use exeunt_host_api::{Host, HostError};

use self::agent::Agent;
use self::backoff::Retry;
use self::error::AgentError;
pub use self::error::NotInstalled;
use self::replay::Replay;
use self::session::{AcpSession, ConversationState};
use crate::presets::{Preset, Presets};
use crate::{retire, workers};

/// Begins the name of an agent's worker.
const ROLE: &str = "agent";

/// Runs the plan's command as an agent on its standard streams, and each turn as a prompt to it.
///
/// One agent serves all the turns of one attach. It is a worker, so the next executor can end it if
/// this one dies. The conversation is one session of the agent's, which each later agent resumes.
///
/// An agent that the plan names, or that gives a known name for itself, is run by its [preset](Presets).
/// Unless the plan approves everything or sets a mode, that makes it ask before it acts.
///
/// | Option | Sets |
/// |---|---|
/// | [`Plan::MODEL`], [`Plan::EFFORT`], [`Plan::MODE`] | the session's option of that category, or its model or mode |
/// | [`Plan::SYSTEM_PROMPT`] | an addition to the agent's system prompt |
/// | any other | the session's option with that id |
///
/// A turn's tokens are the most that the agent reports: in its context, or in all as the turn ends.
/// A task with a token budget fails if it reports neither.
#[derive(Debug, Clone)]
pub struct AcpExecutor {
    host: Arc<dyn Host>,
    presets: Presets,
    request_timeout: Duration,
    silence: Duration,
    backoff: Retry,
}

impl AcpExecutor {
    /// What a task's last error says when its agent needs a login. Only the error's text is stored.
    pub const NEEDS_LOGIN: &str = "the agent needs a login";

    /// The name to [register](exeunt_attach::Tasks::with_executor) it under.
    pub const NAME: &str = "acp";
    /// See [`patience`](Self::patience).
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
    /// See [`silence`](Self::silence).
    pub const DEFAULT_SILENCE: Duration = Duration::from_secs(15 * 60);
    /// See [`retry_delay`](Self::retry_delay).
    pub const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(2);
    /// See [`retry_for`](Self::retry_for).
    pub const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(3600);

    /// Every process that executes a task must be given the same host.
    pub fn new(host: impl Host + 'static) -> Self {
        Self {
            host: Arc::new(host),
            presets: Presets::default(),
            request_timeout: Self::DEFAULT_PATIENCE,
            silence: Self::DEFAULT_SILENCE,
            backoff: Retry::new(Self::DEFAULT_RETRY_DELAY, Self::DEFAULT_RETRY_FOR),
        }
    }

    /// A plan whose agent is this program with these arguments. No shell is involved.
    ///
    /// [`Presets::plan`] makes one from an agent's name.
    pub fn plan(command: impl IntoIterator<Item: Into<String>>) -> Plan {
        workers::plan(Self::NAME, command)
    }

    /// Knows agents by these presets, in place of the built-in ones alone.
    #[must_use]
    pub fn presets(self, presets: Presets) -> Self {
        Self { presets, ..self }
    }

    /// Fails the task if the agent takes longer than this over any request but a prompt.
    #[must_use]
    pub fn patience(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// Fails the task if the agent says nothing for so long in a turn, with no tool call unfinished.
    #[must_use]
    pub fn silence(self, silence: Duration) -> Self {
        Self { silence, ..self }
    }

    /// Waits about this long after a rate limit, an overload or a network error. Each further wait is
    /// twice as long, up to two minutes.
    #[must_use]
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.backoff = Retry::new(delay, self.backoff.limit);
        self
    }

    /// Leaves the task resumable once such faults have lasted this long, with no tool call between.
    #[must_use]
    pub fn retry_for(mut self, limit: Duration) -> Self {
        self.backoff.limit = limit;
        self
    }

    /// A preset that has left the settings since the spawn leaves its agent to be recognised.
    fn named_preset(&self, plan: &Plan) -> Option<Preset> {
        self.presets.all().remove(plan.agent.as_ref()?)
    }

    /// The preset that the plan's agent probably has, before it has spoken.
    fn expected_preset(&self, plan: &Plan) -> Option<Preset> {
        self.named_preset(plan).or_else(|| self.presets.of_program(plan.command.first()?))
    }

    fn start_error(&self, plan: &Plan, error: HostError) -> AgentError {
        match (&error, self.expected_preset(plan).and_then(|preset| preset.install)) {
            (HostError::Launch(LaunchError::NotFound { .. }), Some(install)) => {
                AgentError::NotInstalled(NotInstalled { error, install }.into())
            }
            _ => error.into(),
        }
    }

    /// Starts an agent that runs no turn, for a fork.
    async fn start_for(&self, branch: &Branch) -> Result<Agent, AgentError> {
        let start = workers::command(&branch.plan, &branch.workspace)?;
        let start = start.label(workers::LABEL, branch.child).remove_at_exit(true);
        let mut agent = Agent::start(self, &branch.plan, start, &mut Vec::new()).await?;
        agent.prepare(&branch.workspace).await.map(|()| agent)
    }
}

#[async_trait]
impl Executor for AcpExecutor {
    /// Only the agent knows its options, so those are checked as it starts.
    async fn check(&self, plan: &Plan, workspace: &Path) -> Result<(), BoxError> {
        if let Err(error) = workers::check(plan, workspace).await {
            return Err(match self.start_error(plan, *error.downcast()?) {
                AgentError::NotInstalled(missing) => missing,
                AgentError::Host(error) => error.into(),
                other => other.into(),
            });
        }
        Ok(mcp::servers(&plan.mcp).await.map(drop)?)
    }

    fn measures(&self, budget: Budget) -> bool {
        matches!(budget, Budget::Tools | Budget::Tokens)
    }

    async fn open(&self, task: &Assignment) -> Result<Box<dyn Session>, Fault> {
        let state = task.conversation_note().get().await?.unwrap_or_default();
        Ok(Box::new(AcpSession::new(self.clone(), state)))
    }

    async fn clean_up(&self, task: &Assignment) -> Result<(), BoxError> {
        match task.conversation_note().get().await? {
            Some(ConversationState { agent: Some(id), .. }) => {
                retire::retire_for(&*self.host, task, &id).await
            }
            Some(_) | None => Ok(()),
        }
    }

    async fn purge(&self, task: TaskId) -> Result<(), BoxError> {
        retire::purge(&*self.host, ROLE, task).await
    }

    /// The agent copies its session now, since the source may be continued before the fork is.
    async fn branch(&self, branch: &mut Branch) -> Result<(), BoxError> {
        let state = branch.source_note::<ConversationState>()?.unwrap_or_default();
        let Some(source) = state.session.filter(|_| !branch.turns.is_empty()) else {
            return Ok(());
        };
        if !branch.is_whole {
            let kept = branch.turns.len();
            return Err(format!(
                "an ACP agent can copy only the whole of its session, which has gone past turn {kept}"
            )
            .into());
        }
        let mut agent = self.start_for(branch).await?;
        let copy = agent.fork(&source).await;
        agent.shut_down(&*self.host, copy.as_deref().ok()).await;
        let copy = copy?;

        // Some agents keep a copy only in memory, so another process has to find it.
        let mut agent = self.start_for(branch).await?;
        let found = agent.resume(&copy, &mut Replay::default()).await;
        agent.shut_down(&*self.host, found.is_ok().then_some(&copy)).await;
        found.map_err(|error| AgentError::ForkLost(error.into()))?;
        let (session, totals) = (Some(copy), state.totals);
        branch.set_note(&ConversationState { session, totals, ..ConversationState::default() })
    }
}

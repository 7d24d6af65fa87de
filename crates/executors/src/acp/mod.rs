//! Turns that are prompts to an agent which speaks the Agent Client Protocol.

mod agent;
mod link;
mod options;
mod permission;
mod pipes;
mod prompt;
mod transcript;
mod trouble;

use std::path::Path;
use std::time::Duration;

use agent_client_protocol::v1::schema::SessionId;
use exeunt_attach::limits::STOP_GRACE;
use exeunt_attach::{
    Answer, Assignment, BoxError, Branch, Budget, Event, Executor, Fault, Plan, Session, TaskId,
    Turn, async_trait,
};
use exeunt_detached::{describe, ignore, report};
use exeunt_host::evidence::WorkerId;
use exeunt_host::{Host, LocalHost};
use serde::{Deserialize, Serialize};

use self::agent::Agent;
use self::prompt::Ended;
use self::trouble::Trouble;
use crate::{retire, workers};

/// Begins the name of an agent's worker.
const ROLE: &str = "agent";

/// How long an agent has to exit by itself, and so save its session, once its input has ended.
const FAREWELL: Duration = Duration::from_secs(3);

/// Runs the plan's command as an agent on its standard streams, and each turn as a prompt to it.
///
/// One agent serves all the turns of one attach. It is a worker, so the next executor can end it if
/// this one dies. The conversation is one session of the agent's, which each later agent resumes.
///
/// | Option | Sets |
/// |---|---|
/// | [`Plan::MODEL`], [`Plan::EFFORT`], [`Plan::MODE`] | the session's option of that category, or its mode |
/// | [`Plan::SYSTEM_PROMPT`] | an addition to the agent's system prompt |
/// | any other | the session's option with that id |
///
/// A turn's tokens are the most that the agent reports: in its context, or in all as the turn ends.
/// A task with a token budget fails if it reports neither.
#[derive(Debug, Clone)]
pub struct AcpExecutor {
    host: LocalHost,
    patience: Duration,
    silence: Duration,
}

impl AcpExecutor {
    /// The name to [register](exeunt_attach::Tasks::with_executor) it under.
    pub const NAME: &str = "acp";
    /// See [`patience`](Self::patience).
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
    /// See [`silence`](Self::silence).
    pub const DEFAULT_SILENCE: Duration = Duration::from_secs(15 * 60);

    /// Every process that executes a task must be given a host in the same directory.
    pub fn new(host: LocalHost) -> Self {
        Self { host, patience: Self::DEFAULT_PATIENCE, silence: Self::DEFAULT_SILENCE }
    }

    /// A plan whose agent is this program with these arguments. No shell is involved.
    pub fn plan(command: impl IntoIterator<Item: Into<String>>) -> Plan {
        workers::plan(Self::NAME, command)
    }

    /// Fails the task if the agent takes longer than this over any request but a prompt.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Fails the task if the agent says nothing for so long in a turn, with no tool call unfinished.
    #[must_use]
    pub fn silence(self, silence: Duration) -> Self {
        Self { silence, ..self }
    }

    /// Ends the agent's input, and after a while the agent.
    async fn dismiss(&self, agent: Agent) {
        let id = agent.hang_up();
        let exited = tokio::time::timeout(FAREWELL, self.host.wait(&id)).await;
        ignore(exited, "one that stays is stopped");
        report(retire::retire(&self.host, &id, false).await, "end an agent");
    }
}

/// A conversation's note.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Seat {
    /// The agent that was started last. It is noted first, so none runs that nobody could find.
    agent: Option<WorkerId>,
    session: Option<String>,
}

#[async_trait]
impl Executor for AcpExecutor {
    /// Only the agent knows its options, so those are checked as it starts.
    async fn check(&self, plan: &Plan, workspace: &Path) -> Result<(), BoxError> {
        workers::check(plan, workspace).await
    }

    fn measures(&self, budget: Budget) -> bool {
        matches!(budget, Budget::Tools | Budget::Tokens)
    }

    async fn open(&self, _: &Assignment) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(Sitting { executor: self.clone(), agent: None }))
    }

    async fn clean_up(&self, task: &Assignment) -> Result<(), BoxError> {
        match task.conversation_note().get().await? {
            Some(Seat { agent: Some(id), .. }) => retire::retire_for(&self.host, task, &id).await,
            Some(_) | None => Ok(()),
        }
    }

    async fn purge(&self, task: TaskId) -> Result<(), BoxError> {
        retire::purge(&self.host, ROLE, task).await
    }

    /// The agent copies its session now, since the source may be continued before the fork is.
    async fn branch(&self, branch: &mut Branch) -> Result<(), BoxError> {
        let session = branch.source_note::<Seat>()?.and_then(|seat| seat.session);
        let Some(source) = session.filter(|_| !branch.turns.is_empty()) else { return Ok(()) };
        if !branch.is_whole {
            let kept = branch.turns.len();
            return Err(format!(
                "an ACP agent can copy only the whole of its session, which has gone past turn {kept}"
            )
            .into());
        }
        let start = workers::command(&branch.plan, &branch.workspace)?;
        let start = start.label(workers::LABEL, branch.child).remove_at_exit(true);
        let mut agent = Agent::start(&self.host, start, self.patience).await?;
        let copy = agent.fork(source.into(), &branch.plan, &branch.workspace).await;
        self.dismiss(agent).await;
        branch.set_note(&Seat { agent: None, session: Some(copy?.to_string()) })
    }
}

/// One attach. Its agent is started by the first turn, and again if one had to be ended.
struct Sitting {
    executor: AcpExecutor,
    agent: Option<Agent>,
}

#[async_trait]
impl Session for Sitting {
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        let (mut agent, session) = match self.agent.take().and_then(Agent::in_session) {
            Some(ready) => ready,
            None => tokio::select! {
                ready = self.convene(turn) => ready?,
                _ = turn.stopped() => return self.expel(turn, Ok(Answer::stopped(""))).await,
            },
        };
        match prompt::run(&mut agent, &session, turn, self.executor.silence).await {
            Ended::Heard(answer) => {
                self.agent = Some(agent);
                answer.map_err(Trouble::into_fault)
            }
            Ended::Unheard(answer) => {
                drop(agent);
                self.expel(turn, answer.map_err(Trouble::into_fault)).await
            }
        }
    }

    async fn close(self: Box<Self>) {
        if let Some(agent) = self.agent {
            self.executor.dismiss(agent).await;
        }
    }
}

impl Sitting {
    /// Starts an agent, and has it take up the conversation with the task's options.
    async fn convene(&mut self, turn: &Turn) -> Result<(Agent, SessionId), Fault> {
        let (task, AcpExecutor { host, patience, .. }) = (turn.task(), &self.executor);
        let note = task.conversation_note();
        let mut seat: Seat = note.get().await?.unwrap_or_default();
        if let Some(earlier) = &seat.agent {
            if turn.attempt() > 1 {
                retire::require_gone(host, task.id(), earlier).await.map_err(Fault::Lack)?;
            }
            retire::retire_for(host, task, earlier).await.map_err(Fault::Lack)?;
        }
        // While we are here, we keep the deadline ourselves and let the agent end its turn.
        let start = workers::for_task(ROLE, task, STOP_GRACE).map_err(Fault::Lack)?;
        seat.agent = Some(start.id().clone());
        note.set(&seat).await?;

        let ready = async {
            let mut agent = Agent::start(host, start, *patience).await?;
            let session = take_up(&mut agent, seat.session.clone().map(Into::into), turn).await?;
            Ok::<_, Trouble>((agent, session))
        };
        let (agent, session) = match ready.await {
            Ok(ready) => ready,
            Err(trouble) => return self.expel(turn, Err(trouble.into_fault())).await,
        };
        if seat.session.as_deref() != Some(&*session.0) {
            note.set(&Seat { session: Some(session.to_string()), ..seat }).await?;
        }
        Ok((agent, session))
    }

    /// Ends an agent that may still be at work, before anything is said of its turn.
    async fn expel<T>(&mut self, turn: &Turn, result: Result<T, Fault>) -> Result<T, Fault> {
        self.executor.clean_up(turn.task()).await.map_err(Fault::Lack).and(result)
    }
}

/// Resumes the conversation's session. Until a turn is committed, a new one does as well.
async fn take_up(
    agent: &mut Agent,
    session: Option<SessionId>,
    turn: &Turn,
) -> Result<SessionId, Trouble> {
    let (plan, workspace) = (turn.task().plan(), turn.task().workspace());
    if let Some(session) = session {
        match agent.resume(session, plan, workspace).await {
            Err(trouble @ Trouble::CannotResume(_)) if turn.history().is_empty() => {
                let text = format!("{}, so it begins anew", describe(&trouble));
                turn.emit(Event::Notice { text }).await;
            }
            resumed => return resumed,
        }
    }
    agent.begin(plan, workspace).await
}

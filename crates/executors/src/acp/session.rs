//! One attach: starting its agent, and running each turn until it ends or has to wait for the user.

use std::collections::BTreeMap;

use exeunt_attach::limits::STOP_GRACE;
use exeunt_attach::{
    Answer, Event, Executor, Fault, MessageId, Session, TaskId, Turn, async_trait,
};
use exeunt_detached::describe;
use exeunt_host_api::evidence::WorkerId;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::agent::{Agent, ask_env, must_ask};
use super::error::{AgentError, Remedy};
use super::meter::Totals;
use super::prompt::{End, Prompt};
use super::replay::Replay;
use super::reply::Reply;
use super::transcript::Transcript;
use super::{AcpExecutor, ROLE};
use crate::{retire, workers};

/// Sent in place of the turn's message once its tools have begun, so that they are not run again.
const CONTINUE: &str = "A temporary error interrupted you. Continue from where you stopped, and do \
                        not repeat any step that is done.";

const DECIDES_BY_ITSELF: &str = "this agent decides by itself when to ask for permission, so \
                                 --approve answers only what it does ask";

/// A conversation's note.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ConversationState {
    /// The agent that was started last. It is noted first, so none runs that nobody could find.
    pub agent: Option<WorkerId>,
    pub session: Option<String>,
    pub totals: Totals,
    /// The turn that an error interrupted after its tools had begun. It is continued, not asked again.
    pub interrupted: Option<(TaskId, MessageId)>,
}

/// The agent is started by the first turn, and again if one had to be ended.
pub(super) struct AcpSession {
    executor: AcpExecutor,
    /// The agent, and the id of its open session.
    ready: Option<(Agent, String)>,
    state: ConversationState,
    /// What `state` was when it was last written.
    saved: ConversationState,
}

#[async_trait]
impl Session for AcpSession {
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        let mut transcript = Transcript::new(turn, self.state.totals);
        let end = self.run_with_retries(turn, &mut transcript).await;
        if !matches!(end, Err(Fault::Lack(_))) {
            (self.state.totals, self.state.interrupted) = (transcript.meter.totals, None);
        }
        self.save(turn).await?;
        let text = transcript.reply.text;
        Ok(match end? {
            End::Complete => Answer::complete(text),
            End::Stopped | End::CancelIgnored => Answer::stopped(text),
            End::By(cause) => Answer::stopped_by(cause, text),
        })
    }

    async fn close(self: Box<Self>) {
        if let Some((agent, session)) = self.ready {
            agent.shut_down(&*self.executor.host, Some(&session)).await;
        }
    }
}

impl AcpSession {
    pub(super) fn new(executor: AcpExecutor, state: ConversationState) -> Self {
        Self { executor, ready: None, saved: state.clone(), state }
    }

    async fn save(&mut self, turn: &Turn) -> Result<(), exeunt_attach::Error> {
        if self.state != self.saved {
            turn.task().conversation_note().set(&self.state).await?;
            self.saved = self.state.clone();
        }
        Ok(())
    }

    async fn run_with_retries<'t>(
        &mut self,
        turn: &'t Turn,
        transcript: &mut Transcript<'t>,
    ) -> Result<End, Fault> {
        let mut backoff = self.executor.backoff;
        loop {
            let calls_before = transcript.calls;
            let tried = self.try_turn(turn, transcript).await;
            // An agent that may still be at work is ended before anything is said of its turn.
            if self.ready.is_none() {
                self.executor.clean_up(turn.task()).await.map_err(Fault::Lack)?;
            }
            let error = match tried {
                Ok(end) => return Ok(end),
                Err(error) => error,
            };
            match transcript.calls {
                // The message will be asked again.
                0 => transcript.reply = Reply::default(),
                // That is half a message, or the error's own text.
                _ => drop(transcript.reply.take_open_message()),
            }
            if transcript.calls > calls_before {
                backoff = self.executor.backoff;
                if self.ready.is_some() && error.remedy() != Remedy::None {
                    self.state.interrupted = Some((turn.task().id(), turn.message()));
                    self.save(turn).await?;
                }
            }
            let (Remedy::Wait, Some(cause)) = (error.remedy(), error.words()) else {
                return Err(error.into());
            };
            match backoff.next(Instant::now()) {
                Some(delay) => turn.back_off(cause.to_string(), delay).await?,
                None => return Err(AgentError::GaveUp(backoff.limit, error.into()).into()),
            }
            if turn.stop().is_some() {
                return Ok(End::Stopped);
            }
        }
    }

    /// Leaves the agent in place only if it has answered, and can take another prompt.
    async fn try_turn<'t>(
        &mut self,
        turn: &'t Turn,
        transcript: &mut Transcript<'t>,
    ) -> Result<End, AgentError> {
        let mut replay = Replay::default();
        let (mut agent, session) = match self.ready.take() {
            Some(ready) => ready,
            None => tokio::select! {
                ready = self.start(turn, &mut replay) => ready?,
                _ = turn.stopped() => return Ok(End::Stopped),
            },
        };
        let is_continued = self.state.interrupted == Some((turn.task().id(), turn.message()));
        let text = if is_continued { CONTINUE } else { turn.input() };
        let silence = self.executor.silence;
        let prompt =
            Prompt { agent: &mut agent, session: &session, replay, turn, transcript, silence };
        let end = prompt.run(text).await;

        let has_answered = match &end {
            Ok(end) => !matches!(end, End::CancelIgnored),
            Err(error) => {
                !matches!(error, AgentError::Broken(_) | AgentError::Host(_) | AgentError::Task(_))
            }
        };
        let left_for =
            transcript.mode.take().filter(|now| agent.ask_mode().is_some_and(|it| it != now));
        if let Some(mode) = left_for.filter(|_| has_answered) {
            let text = format!(
                "the agent changed to its mode {mode:?}, and is put back in the one that asks"
            );
            transcript.notice(text).await;
            agent.configure(&session).await?;
        }
        self.ready = has_answered.then_some((agent, session));
        end
    }

    /// Starts an agent, and has it take up the conversation with the task's options.
    async fn start(
        &mut self,
        turn: &Turn,
        replay: &mut Replay,
    ) -> Result<(Agent, String), AgentError> {
        let plan = turn.task().plan();
        let variables = ask_env(&self.executor.expected_preset(plan).unwrap_or_default(), plan);
        let mut agent = self.start_process(turn, &variables).await?;
        // It was recognised only by what it said, and needs other variables in order to ask.
        let needed = ask_env(&agent.preset, plan);
        if needed != variables {
            drop(agent);
            agent = self.start_process(turn, &needed).await?;
        }
        if must_ask(plan) && agent.preset.ask_mode.is_none() && agent.preset.ask_env.is_none() {
            turn.emit(Event::warning(DECIDES_BY_ITSELF)).await;
        }
        let session = self.open_session(&mut agent, turn, replay).await;
        for text in agent.connection.take_notices() {
            turn.emit(Event::Notice { text }).await;
        }
        let session = session?;
        self.state.session = Some(session.clone());
        self.save(turn).await?;
        Ok((agent, session))
    }

    async fn start_process(
        &mut self,
        turn: &Turn,
        variables: &BTreeMap<String, String>,
    ) -> Result<Agent, AgentError> {
        let (task, host) = (turn.task(), &*self.executor.host);
        if let Some(earlier) = &self.state.agent {
            if turn.attempt() > 1 {
                retire::require_gone(host, task.id(), earlier).await?;
            }
            retire::retire_for(host, task, earlier).await?;
        }
        // While we are here, we keep the deadline ourselves and let the agent end its turn.
        let mut start = workers::for_task(ROLE, task, STOP_GRACE)?;
        for (name, value) in variables {
            start = start.env(name, value);
        }
        self.state.agent = Some(start.id().clone());
        self.save(turn).await?;

        let mut notices = Vec::new();
        let agent = Agent::start(&self.executor, task.plan(), start, &mut notices).await;
        for text in notices {
            turn.emit(Event::Notice { text }).await;
        }
        agent
    }

    /// Resumes the conversation's session. Until a turn is committed, a new one does as well.
    async fn open_session(
        &mut self,
        agent: &mut Agent,
        turn: &Turn,
        replay: &mut Replay,
    ) -> Result<String, AgentError> {
        agent.prepare(turn.task().workspace()).await?;
        let mut resumed = self.state.session.clone();
        if let Some(session) = &resumed {
            *replay = Replay::of(turn.history());
            match agent.resume(session, replay).await {
                Err(error @ AgentError::CannotResume(_)) if turn.history().is_empty() => {
                    let text = format!("{}, so it begins anew", describe(&error));
                    turn.emit(Event::Notice { text }).await;
                    (resumed, self.state.interrupted) = (None, None);
                }
                other => other?,
            }
        }
        replay.wait_out(&mut agent.connection).await?;
        let session = match resumed {
            Some(session) => session,
            None => agent.new_session().await?,
        };
        agent.check_trust(&session).await?;
        agent.configure(&session).await?;
        Ok(session)
    }
}

//! One agent process, from its start until it has a session with the plan's options.

use std::path::Path;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, AuthMethod, BooleanConfigOptionCapabilities, ClientCapabilities,
    ClientSessionCapabilities, ForkSessionRequest, Implementation, InitializeRequest,
    LoadSessionRequest, NewSessionRequest, NoticeCapabilities, ResumeSessionRequest,
    SessionConfigOptionsCapabilities, SessionId, SystemPrompt,
};
use exeunt_attach::Plan;
use exeunt_host::evidence::WorkerId;
use exeunt_host::{Host, HostError, LocalHost, Start, View};

use super::link::Link;
use super::options::{self, Offer};
use super::trouble::Trouble;

/// The task's journal is the transcript. This much of the raw protocol is kept to debug an agent by.
const LOG_LIMIT: u64 = 1 << 20;

pub(super) struct Agent {
    pub link: Link,
    id: WorkerId,
    can: AgentCapabilities,
    session: Option<SessionId>,
}

impl Agent {
    /// If this is dropped, or this process dies, the agent finds its input at an end.
    pub(super) async fn start(
        host: &LocalHost,
        start: Start,
        patience: Duration,
    ) -> Result<Self, Trouble> {
        // Its tools must not go on without it, beside those of the next agent.
        let start = start.pipes_with_input().kill_rest(true).log_limit(LOG_LIMIT);
        let started = host.start(start.attached(View::default())).await?;
        let id = started.worker.id;
        let streams = started.attachment.ok_or_else(|| HostError::Orphaned(id.clone()))?;
        let mut link = Link::over(streams, patience).await?;

        let greeting = link.call(greeting()).await?;
        link.logins = greeting.auth_methods.iter().map(login).collect();
        Ok(Self { link, id, can: greeting.agent_capabilities, session: None })
    }

    pub(super) fn in_session(self) -> Option<(Self, SessionId)> {
        self.session.clone().map(|session| (self, session))
    }

    pub(super) fn hang_up(self) -> WorkerId {
        self.id
    }

    pub(super) async fn begin(&mut self, plan: &Plan, cwd: &Path) -> Result<SessionId, Trouble> {
        let request = NewSessionRequest::new(cwd).system_prompt(self.system_prompt(plan)?);
        let new = self.link.call(request).await?;
        self.enter(new.session_id, Offer::new(new.config_options, new.modes), plan).await
    }

    /// A load replays the whole session, so it is only for an agent that cannot resume.
    pub(super) async fn resume(
        &mut self,
        session: SessionId,
        plan: &Plan,
        cwd: &Path,
    ) -> Result<SessionId, Trouble> {
        let system = self.system_prompt(plan)?;
        let offer = if self.can.session_capabilities.resume.is_some() {
            let request = ResumeSessionRequest::new(session.clone(), cwd).system_prompt(system);
            self.link.call(request).await.map(|it| Offer::new(it.config_options, it.modes))
        } else if self.can.load_session {
            let request = LoadSessionRequest::new(session.clone(), cwd).system_prompt(system);
            self.link.call(request).await.map(|it| Offer::new(it.config_options, it.modes))
        } else {
            Err(Trouble::Lacks("session/resume or session/load"))
        };
        let offer = offer.map_err(|trouble| match trouble {
            Trouble::Refused { .. } | Trouble::Lacks(_) => Trouble::CannotResume(trouble.into()),
            other => other,
        })?;
        self.enter(session, offer, plan).await
    }

    pub(super) async fn fork(
        &mut self,
        source: SessionId,
        plan: &Plan,
        cwd: &Path,
    ) -> Result<SessionId, Trouble> {
        if self.can.session_capabilities.fork.is_none() {
            return Err(Trouble::Lacks("session/fork"));
        }
        let request = ForkSessionRequest::new(source, cwd).system_prompt(self.system_prompt(plan)?);
        Ok(self.link.call(request).await?.session_id)
    }

    async fn enter(
        &mut self,
        session: SessionId,
        offer: Offer,
        plan: &Plan,
    ) -> Result<SessionId, Trouble> {
        options::apply(&mut self.link, &session, offer, plan).await?;
        Ok(self.session.insert(session).clone())
    }

    fn system_prompt(&self, plan: &Plan) -> Result<Option<SystemPrompt>, Trouble> {
        let Some(text) = plan.options.get(Plan::SYSTEM_PROMPT) else { return Ok(None) };
        if self.can.session_capabilities.system_prompt.is_none() {
            return Err(Trouble::Option("it takes no system prompt".to_owned()));
        }
        Ok(Some(SystemPrompt::new(vec![text.clone().into()])))
    }
}

/// We lend the agent neither files nor terminals. It runs in the workspace, and has its own.
fn greeting() -> InitializeRequest {
    let booleans =
        SessionConfigOptionsCapabilities::new().boolean(BooleanConfigOptionCapabilities::new());
    let session = ClientSessionCapabilities::new()
        .config_options(booleans)
        .notices(NoticeCapabilities::new());
    InitializeRequest::new(ProtocolVersion::V1)
        .client_capabilities(ClientCapabilities::new().session(session))
        .client_info(Implementation::new("exeunt", env!("CARGO_PKG_VERSION")))
}

fn login(method: &AuthMethod) -> String {
    method.description().unwrap_or(method.name()).to_owned()
}

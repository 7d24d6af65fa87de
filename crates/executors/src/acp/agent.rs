//! One agent process, from its start until it has a session with the plan's options.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::time::Duration;

use agent_client_protocol_schema::v1::{AgentCapabilities, InitializeResponse, SystemPrompt};
use exeunt_attach::{Approve, Plan};
use exeunt_detached::{ignore, report};
use exeunt_host_api::evidence::WorkerId;
use exeunt_host_api::{Host, HostError, Start, View};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::connection::Connection;
use super::error::{AgentError, Remedy};
use super::login::Logins;
use super::options::Offer;
use super::replay::Replay;
use super::{AcpExecutor, mcp};
use crate::presets::Preset;
use crate::retire::retire;

const PROTOCOL_VERSION: u16 = 1;

/// The task's journal is the transcript. This much of the raw protocol is kept to debug an agent by.
const LOG_LIMIT: u64 = 1 << 20;

/// How long an agent has to save its session, once it is told to close it or its input has ended.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Agent {
    pub connection: Connection,
    /// Its preset, which is empty unless it was named or has been recognised.
    pub preset: Preset,
    pub logins: Logins,
    /// What the open session can set.
    offer: Option<Offer>,
    id: WorkerId,
    can: AgentCapabilities,
    plan: Plan,
    /// The parameters that every request to open a session has.
    setup: Value,
}

/// Whether the agent is to be made to ask before it acts.
pub(super) fn must_ask(plan: &Plan) -> bool {
    plan.approve != Approve::Always && !plan.options.contains_key(Plan::MODE)
}

/// The variables that make the agent of that preset ask, unless the plan approves everything.
///
/// They are set even if the user chose a mode, since such an agent's modes do not say when it asks.
pub(super) fn ask_env(preset: &Preset, plan: &Plan) -> BTreeMap<String, String> {
    let wanted = preset.ask_env.clone().filter(|_| plan.approve != Approve::Always);
    let over_inherited = |(name, ours): (String, String)| {
        let object = |text: &str| serde_json::from_str::<Map<String, Value>>(text).ok();
        let inherited = env::var(&name).ok().as_deref().and_then(object);
        let Some((mut merged, ours)) = inherited.zip(object(&ours)) else { return (name, ours) };
        merged.extend(ours);
        (name, Value::from(merged).to_string())
    };
    wanted.into_iter().flatten().map(over_inherited).collect()
}

impl Agent {
    /// Starts an agent, and waits for its answer to `initialize`. `notices` gets what there is to
    /// journal by then, even after a failure.
    ///
    /// If this is dropped, or this process dies, the agent finds its input at an end.
    pub(super) async fn start(
        executor: &AcpExecutor,
        plan: &Plan,
        start: Start,
        notices: &mut Vec<String>,
    ) -> Result<Self, AgentError> {
        // Its tools must not go on without it, beside those of the next agent.
        let start = start.pipes_with_input().kill_rest(true).log_limit(LOG_LIMIT);
        let started = executor.host.start(start.attached(View::default())).await;
        let started = started.map_err(|error| executor.start_error(plan, error))?;
        let id = started.worker.id;
        let streams = started.attachment.ok_or_else(|| HostError::Orphaned(id.clone()))?;
        let mut connection = Connection::new(streams, executor.request_timeout);

        // We offer the agent neither files nor terminals. It runs in the workspace, and has its own.
        let params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientInfo": {"name": "exeunt", "version": env!("CARGO_PKG_VERSION")},
            "clientCapabilities": {
                // Without this, Claude Code does not say how to log in.
                "auth": {"terminal": true},
                "session": {"configOptions": {"boolean": {}}, "notices": {}},
            },
        });
        let greeting = connection.call::<Value>("initialize", params).await;
        notices.extend(connection.take_notices());
        let greeting = greeting?;
        let version = &greeting["protocolVersion"];
        if *version != PROTOCOL_VERSION {
            return Err(connection.failure(format!(
                "speaks protocol version {version}, and this program speaks {PROTOCOL_VERSION}"
            )));
        }

        let own_name = greeting["agentInfo"]["name"].as_str().unwrap_or_default();
        let recognised = executor.presets.recognise(own_name).unwrap_or_default();
        let preset = executor.named_preset(plan).unwrap_or_default().or(recognised);
        let logins = Logins::new(&greeting["authMethods"], plan);
        let can =
            connection.parse::<InitializeResponse>("initialize", greeting)?.agent_capabilities;
        let (plan, setup) = (plan.clone(), Value::Null);
        Ok(Self { connection, preset, logins, offer: None, id, can, plan, setup })
    }

    /// Reads the MCP files, and logs in if the plan names a method. This comes before any session.
    pub(super) async fn prepare(&mut self, workspace: &Path) -> Result<(), AgentError> {
        let servers = mcp::servers(&self.plan.mcp).await?;
        let transports =
            [("http", self.can.mcp_capabilities.http), ("sse", self.can.mcp_capabilities.sse)];
        for (transport, _) in transports.iter().filter(|(_, is_offered)| !is_offered) {
            if let Some(server) = servers.iter().find(|server| server["type"] == *transport) {
                let name = &server["name"];
                return Err(AgentError::Option(format!(
                    "it takes no MCP server over {transport}, as {name} is"
                )));
            }
        }
        self.setup = json!({"cwd": workspace.to_string_lossy(), "mcpServers": servers});
        if let Some(text) = self.plan.options.get(Plan::SYSTEM_PROMPT) {
            if self.can.session_capabilities.system_prompt.is_some() {
                self.setup["systemPrompt"] = json!(SystemPrompt::new(vec![text.clone().into()]));
            } else if self.preset.system_prompt_in_meta == Some(true) {
                self.setup["_meta"] = json!({"systemPrompt": {"append": text}});
            } else {
                return Err(AgentError::Option("it takes no system prompt".to_owned()));
            }
        }
        match &self.plan.auth {
            Some(method) => self.logins.authenticate(&mut self.connection, method).await,
            None => Ok(()),
        }
    }

    pub(super) async fn new_session(&mut self) -> Result<String, AgentError> {
        let opened = self.open("session/new", None, |_| {}).await?;
        self.session_id("session/new", &opened)
    }

    /// A load replays the whole session, so it is only for an agent that cannot resume.
    pub(super) async fn resume(
        &mut self,
        session: &str,
        replay: &mut Replay,
    ) -> Result<(), AgentError> {
        let resumed = if self.can.session_capabilities.resume.is_some() {
            replay.expect_none();
            self.open("session/resume", Some(session), |_| {}).await
        } else if self.can.load_session {
            self.open("session/load", Some(session), |update| replay.skip(update)).await
        } else {
            Err(AgentError::Lacks("session/resume or session/load"))
        };
        resumed.map(drop).map_err(|error| match error {
            AgentError::Refused { .. } | AgentError::Lacks(_) if error.remedy() == Remedy::None => {
                AgentError::CannotResume(error.into())
            }
            other => other,
        })
    }

    pub(super) async fn fork(&mut self, source: &str) -> Result<String, AgentError> {
        if self.can.session_capabilities.fork.is_none() {
            return Err(AgentError::Lacks("session/fork"));
        }
        let opened = self.open("session/fork", Some(source), |_| {}).await?;
        self.session_id("session/fork", &opened)
    }

    fn session_id(&self, method: &str, opened: &Value) -> Result<String, AgentError> {
        self.connection.parse(method, opened["sessionId"].clone())
    }

    /// Opens a session, after a login if the agent wants one and that needs no person.
    async fn open(
        &mut self,
        method: &'static str,
        session: Option<&str>,
        mut see: impl FnMut(&Value),
    ) -> Result<Value, AgentError> {
        let mut params = self.setup.clone();
        if let Some(session) = session {
            params["sessionId"] = session.into();
        }
        let mut opened = self.connection.call_seeing::<Value>(method, &params, &mut see).await;
        if opened.as_ref().is_err_and(|error| error.remedy() == Remedy::LogIn)
            && let Some(login) = self.logins.unattended(&self.preset)
            && self.plan.auth.is_none()
            && self.may_replace_login().await
        {
            self.logins.authenticate(&mut self.connection, &login).await?;
            opened = self.connection.call_seeing(method, &params, see).await;
        }
        let opened = opened.map_err(|error| self.logins.advise(error))?;
        let session = self.connection.parse(method, opened.clone())?;
        self.offer = Some(Offer { session, models: opened["models"].clone() });
        Ok(opened)
    }

    /// Where a login discards any other, the agent must first open a session without one. That shows
    /// that the user has not chosen another method, whose credentials may only have expired.
    async fn may_replace_login(&mut self) -> bool {
        !self.preset.login.as_ref().is_some_and(|login| login.replaces_others)
            || self.connection.call::<IgnoredAny>("session/new", &self.setup).await.is_ok()
    }

    /// The mode that makes it ask, if the plan needs it to.
    pub(super) fn ask_mode(&self) -> Option<&str> {
        self.preset.ask_mode.as_deref().filter(|_| must_ask(&self.plan))
    }

    /// Sets the plan's options in the open session, and the mode that makes the agent ask.
    pub(super) async fn configure(&mut self, session: &str) -> Result<(), AgentError> {
        let mut options = self.plan.options.clone();
        options.extend(self.ask_mode().map(|mode| (Plan::MODE.to_owned(), mode.to_owned())));
        match &mut self.offer {
            Some(offer) => offer.apply(&mut self.connection, session, &options).await,
            None => Ok(()),
        }
    }

    /// Fails if the agent has dropped the plan's MCP servers, for want of trust in the workspace.
    pub(super) async fn check_trust(&mut self, session: &str) -> Result<(), AgentError> {
        let modes = self.offer.as_ref().and_then(|offer| offer.session.modes.as_ref());
        let trusted = self.preset.trusted_mode.as_deref().filter(|_| !self.plan.mcp.is_empty());
        let (Some(trusted), Some(modes)) = (trusted, modes) else { return Ok(()) };
        for mode in [trusted, &modes.current_mode_id.0] {
            let params = json!({"sessionId": session, "modeId": mode});
            match self.connection.call::<IgnoredAny>("session/set_mode", params).await {
                Err(AgentError::Refused { error, .. }) if mode == trusted => {
                    return Err(AgentError::Option(format!(
                        "it starts MCP servers only in a folder that it trusts; trust this one in its own UI ({error})"
                    )));
                }
                other => other.map(drop)?,
            }
        }
        Ok(())
    }

    /// Lets the agent save its session, and then retires its worker.
    pub(super) async fn shut_down(mut self, host: &dyn Host, session: Option<&str>) {
        let saved = async {
            if let Some(session) = session.filter(|_| self.can.session_capabilities.close.is_some())
            {
                let params = json!({"sessionId": session});
                if self.connection.call::<IgnoredAny>("session/close", params).await.is_ok() {
                    return;
                }
            }
            drop(self.connection);
            ignore(host.wait(&self.id).await, "the stop that follows reports it");
        };
        ignore(tokio::time::timeout(EXIT_TIMEOUT, saved).await, "an agent that stays is stopped");
        report(retire(host, &self.id, false).await, "end an agent");
    }
}

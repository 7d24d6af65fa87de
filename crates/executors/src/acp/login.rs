//! Logging an agent in where that needs no person, and otherwise saying how to.

use std::env;

use exeunt_attach::Plan;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::error::{AgentError, Remedy};
use crate::presets::Preset;

/// A way to log in, as an agent lists it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Method {
    id: String,
    name: String,
    description: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    /// For the type `terminal`, what a person adds to the agent's command.
    args: Vec<String>,
    /// For the type `env_var`.
    vars: Vec<Variable>,
}

#[derive(Debug, Deserialize)]
struct Variable {
    name: String,
    #[serde(default)]
    optional: bool,
}

/// The methods that one agent offers.
#[derive(Debug)]
pub(super) struct Logins {
    methods: Vec<Method>,
    command: Vec<String>,
}

impl Logins {
    pub(super) fn new(listed: &Value, plan: &Plan) -> Self {
        let methods = listed.as_array().into_iter().flatten().flat_map(Method::deserialize);
        Self { methods: methods.collect(), command: plan.command.clone() }
    }

    /// The method that needs no person, if what it reads is in the environment.
    pub(super) fn unattended(&self, preset: &Preset) -> Option<String> {
        let is_set = |name: &String| env::var_os(name).is_some_and(|value| !value.is_empty());
        let is_usable = |method: &&Method| match &preset.login {
            Some(login) => {
                method.id == login.method && (login.env.is_empty() || login.env.iter().any(is_set))
            }
            None => {
                let has_all = method.vars.iter().all(|it| it.optional || is_set(&it.name));
                method.kind.as_deref() == Some("env_var") && !method.vars.is_empty() && has_all
            }
        };
        self.methods.iter().find(is_usable).map(|method| method.id.clone())
    }

    pub(super) async fn authenticate(
        &self,
        agent: &mut Connection,
        id: &str,
    ) -> Result<(), AgentError> {
        let Some(method) = self.methods.iter().find(|method| method.id == id) else {
            let has = super::options::listed(self.methods.iter().map(|method| method.id.as_str()));
            return Err(AgentError::Option(format!("it has no login method {id:?}; it has {has}")));
        };
        // A person does such a login beforehand. If they have not, the session says so.
        if method.kind.as_deref() == Some("terminal") {
            return Ok(());
        }
        match agent.call::<Value>("authenticate", json!({"methodId": id})).await {
            Ok(_) => Ok(()),
            Err(error @ AgentError::Host(_)) => Err(error),
            Err(error) if error.remedy() == Remedy::Wait => Err(error),
            // A method that waits for a browser times out, and that is no fault of the task.
            Err(error) => Err(self.needed(&error)),
        }
    }

    /// Adds the agent's advice to an error that a login would mend.
    pub(super) fn advise(&self, error: AgentError) -> AgentError {
        match error.words().is_some() && error.remedy() == Remedy::LogIn {
            true => self.needed(&error),
            false => error,
        }
    }

    fn needed(&self, cause: &AgentError) -> AgentError {
        let ways = Vec::from_iter(self.methods.iter().map(|method| self.advice(method)));
        let ways =
            if ways.is_empty() { String::new() } else { format!(" ({})", ways.join("; or: ")) };
        let cause = cause.words().map_or_else(|| cause.to_string(), ToString::to_string);
        AgentError::Login(format!("{ways}: {cause}"))
    }

    fn advice(&self, method: &Method) -> String {
        let text = method.description.as_ref().unwrap_or(&method.name).trim();
        let words = self.command.iter().chain(&method.args).map(String::as_str);
        match (method.kind.as_deref(), shlex::try_join(words)) {
            (Some("terminal"), Ok(command)) => format!("{text}, by running `{command}`"),
            _ if self.methods.len() > 1 => format!("{text}, with --auth {}", method.id),
            _ => text.to_owned(),
        }
    }
}

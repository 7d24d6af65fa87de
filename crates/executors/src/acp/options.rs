//! Setting options in a session. Each is set and seen to hold, or is an error.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1::{
    LoadSessionResponse, SessionConfigKind as Kind, SessionConfigOption,
    SessionConfigOptionCategory as Category, SessionConfigOptionValue as Value,
    SessionConfigSelectOption, SessionConfigSelectOptions, SetSessionConfigOptionRequest,
    SetSessionConfigOptionResponse,
};
use exeunt_attach::Plan;
use serde::de::IgnoredAny;
use serde_json::json;

use super::connection::Connection;
use super::error::AgentError;

/// The id and the name of each value that an option takes.
type Values<'a> = Vec<(&'a str, &'a str)>;

/// What a session says can be set, as it is opened.
#[derive(Debug)]
pub(super) struct Offer {
    /// Its options, and its modes, which are the older way to set the mode.
    pub session: LoadSessionResponse,
    /// The older way to set the model, which the protocol's schema has dropped.
    pub models: serde_json::Value,
}

impl Offer {
    fn options(&self) -> &[SessionConfigOption] {
        self.session.config_options.as_deref().unwrap_or_default()
    }

    fn find(&self, key: &str) -> Option<&SessionConfigOption> {
        let category = match key {
            Plan::MODEL => Some(Category::Model),
            Plan::EFFORT => Some(Category::ThoughtLevel),
            Plan::MODE => Some(Category::Mode),
            _ => None,
        };
        let by_id = self.options().iter().find(|option| &*option.id.0 == key);
        by_id.or_else(|| {
            self.options().iter().find(|it| category.is_some() && it.category == category)
        })
    }

    /// Where the key has a method of its own: that method, its parameter, and the values it takes.
    fn older(&self, key: &str) -> Option<(&'static str, &'static str, Values<'_>)> {
        match key {
            Plan::MODE => {
                let modes = self.session.modes.as_ref()?.available_modes.iter();
                let modes = modes.map(|it| (&*it.id.0, &*it.name));
                Some(("session/set_mode", "modeId", modes.collect()))
            }
            Plan::MODEL => {
                let models = self.models["availableModels"].as_array()?.iter().filter_map(|it| {
                    Some((it["modelId"].as_str()?, it["name"].as_str().unwrap_or_default()))
                });
                Some(("session/set_model", "modelId", models.collect()))
            }
            _ => None,
        }
    }

    pub(super) async fn apply(
        &mut self,
        agent: &mut Connection,
        session: &str,
        options: &BTreeMap<String, String>,
    ) -> Result<(), AgentError> {
        let mut wanted =
            Vec::from_iter(options.iter().filter(|(key, _)| *key != Plan::SYSTEM_PROMPT));
        // A mode may bring its own model, and a model its own levels of effort.
        wanted.sort_by_key(|(key, _)| (*key != Plan::MODE, *key != Plan::MODEL));

        let mut set = Vec::new();
        for (key, text) in wanted {
            if let Some(option) = self.find(key) {
                let (id, value) = (option.id.clone(), value_of(option, key, text)?);
                let request =
                    SetSessionConfigOptionRequest::new(session.to_owned(), id, value.clone());
                let now: SetSessionConfigOptionResponse =
                    agent.call("session/set_config_option", request).await?;
                self.session.config_options = Some(now.config_options);
                set.push((key, text, value));
            } else if let Some((method, parameter, values)) = self.older(key) {
                let params = json!({"sessionId": session, parameter: choose(key, text, values)?});
                agent.call::<IgnoredAny>(method, params).await?;
            } else {
                let has = listed(self.options().iter().map(|option| &*option.id.0));
                return Err(AgentError::Option(format!("it has no option {key:?}; it has {has}")));
            }
        }
        // Checked last, because setting one option may reset another.
        for (key, text, value) in set {
            if self.find(key).and_then(current) != Some(value) {
                return Err(AgentError::Option(format!("it did not keep {key} at {text:?}")));
            }
        }
        Ok(())
    }
}

fn value_of(option: &SessionConfigOption, key: &str, text: &str) -> Result<Value, AgentError> {
    match &option.kind {
        Kind::Select(select) => {
            let values = flattened(&select.options).into_iter().map(|it| (&*it.value.0, &*it.name));
            choose(key, text, values.collect()).map(Value::value_id)
        }
        Kind::Boolean(_) => text
            .parse::<bool>()
            .map(Value::from)
            .map_err(|_| AgentError::Option(format!("{key} is true or false, and not {text:?}"))),
        _ => Err(AgentError::Option(format!("{key} is of a kind that this program cannot set"))),
    }
}

fn current(option: &SessionConfigOption) -> Option<Value> {
    match &option.kind {
        Kind::Select(select) => Some(select.current_value.clone().into()),
        Kind::Boolean(flag) => Some(flag.current_value.into()),
        _ => None,
    }
}

fn flattened(options: &SessionConfigSelectOptions) -> Vec<&SessionConfigSelectOption> {
    match options {
        SessionConfigSelectOptions::Ungrouped(values) => values.iter().collect(),
        SessionConfigSelectOptions::Grouped(groups) => {
            groups.iter().flat_map(|group| &group.options).collect()
        }
        _ => Vec::new(),
    }
}

/// The id that `text` is, or whose name it alone is.
fn choose(key: &str, text: &str, values: Values<'_>) -> Result<String, AgentError> {
    let named = Vec::from_iter(values.iter().filter(|(_, name)| *name == text));
    match (values.iter().find(|(id, _)| *id == text), named.as_slice()) {
        (Some((id, _)), _) | (None, &[(id, _)]) => Ok((*id).to_owned()),
        (None, _) => {
            let has = listed(values.iter().map(|(id, _)| *id));
            Err(AgentError::Option(format!("it has no {key} {text:?}; it has {has}")))
        }
    }
}

pub(super) fn listed<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    Some(Vec::from_iter(ids).join(", ")).filter(|ids| !ids.is_empty()).unwrap_or("none".to_owned())
}

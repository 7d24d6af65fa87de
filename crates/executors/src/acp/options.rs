//! Setting a plan's options in a session. Each is set and seen to hold, or is an error.

use agent_client_protocol::v1::schema::{
    SessionConfigKind as Kind, SessionConfigOption, SessionConfigOptionCategory as Category,
    SessionConfigOptionValue as Value, SessionConfigSelectOption, SessionConfigSelectOptions,
    SessionId, SessionModeState, SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use exeunt_attach::Plan;

use super::link::Link;
use super::trouble::Trouble;

/// What a session says can be set.
pub(super) struct Offer {
    options: Vec<SessionConfigOption>,
    /// The older way to set the mode.
    modes: Option<SessionModeState>,
}

impl Offer {
    pub(super) fn new(
        options: Option<Vec<SessionConfigOption>>,
        modes: Option<SessionModeState>,
    ) -> Self {
        Self { options: options.unwrap_or_default(), modes }
    }

    fn find(&self, key: &str) -> Option<&SessionConfigOption> {
        let category = match key {
            Plan::MODEL => Some(Category::Model),
            Plan::EFFORT => Some(Category::ThoughtLevel),
            Plan::MODE => Some(Category::Mode),
            _ => None,
        };
        let by_id = self.options.iter().find(|option| &*option.id.0 == key);
        by_id.or_else(|| {
            self.options.iter().find(|it| category.is_some() && it.category == category)
        })
    }
}

pub(super) async fn apply(
    link: &mut Link,
    session: &SessionId,
    mut offer: Offer,
    plan: &Plan,
) -> Result<(), Trouble> {
    let mut wanted =
        Vec::from_iter(plan.options.iter().filter(|(key, _)| *key != Plan::SYSTEM_PROMPT));
    // A mode may bring its own model, and a model its own levels of effort.
    wanted.sort_by_key(|(key, _)| (*key != Plan::MODE, *key != Plan::MODEL));

    let mut set = Vec::new();
    for (key, text) in wanted {
        match (offer.find(key), offer.modes.as_ref().filter(|_| key == Plan::MODE)) {
            (Some(option), _) => {
                let (id, value) = (option.id.clone(), value_of(option, key, text)?);
                let request =
                    SetSessionConfigOptionRequest::new(session.clone(), id, value.clone());
                offer.options = link.call(request).await?.config_options;
                set.push((key, text, value));
            }
            (None, Some(modes)) => {
                let modes = modes.available_modes.iter().map(|mode| (&*mode.id.0, &*mode.name));
                let mode = choose(key, text, modes.collect())?;
                link.call(SetSessionModeRequest::new(session.clone(), mode)).await?;
            }
            (None, None) => {
                let has = listed(offer.options.iter().map(|option| &*option.id.0));
                return Err(Trouble::Option(format!("it has no option {key:?}; it has {has}")));
            }
        }
    }
    // Checked last, because setting one option may reset another.
    match set
        .iter()
        .find(|(key, _, value)| offer.find(key).and_then(current).as_ref() != Some(value))
    {
        Some((key, text, _)) => Err(Trouble::Option(format!("it did not keep {key} at {text:?}"))),
        None => Ok(()),
    }
}

fn value_of(option: &SessionConfigOption, key: &str, text: &str) -> Result<Value, Trouble> {
    match &option.kind {
        Kind::Select(select) => {
            let values = flattened(&select.options).into_iter().map(|it| (&*it.value.0, &*it.name));
            choose(key, text, values.collect()).map(Value::value_id)
        }
        Kind::Boolean(_) => text
            .parse::<bool>()
            .map(Value::from)
            .map_err(|_| Trouble::Option(format!("{key} is true or false, and not {text:?}"))),
        _ => Err(Trouble::Option(format!("{key} is of a kind that this program cannot set"))),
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

/// Of pairs of an id and a name, the id that `text` is, or whose name it alone is.
fn choose(key: &str, text: &str, values: Vec<(&str, &str)>) -> Result<String, Trouble> {
    let named = Vec::from_iter(values.iter().filter(|(_, name)| *name == text));
    match (values.iter().find(|(id, _)| *id == text), named.as_slice()) {
        (Some((id, _)), _) | (None, &[(id, _)]) => Ok((*id).to_owned()),
        (None, _) => {
            let has = listed(values.iter().map(|(id, _)| *id));
            Err(Trouble::Option(format!("it has no {key} {text:?}; it has {has}")))
        }
    }
}

fn listed<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    Some(Vec::from_iter(ids).join(", ")).filter(|ids| !ids.is_empty()).unwrap_or("none".to_owned())
}

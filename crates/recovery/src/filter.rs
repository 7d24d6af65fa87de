//! Which dispatches a listing shows.

use crate::{Dispatch, HostName, State};

/// Conditions that a dispatch must all meet. By default there are none.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Filter {
    states: Vec<State>,
    host: Option<HostName>,
    labels: Vec<(String, String)>,
}

impl Filter {
    /// It is in this state, or in another that was given.
    pub fn state(mut self, state: State) -> Self {
        self.states.push(state);
        self
    }

    /// It was sent to a host under this name.
    pub fn host(self, host: HostName) -> Self {
        Self { host: Some(host), ..self }
    }

    /// It has this label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    pub(crate) fn matches(&self, dispatch: &Dispatch) -> bool {
        (self.states.is_empty() || self.states.contains(&dispatch.state()))
            && self.host.as_ref().is_none_or(|host| *host == dispatch.host().name)
            && self.labels.iter().all(|(key, value)| dispatch.labels().get(key) == Some(value))
    }
}

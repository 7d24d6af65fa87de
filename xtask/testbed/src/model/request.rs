//! A request to the model, in terms that all the APIs share.

use serde_json::Value;

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub model: String,
    /// The system prompt and the conversation so far.
    pub history: Vec<Entry>,
    pub(super) tools: Vec<Tool>,
    /// The JSON schema that the answer must fit, if any.
    pub(super) schema: Option<Value>,
}

/// One piece of text. A message may hold several.
#[derive(Debug, Clone)]
pub struct Entry {
    pub role: Role,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    System,
    User,
    Assistant,
    /// The result of a tool call.
    Tool,
}

#[derive(Debug, Clone)]
pub(super) struct Tool {
    pub name: String,
    /// The Responses API groups the tools of an MCP server under a name.
    pub namespace: Option<String>,
}

impl Request {
    /// Whether the history has `text` in an entry of that role.
    pub fn has(&self, role: Role, text: &str) -> bool {
        self.history.iter().any(|entry| entry.role == role && entry.text.contains(text))
    }

    /// False for what an agent asks for its own ends, such as a title or a review of a command.
    pub(super) fn is_for_turn(&self) -> bool {
        !self.tools.is_empty() && self.schema.is_none()
    }

    pub(super) fn new(model: &Value) -> Self {
        Self { model: model.as_str().unwrap_or_default().to_owned(), ..Self::default() }
    }

    /// Adds `content`, which is a string, or a list of parts of which some have a `text`.
    pub(super) fn add_text(&mut self, role: Role, content: &Value) {
        let parts = items(content).filter_map(|part| part["text"].as_str());
        for text in content.as_str().into_iter().chain(parts) {
            self.history.push(Entry { role, text: text.to_owned() });
        }
    }

    /// Adds one entry, whatever the shape of `result`, so that results can be counted.
    pub(super) fn add_tool_result(&mut self, result: &Value) {
        self.history.push(Entry { role: Role::Tool, text: result.to_string() });
    }

    pub(super) fn add_tool(&mut self, name: &Value, namespace: Option<&str>) {
        if let Some(name) = name.as_str() {
            self.tools.push(Tool { name: name.into(), namespace: namespace.map(Into::into) });
        }
    }
}

impl Role {
    pub(super) fn of(message: &Value) -> Self {
        match message["role"].as_str() {
            Some("system" | "developer") => Self::System,
            Some("assistant" | "model") => Self::Assistant,
            Some("tool") => Self::Tool,
            _ => Self::User,
        }
    }
}

/// The items of an array, and none of anything else.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

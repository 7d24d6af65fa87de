//! What a tool is, and how long it may take.

use std::sync::Arc;
use std::time::Duration;

use exeunt_client::{Error, ErrorCode, Result};
use futures_util::future::BoxFuture;
use rmcp::model::ToolAnnotations;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout_at};

use super::Server;

const DEFAULT_WAIT: f64 = 30.0;
/// Many clients cut a call off at 60 s.
const MAX_WAIT: f64 = 50.0;
/// What is left of that minute for the steps before and after a wait.
const CALL_TIMEOUT: Duration = Duration::from_secs(57);

/// What a call can do to the world.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    None,
    /// It can destroy something, as any command can.
    Destructive,
}

pub(super) struct Tool {
    pub name: &'static str,
    pub effect: Effect,
    pub arguments: fn() -> Schema,
    pub run: for<'a> fn(&'a Server, Value) -> BoxFuture<'a, Result<Answer>>,
}

/// The same, for a model to read and for a program.
pub(super) struct Answer {
    pub text: String,
    pub facts: Value,
}

/// Declares `TOOLS`. Each is a struct of arguments, whose doc describes the tool and whose method `run` is the tool.
macro_rules! tools {
    ($($name:literal $effect:ident $arguments:ty,)*) => {
        pub(super) const TOOLS: &[$crate::mcp::tool::Tool] = &[$($crate::mcp::tool::Tool {
            name: $name,
            effect: $crate::mcp::tool::Effect::$effect,
            arguments: $crate::values::schema_of::<$arguments>,
            run: |server, arguments| Box::pin($crate::mcp::tool::in_time(async move {
                let arguments = serde_json::from_value::<$arguments>(arguments);
                arguments.map_err(|why| exeunt_client::Error::usage(why.to_string()))?.run(server).await
            })),
        },)*];
    };
}
pub(super) use tools;

/// A host that does not answer must not cost the caller its answer too.
pub(super) async fn in_time(run: impl Future<Output = Result<Answer>>) -> Result<Answer> {
    let late = "it did not finish in time, and may or may not have been carried out; see `list`";
    timeout_at(Instant::now() + CALL_TIMEOUT, run)
        .await
        .unwrap_or_else(|_| Err(Error::new(ErrorCode::Unconfirmed, late)))
}

impl Tool {
    pub(super) fn describe(&self) -> rmcp::model::Tool {
        let mut schema = (self.arguments)().as_object().cloned().unwrap_or_else(Map::new);
        schema.remove("title");
        let about = schema
            .remove("description")
            .and_then(|it| it.as_str().map(|text| text.replace('\n', " ")));
        let hints = ToolAnnotations::new()
            .read_only(self.effect == Effect::None)
            .destructive(self.effect == Effect::Destructive);
        rmcp::model::Tool::new(self.name, about.unwrap_or_default(), Arc::new(schema))
            .with_annotations(hints)
    }
}

/// How many seconds to wait before returning the state so far. By default 30, and at most 50.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct WaitSeconds(f64);

impl Default for WaitSeconds {
    fn default() -> Self {
        Self(DEFAULT_WAIT)
    }
}

impl WaitSeconds {
    pub(super) fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0.clamp(0.0, MAX_WAIT))
    }
}

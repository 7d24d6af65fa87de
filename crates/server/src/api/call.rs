//! What a method is, and what it can send before its result.

use std::sync::Arc;

use exeunt_client::{Client, Error, ErrorCode, JsonLine, Result};
use futures_util::future::LocalBoxFuture;
use schemars::Schema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};

use crate::wire::Fault;

/// Whether a call can be cancelled, and sent again when its server has died.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    /// It changes something, and runs to its end.
    Command,
    Query,
    /// It may take for ever, and can be resumed.
    Wait,
    /// It sends items, and can be resumed.
    Stream,
}

pub(super) struct Method {
    pub name: &'static str,
    pub kind: Kind,
    pub params: fn() -> Schema,
    /// Of a stream, that of each item.
    pub result: fn() -> Value,
    pub run: for<'a> fn(Call<'a>, Value) -> LocalBoxFuture<'a, Result<Value, Fault>>,
}

/// Declares the parameters and the code of each method, and `METHODS`, which lists them.
///
/// A stream's type is that of its items, and its code gives `()`.
macro_rules! methods {
    ($(
        $(#[$doc:meta])*
        $kind:ident $name:literal $params:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }
        -> $result:ty, |$call:ident| $body:expr;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(serde::Deserialize, schemars::JsonSchema)]
            #[serde(deny_unknown_fields)]
            struct $params { $($(#[$field_doc])* $field: $type,)* }

            impl $params {
                async fn run(self, $call: &Call<'_>) -> Result<methods!(@gives $kind $result)> {
                    let Self { $($field,)* } = self;
                    $body
                }
            }
        )*

        pub(super) const METHODS: &[$crate::api::call::Method] = &[$($crate::api::call::Method {
            name: $name,
            kind: $crate::api::call::Kind::$kind,
            params: $crate::values::schema_of::<$params>,
            result: <$result as $crate::api::call::Described>::schema,
            run: |call, params| Box::pin(async move {
                use $crate::wire::Fault;
                let params: $params = serde_json::from_value(params).map_err(|why| Fault::usage(Fault::INVALID_PARAMS, why))?;
                Ok($crate::api::call::to_json(params.run(&call).await?)?)
            }),
        },)*];
    };
    (@gives Stream $item:ty) => { () };
    (@gives $kind:ident $result:ty) => { $result };
}
pub(super) use methods;

/// One request that is being served.
pub(super) struct Call<'a> {
    pub client: &'a Client,
    id: Option<Value>,
    output: mpsc::Sender<Value>,
    /// A permit for each item that may be sent, if the caller limits that.
    window: Option<Arc<Semaphore>>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        client: &'a Client,
        id: Option<Value>,
        output: mpsc::Sender<Value>,
        window: Option<Arc<Semaphore>>,
    ) -> Self {
        Self { client, id, output, window }
    }

    /// Says which parameters to replace, so that the same call to another server goes on from here.
    pub(super) async fn resume_with(&self, params: Value) -> Result<()> {
        self.notify(json!({"id": self.id, "resume": params})).await
    }

    /// Sends a stream's next item, once the caller has room for it.
    pub(super) async fn item(&self, item: impl JsonLine, resume: Value) -> Result<()> {
        if let Some(window) = &self.window {
            window.acquire().await.map_err(Error::cannot("wait for a reader"))?.forget();
        }
        self.notify(json!({"id": self.id, "item": to_json(item)?, "resume": resume})).await
    }

    async fn notify(&self, params: Value) -> Result<()> {
        let sent = self
            .output
            .send(json!({"jsonrpc": "2.0", "method": "progress", "params": params}))
            .await;
        sent.map_err(|_closed| Error::new(ErrorCode::Link, "the caller has gone"))
    }
}

pub(super) fn to_json(value: impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(Error::cannot("write JSON"))
}

/// A result, whose schema refers to those of `--json`.
pub(super) trait Described {
    fn schema() -> Value;
}

pub(super) fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

impl<T: JsonLine> Described for T {
    fn schema() -> Value {
        reference(T::NAME)
    }
}

/// A result of several lines.
#[derive(Serialize)]
#[serde(transparent)]
pub(super) struct Many<T>(pub Vec<T>);

impl<T: JsonLine> Described for Many<T> {
    fn schema() -> Value {
        json!({"type": "array", "items": T::schema()})
    }
}

/// The lines of a verb that goes on past a host or a record that fails.
#[derive(Serialize)]
pub(super) struct Listing<T> {
    pub rows: Vec<T>,
    pub errors: Vec<Error>,
    pub warnings: Vec<String>,
}

impl<T: JsonLine> Described for Listing<T> {
    fn schema() -> Value {
        let list = |items| json!({"type": "array", "items": items});
        json!({
            "title": format!("{}_listing", T::NAME),
            "type": "object",
            "properties": {"rows": list(T::schema()), "errors": list(reference("Error")), "warnings": list(json!({"type": "string"}))},
            "required": ["rows", "errors", "warnings"],
        })
    }
}

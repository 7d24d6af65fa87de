//! The list of all that the verbs give as JSON, and its schema.

use schemars::JsonSchema;
use schemars::generate::{SchemaGenerator, SchemaSettings};
use schemars::transform::{RecursiveTransform, Transform, transform_subschemas};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// A type that serializes to one line of `--json` output. The [`schema`] describes each.
pub trait JsonLine: Serialize {}

impl<T: JsonLine> JsonLine for &T {}

/// Marks each type as a line, and describes it under that name. The names are promised.
macro_rules! lines {
    ($($name:ident: $line:ty,)*) => {
        $(impl JsonLine for $line {})*

        fn lines(generator: &mut SchemaGenerator) -> Map<String, Value> {
            Map::from_iter([$((stringify!($name).into(), described::<$line>(generator))),*])
        }
    };
}

lines! {
    error: crate::ErrorReport<'_>,
    worker: crate::WorkerReport,
    wait: crate::Waited,
    logs: crate::LogPiece,
    signal: crate::Signalled,
    rm: crate::Removed,
    screen: crate::Screen,
    resize: crate::Resized,
    send: crate::Delivered,
    send_wait: crate::Prompted,
    event: crate::HostEvent,
    host: crate::HostReport,
    host_rm: crate::HostRemoved,
    host_install: crate::HostInstalled,
    dispatch: crate::Dispatched,
    recover: crate::Swept,
    ledger_ls: crate::DispatchReport,
    ledger_show: crate::Examined,
    ledger_abandon: crate::Abandoned,
    task: crate::TaskReport,
    task_message: crate::MessageReport,
    task_turn: crate::TurnReport,
    task_watch: exeunt_attach::Entry,
    task_answer: crate::Answered,
    task_interrupt: crate::Interrupted,
    task_fork: crate::Forked,
    task_rm: crate::TaskRemoved,
    doctor: crate::Finding,
}

/// The JSON Schema of one line of `--json` output.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut generator = settings.with_transform(without_rustdoc()).into_generator();
    let mut definitions = lines(&mut generator);
    let any = definitions.keys().map(|name| json!({"$ref": format!("#/$defs/{name}")}));
    let any = Vec::from_iter(any);
    definitions.append(&mut generator.take_definitions(true));
    json!({
        "$schema": generator.settings().meta_schema,
        "title": "One line of exeunt's --json output",
        "anyOf": any,
        "$defs": definitions,
    })
}

fn described<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    let mut schema = T::json_schema(generator);
    transform_subschemas(&mut without_rustdoc(), &mut schema);
    schema.into()
}

/// The libraries' comments speak of Rust, and not of JSON.
fn without_rustdoc() -> impl Transform + Clone {
    RecursiveTransform(|schema: &mut schemars::Schema| drop(schema.remove("description")))
}

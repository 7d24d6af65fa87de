//! The list of all that the verbs give as JSON, and its schema.

use schemars::JsonSchema;
use schemars::generate::{SchemaGenerator, SchemaSettings};
use schemars::transform::{RecursiveTransform, Transform, transform_subschemas};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// A type that serializes to one line of `--json` output. The [`schema`] describes each.
pub trait JsonLine: Serialize {
    /// Its name under the schema's `$defs`.
    const NAME: &'static str;
}

impl<T: JsonLine> JsonLine for &T {
    const NAME: &'static str = T::NAME;
}

/// Marks each type as a line, and describes it under that name. The names are promised.
macro_rules! lines {
    ($($name:ident: $line:ty = $verbs:literal,)*) => {
        $(impl JsonLine for $line {
            const NAME: &'static str = stringify!($name);
        })*

        fn lines(generator: &mut SchemaGenerator) -> Map<String, Value> {
            Map::from_iter([$((stringify!($name).into(), described::<$line>(generator, $verbs))),*])
        }
    };
}

lines! {
    error: crate::ErrorReport<'_> = "any verb that fails",
    worker: crate::WorkerReport = "`run`, `status`, `ls`, `stop`, `attach`, `restart` and `resume`",
    wait: crate::Waited = "`wait`",
    logs: crate::LogPiece = "`logs`",
    signal: crate::Signalled = "`signal`",
    rm: crate::Removed = "`rm`",
    screen: crate::Screen = "`screen`",
    resize: crate::Resized = "`resize`",
    send: crate::Delivered = "`send` and `keys`",
    send_wait: crate::Prompted = "`send --wait` and `keys --wait`",
    event: crate::HostEvent = "`events`",
    host: crate::HostReport = "`host add` and `host ls`",
    host_rm: crate::HostRemoved = "`host rm`",
    host_install: crate::HostInstalled = "`host install`",
    dispatch: crate::Dispatched = "`dispatch`",
    recover: crate::Swept = "`recover`, `ledger stop` and `resume`",
    ledger_ls: crate::DispatchReport = "`ledger ls`",
    ledger_show: crate::Examined = "`ledger show`",
    ledger_abandon: crate::Abandoned = "`ledger abandon`",
    task: crate::TaskReport = "`task run`, `spawn`, `wait`, `show`, `ls`, `cancel`, `retry` and `resume`, and `resume`",
    task_message: crate::MessageReport = "`task send`, `ask`, `inbox` and `wait --message`",
    task_turn: crate::TurnReport = "`task turns`",
    task_watch: exeunt_attach::Entry = "`task watch`",
    task_answer: crate::Answered = "`task answer`",
    task_interrupt: crate::Interrupted = "`task interrupt`",
    task_fork: crate::Forked = "`task fork` and `task rewind`",
    task_rm: crate::TaskRemoved = "`task rm`",
    task_logs: crate::TaskOutput = "`task logs`",
    group: crate::GroupReport = "every verb of `group`",
    ps: crate::Work = "`ps` and `wait --needs-me`",
    diff: crate::Diff = "`diff`",
    prune: crate::Pruned = "`prune`",
    doctor: crate::Finding = "`doctor`",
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

fn described<T: JsonSchema>(generator: &mut SchemaGenerator, verbs: &str) -> Value {
    let mut schema = T::json_schema(generator);
    transform_subschemas(&mut without_rustdoc(), &mut schema);
    schema.insert("description".into(), format!("From {verbs}.").into());
    schema.into()
}

/// The libraries' comments speak of Rust, and not of JSON.
fn without_rustdoc() -> impl Transform + Clone {
    RecursiveTransform(|schema: &mut schemars::Schema| drop(schema.remove("description")))
}

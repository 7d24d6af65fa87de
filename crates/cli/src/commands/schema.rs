//! `exeunt schema`, and the list of all that `--json` prints.

use clap::Args;
use schemars::JsonSchema;
use schemars::generate::{SchemaGenerator, SchemaSettings};
use schemars::transform::{RecursiveTransform, Transform, transform_subschemas};
use serde_json::{Map, Value, json};

use super::ledger::entry::{Decision, Entry, With};
use super::ledger::{dispatch::Made, operate::GivenUp, show::Examination};
use super::remote::{host, install};
use super::{doctor, events, logs, screen, send, stop, task, turn, wait};
use crate::fault::Fault;
use crate::out::{ErrorLine, Line, Out};
use crate::report::Report;
use crate::status::Status;

/// Print the JSON Schema of the lines that --json gives
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt schema | jq '.\"$defs\".worker'")]
pub(crate) struct Schema {}

/// Lets each type be printed, and describes it under that name. The names are promised.
macro_rules! lines {
    ($($name:ident: $line:ty,)*) => {
        $(impl Line for $line {})*

        fn lines(generator: &mut SchemaGenerator) -> Map<String, Value> {
            Map::from_iter([$((stringify!($name).into(), described::<$line>(generator))),*])
        }
    };
}

lines! {
    error: ErrorLine<'_>,
    worker: Report,
    wait: wait::WaitLine<'_>,
    logs: logs::LogLine<'_>,
    signal: stop::SignalLine,
    rm: stop::RemoveLine,
    screen: screen::ScreenLine<'_>,
    resize: screen::ResizeLine,
    send: send::SendLine,
    send_wait: turn::TurnLine<'_>,
    event: events::EventLine<'_>,
    host: host::HostLine<'_>,
    host_rm: host::HostRemovedLine<'_>,
    host_install: install::InstallLine<'_>,
    dispatch: With<'_, Made>,
    recover: With<'_, Decision>,
    ledger_ls: Entry<'_>,
    ledger_show: With<'_, Examination>,
    ledger_abandon: With<'_, GivenUp>,
    task: task::json::TaskLine<'_>,
    task_message: task::json::MessageLine<'_>,
    task_turn: task::json::TurnLine<'_>,
    task_watch: exeunt_attach::Entry,
    task_answer: task::json::AnswerLine<'_>,
    task_interrupt: task::json::InterruptLine,
    task_fork: task::json::ForkLine,
    task_rm: task::json::RemovedLine,
    doctor: doctor::finding::Finding,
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

impl Schema {
    pub(super) fn run(self, out: &Out) -> Result<Status, Fault> {
        let settings = SchemaSettings::draft2020_12().for_serialize();
        let mut generator = settings.with_transform(without_rustdoc()).into_generator();
        let mut definitions = lines(&mut generator);
        let any = definitions.keys().map(|name| json!({"$ref": format!("#/$defs/{name}")}));
        let any = Vec::from_iter(any);
        definitions.append(&mut generator.take_definitions(true));
        let schema = json!({
            "$schema": generator.settings().meta_schema,
            "title": "One line of exeunt's --json output",
            "anyOf": any,
            "$defs": definitions,
        });
        out.bytes(format!("{schema:#}\n").as_bytes()).map(|()| Status::DONE)
    }
}

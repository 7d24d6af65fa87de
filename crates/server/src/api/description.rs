//! The OpenRPC description, from the methods' own types.

use serde_json::{Value, json};

use super::call::{Kind, Method};
use super::methods;

/// The OpenRPC 1.3 description of every method. Its schemas are those of `--json`.
pub fn description() -> Value {
    let mut schemas = exeunt_client::schema()["$defs"].take();
    move_references(&mut schemas);
    json!({
        "openrpc": "1.3.2",
        "info": {"title": "exeunt", "version": env!("CARGO_PKG_VERSION")},
        "methods": Vec::from_iter(methods::all().map(describe)),
        "components": {"schemas": schemas},
    })
}

fn describe(method: &Method) -> Value {
    let mut schema = (method.params)().to_value();
    let required = Vec::from_iter(
        schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(Value::as_str)
            .map(str::to_owned),
    );
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    if method.kind == Kind::Stream {
        let about =
            "How many items it sends before it waits for `more`. By default there is no limit.";
        properties.insert(
            "window".to_owned(),
            json!({"description": about, "type": "integer", "minimum": 0, "maximum": u16::MAX}),
        );
    }
    // Those that are required come first, in the order in which they are declared.
    let names = required
        .iter()
        .cloned()
        .chain(properties.keys().filter(|name| !required.contains(name)).cloned());
    let params = Vec::from_iter(names).into_iter().map(|name| {
        let mut schema = properties.remove(&name).unwrap_or_default();
        let about = schema.as_object_mut().and_then(|schema| schema.remove("description"));
        json!({"required": required.contains(&name), "name": name, "description": about.unwrap_or("".into()), "schema": schema})
    });
    let mut described = json!({
        "name": method.name,
        "description": schema["description"].take(),
        "x-kind": method.kind,
        "paramStructure": "by-name",
        "params": Vec::from_iter(params),
        "result": {"name": "result", "schema": (method.result)()},
    });
    if method.kind == Kind::Stream {
        described["x-item"] =
            std::mem::replace(&mut described["result"]["schema"], json!({"type": "null"}));
    }
    described
}

fn move_references(schema: &mut Value) {
    match schema {
        Value::String(text) if text.starts_with("#/$defs/") => {
            *text = text.replace("#/$defs/", "#/components/schemas/")
        }
        Value::Array(items) => items.iter_mut().for_each(move_references),
        Value::Object(fields) => fields.values_mut().for_each(move_references),
        _ => {}
    }
}

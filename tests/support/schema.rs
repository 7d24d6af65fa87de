//! The published schema, to which every line of JSON that a test reads is held.

use std::sync::LazyLock;

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

pub(crate) const PUBLISHED: &str = include_str!("../../docs/schema.json");

/// It is closed here, or a line could pass as another kind that has fewer fields.
static SCHEMA: LazyLock<(Schemas, SchemaIndex)> = LazyLock::new(|| {
    let mut schema: Value = serde_json::from_str(PUBLISHED).unwrap();
    for kind in schema["anyOf"].as_array_mut().unwrap() {
        kind["unevaluatedProperties"] = false.into();
    }
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.add_resource("urn:exeunt", schema).unwrap();
    let root = compiler.compile("urn:exeunt", &mut schemas).unwrap();
    (schemas, root)
});

/// Any object must be one of ours. Scripts print numbers too.
#[track_caller]
pub(super) fn parsed(line: &str) -> Value {
    let value: Value = serde_json::from_str(line).unwrap();
    let is_described = !value.is_object() || SCHEMA.0.validate(&value, SCHEMA.1).is_ok();
    assert!(is_described, "docs/schema.json does not describe {line}");
    value
}

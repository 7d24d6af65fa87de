//! OpenAI's Responses API, which Codex uses.

use serde_json::{Value, json};

use super::request::items;
use super::{Api, Call, INPUT_TOKENS, OUTPUT_TOKENS, Request, Role, chat};

pub(super) struct Responses;

impl Api for Responses {
    fn read(&self, _target: &str, body: &Value) -> Request {
        let mut request = Request::new(&body["model"]);
        request.schema = body["text"]["format"].get("schema").cloned();
        request.add_text(Role::System, &body["instructions"]);
        for item in items(&body["input"]) {
            match item.get("output") {
                Some(output) => request.add_tool_result(output),
                None => request.add_text(Role::of(item), &item["content"]),
            }
        }
        for tool in items(&body["tools"]) {
            request.add_tool(&tool["name"], None);
            for member in items(&tool["tools"]) {
                request.add_tool(&member["name"], tool["name"].as_str());
            }
        }
        request
    }

    fn text_start(&self, id: &str) -> Vec<Value> {
        vec![created(id), item_event("added", message(id, json!([])))]
    }

    fn text_piece(&self, id: &str, piece: &str) -> Value {
        json!({
            "type": "response.output_text.delta",
            "item_id": id, "output_index": 0, "content_index": 0, "delta": piece,
        })
    }

    fn text_end(&self, id: &str, whole: &str) -> Vec<Value> {
        let content = json!([{ "type": "output_text", "text": whole }]);
        vec![item_event("done", message(id, content)), completed(id)]
    }

    fn call(&self, id: &str, call: &Call) -> Vec<Value> {
        let item = json!({
            "type": "function_call", "id": id, "call_id": id,
            "name": call.name, "namespace": call.namespace, "arguments": call.arguments.to_string(),
        });
        vec![created(id), item_event("done", item), completed(id)]
    }

    fn error(&self, status: u16) -> Value {
        chat::Completions.error(status)
    }
}

fn message(id: &str, content: Value) -> Value {
    json!({ "type": "message", "id": id, "role": "assistant", "content": content })
}

fn created(id: &str) -> Value {
    json!({ "type": "response.created", "response": { "id": id } })
}

fn item_event(stage: &str, item: Value) -> Value {
    json!({ "type": format!("response.output_item.{stage}"), "output_index": 0, "item": item })
}

fn completed(id: &str) -> Value {
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    json!({ "type": "response.completed", "response": { "id": id, "usage": usage } })
}

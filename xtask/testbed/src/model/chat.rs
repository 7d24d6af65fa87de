//! OpenAI's Chat Completions API, which opencode uses.

use serde_json::{Value, json};

use super::request::items;
use super::{Api, BAD_REQUEST, Call, INPUT_TOKENS, OUTPUT_TOKENS, Request, Role};

pub(super) struct Completions;

impl Api for Completions {
    fn read(&self, _target: &str, body: &Value) -> Request {
        let mut request = Request::new(&body["model"]);
        for message in items(&body["messages"]) {
            match Role::of(message) {
                Role::Tool => request.add_tool_result(&message["content"]),
                role => request.add_text(role, &message["content"]),
            }
        }
        items(&body["tools"]).for_each(|tool| request.add_tool(&tool["function"]["name"], None));
        request
    }

    fn text_start(&self, id: &str) -> Vec<Value> {
        vec![chunk(id, json!({ "role": "assistant" }), None)]
    }

    fn text_piece(&self, id: &str, piece: &str) -> Value {
        chunk(id, json!({ "content": piece }), None)
    }

    fn text_end(&self, id: &str, _whole: &str) -> Vec<Value> {
        end(id, "stop")
    }

    fn call(&self, id: &str, call: &Call) -> Vec<Value> {
        let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
        let calls = json!([{ "index": 0, "id": id, "type": "function", "function": function }]);
        let first = chunk(id, json!({ "role": "assistant", "tool_calls": calls }), None);
        [vec![first], end(id, "tool_calls")].concat()
    }

    fn error(&self, status: u16) -> Value {
        let (kind, code, message) = match status {
            429 => ("requests", Some("rate_limit_exceeded"), "Rate limit reached for requests"),
            500.. => {
                ("server_error", None, "The server had an error while processing your request.")
            }
            _ => ("invalid_request_error", None, BAD_REQUEST),
        };
        json!({ "error": { "type": kind, "code": code, "message": message } })
    }
}

fn chunk(id: &str, delta: Value, finish_reason: Option<&str>) -> Value {
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
    json!({ "id": id, "object": "chat.completion.chunk", "choices": [choice] })
}

fn end(id: &str, reason: &str) -> Vec<Value> {
    let mut last = chunk(id, json!({}), Some(reason));
    last["usage"] = json!({
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    vec![last, json!("[DONE]")]
}

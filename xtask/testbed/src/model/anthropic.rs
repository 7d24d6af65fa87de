//! Anthropic's Messages API, which Claude Code uses.

use serde_json::{Value, json};

use super::request::items;
use super::{Api, BAD_REQUEST, Call, INPUT_TOKENS, OUTPUT_TOKENS, Request, Role, UNSCRIPTED_REPLY};

pub(super) struct Messages;

impl Api for Messages {
    fn read(&self, _target: &str, body: &Value) -> Request {
        let mut request = Request::new(&body["model"]);
        request.add_text(Role::System, &body["system"]);
        for message in items(&body["messages"]) {
            for result in items(&message["content"]).filter(|it| it["type"] == "tool_result") {
                request.add_tool_result(&result["content"]);
            }
            request.add_text(Role::of(message), &message["content"]);
        }
        items(&body["tools"]).for_each(|tool| request.add_tool(&tool["name"], None));
        request
    }

    fn text_start(&self, id: &str) -> Vec<Value> {
        start(id, json!({ "type": "text", "text": "" }))
    }

    fn text_piece(&self, _id: &str, piece: &str) -> Value {
        delta(json!({ "type": "text_delta", "text": piece }))
    }

    fn text_end(&self, _id: &str, _whole: &str) -> Vec<Value> {
        end("end_turn")
    }

    fn call(&self, id: &str, call: &Call) -> Vec<Value> {
        let block = json!({ "type": "tool_use", "id": id, "name": call.name, "input": {} });
        let input =
            json!({ "type": "input_json_delta", "partial_json": call.arguments.to_string() });
        [start(id, block), vec![delta(input)], end("tool_use")].concat()
    }

    fn error(&self, status: u16) -> Value {
        let (kind, message) = match status {
            429 => {
                ("rate_limit_error", "This request would exceed your organization's rate limit.")
            }
            500.. => ("api_error", "Internal server error"),
            _ => ("invalid_request_error", BAD_REQUEST),
        };
        json!({ "type": "error", "error": { "type": kind, "message": message } })
    }

    fn unstreamed(&self, id: &str, target: &str, body: &Value) -> Option<Value> {
        if target.contains("/count_tokens") {
            return Some(json!({ "input_tokens": INPUT_TOKENS }));
        }
        let content = json!([{ "type": "text", "text": UNSCRIPTED_REPLY }]);
        (body["stream"] != true).then(|| message(id, content, Some("end_turn")))
    }
}

fn usage() -> Value {
    json!({ "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS })
}

fn message(id: &str, content: Value, stop_reason: Option<&str>) -> Value {
    json!({
        "type": "message", "id": id, "role": "assistant", "model": "claude-sonnet-4-5",
        "content": content, "stop_reason": stop_reason, "usage": usage(),
    })
}

fn start(id: &str, block: Value) -> Vec<Value> {
    vec![
        json!({ "type": "message_start", "message": message(id, json!([]), None) }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
    ]
}

fn delta(delta: Value) -> Value {
    json!({ "type": "content_block_delta", "index": 0, "delta": delta })
}

fn end(reason: &str) -> Vec<Value> {
    vec![
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage() }),
        json!({ "type": "message_stop" }),
    ]
}

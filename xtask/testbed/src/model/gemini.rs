//! Google's Gemini API.

use serde_json::{Value, json};

use super::request::items;
use super::script::example;
use super::{Api, BAD_REQUEST, Call, INPUT_TOKENS, OUTPUT_TOKENS, Request, Role, UNSCRIPTED_REPLY};

pub(super) struct GenerateContent;

impl Api for GenerateContent {
    fn read(&self, target: &str, body: &Value) -> Request {
        // The target is `/v1beta/models/MODEL:METHOD`.
        let mut request = Request::new(&json!(target.split(['/', ':']).nth(3)));
        request.add_text(Role::System, &body["systemInstruction"]["parts"]);
        for message in items(&body["contents"]) {
            for result in items(&message["parts"]).filter_map(|it| it.get("functionResponse")) {
                request.add_tool_result(&result["response"]);
            }
            request.add_text(Role::of(message), &message["parts"]);
        }
        for tool in items(&body["tools"]).flat_map(|it| items(&it["functionDeclarations"])) {
            request.add_tool(&tool["name"], None);
        }
        request
    }

    fn text_start(&self, _id: &str) -> Vec<Value> {
        Vec::new()
    }

    fn text_piece(&self, _id: &str, piece: &str) -> Value {
        candidate(json!({ "text": piece }))
    }

    fn text_end(&self, _id: &str, _whole: &str) -> Vec<Value> {
        vec![last(json!({ "text": "" }))]
    }

    fn call(&self, _id: &str, call: &Call) -> Vec<Value> {
        vec![last(json!({ "functionCall": { "name": call.name, "args": call.arguments } }))]
    }

    fn error(&self, status: u16) -> Value {
        let (name, message) = match status {
            429 => ("RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
            500.. => ("INTERNAL", "An internal error has occurred."),
            _ => ("INVALID_ARGUMENT", BAD_REQUEST),
        };
        json!({ "error": { "code": status, "status": name, "message": message } })
    }

    fn unstreamed(&self, _id: &str, target: &str, body: &Value) -> Option<Value> {
        if target.contains(":countTokens") {
            return Some(json!({ "totalTokens": INPUT_TOKENS }));
        }
        // Gemini CLI asks for JSON to choose a model, and to learn whose turn it is.
        let schema = body["generationConfig"].get("responseJsonSchema");
        let text = schema.map_or_else(|| UNSCRIPTED_REPLY.into(), |it| example(it).to_string());
        target.contains(":generateContent").then(|| last(json!({ "text": text })))
    }
}

fn candidate(part: Value) -> Value {
    json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] })
}

fn last(part: Value) -> Value {
    let mut answer = candidate(part);
    answer["candidates"][0]["finishReason"] = json!("STOP");
    answer["usageMetadata"] = json!({
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    answer
}

//! The answering side of a call from another machine.

use std::convert::Infallible;

use exeunt_detached::ignore;
use exeunt_exit_evidence::{Incarnation, Name};
use exeunt_relay::Service;
use exeunt_sys::failpoint;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Note, calls, once};
use crate::{Client, Error, ErrorCode};

/// JSON-RPC's own codes, and the one for an [`Error`], whose JSON is then the `data`.
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const FAILED: i32 = -32000;

/// Answers the calls that a relay carries.
#[derive(Debug)]
pub(crate) struct Server(pub Client);

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    id: Value,
    method: String,
    #[serde(default)]
    params: serde_json::Map<String, Value>,
}

#[derive(Default, Deserialize)]
struct Meta {
    /// What the caller calls this host.
    host: Option<Name>,
    token: Option<Incarnation>,
}

impl Service for Server {
    fn call(&self, request: Vec<u8>) -> BoxStream<'static, Vec<u8>> {
        let (mut client, notes) = self.0.with_notes();
        let warnings = client.notes.clone();
        client = client.on_warning(move |text| {
            let note = Note::Warning { text: text.to_owned() };
            let sent = warnings.as_ref().map_or(Ok(()), |notes| notes.try_send(note));
            ignore(sent, "a caller that does not read has no use for it");
        });
        // The reply comes after every note that was sent before it.
        let start = (notes, Some(answer(client, request)), None);
        let messages = stream::unfold(start, async |(mut notes, mut running, mut reply)| {
            if let Some(call) = &mut running {
                tokio::select! {
                    Some(note) = notes.recv() => return Some((json!(note), (notes, running, reply))),
                    answered = call => (running, reply) = (None, Some(answered)),
                }
            }
            let next = notes.try_recv().ok().map(|note| json!(note)).or_else(|| reply.take())?;
            Some((next, (notes, running, reply)))
        });
        let encode = |mut message: Value| {
            message["jsonrpc"] = "2.0".into();
            format!("{message}\n").into_bytes()
        };
        messages.map(encode).boxed()
    }
}

fn answer(mut client: Client, request: Vec<u8>) -> BoxFuture<'static, Value> {
    let parse = move || {
        let mut request = serde_json::from_slice::<Request>(&request)?;
        let meta =
            request.params.remove("_meta").map(serde_json::from_value::<Meta>).transpose()?;
        Ok::<_, serde_json::Error>((request, meta.unwrap_or_default()))
    };
    let answer = async move {
        let (Request { id, method, params }, Meta { host, token }) = match parse() {
            Ok(parsed) => parsed,
            Err(why) => return failure(INVALID_REQUEST, &Error::usage(why.to_string())),
        };
        client.called = host;
        let mut reply = match token {
            Some(token) => run_to_its_end(client, token, method, params.into()).await,
            None => run(&client, &method, params.into()).await,
        };
        reply["id"] = id;
        reply
    };
    answer.boxed()
}

async fn run(client: &Client, method: &str, params: Value) -> Value {
    let Some(call) = calls::dispatch(client, method, params) else {
        let unknown = Error::new(ErrorCode::Unsupported, format!("its relay lacks {method:?}"));
        return failure(METHOD_NOT_FOUND, &unknown);
    };
    call.await.map_or_else(|error| failure(FAILED, &error), |result| json!({"result": result}))
}

/// Runs a call once, and does not stop it if its caller leaves.
async fn run_to_its_end(
    client: Client,
    token: Incarnation,
    method: String,
    params: Value,
) -> Value {
    let (sender, receiver) = oneshot::channel();
    client.shared.calls.runner().run_detached("call", |_| {
        let client = client.clone();
        async move {
            let reply = once::run(&client, token, run(&client, &method, params)).await;
            ignore(failpoint::reach("called"), "only its signals are of use here");
            let sent = sender.send(reply.unwrap_or_else(|error| failure(FAILED, &error)));
            ignore(sent.map_err(|_| "its caller has left"), "the reply is kept for the next link");
            Ok::<_, Infallible>(())
        }
    });
    let lost = |why| failure(FAILED, &Error::cannot("finish")(why).in_doubt(true));
    receiver.await.unwrap_or_else(lost)
}

fn failure(code: i32, error: &Error) -> Value {
    let mut data = json!(error);
    data["in_doubt"] = error.is_in_doubt().into();
    json!({"id": null, "error": {"code": code, "message": error.to_string(), "data": data}})
}

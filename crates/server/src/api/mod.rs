//! Every verb as a JSON-RPC 2.0 method. `docs/api.md` is the manual.

mod call;
mod description;
mod methods;

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use exeunt_client::host::allow_descriptors;
use exeunt_client::{Client, Error, ErrorCode};
use exeunt_detached::{guarded, ignore};
use futures_util::future::{AbortHandle, Abortable, LocalBoxFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc};

use self::call::{Call, Kind};
pub use self::description::description;
use crate::wire::{self, Fault};

/// The most calls that run at once.
const MAX_CALLS: usize = 10_000;
/// The most messages that wait to be written. Whoever has another is held up.
const MAX_QUEUED: usize = 16;
/// With this many calls we raise our limit of descriptors. Not before, since new workers inherit it.
const MANY_CALLS: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    jsonrpc: String,
    #[serde(default, rename = "id")]
    _id: Value,
    method: String,
    params: Option<Value>,
}

/// A call that has an id and no response yet.
struct Running {
    /// Absent for a call that changes something.
    abort: Option<AbortHandle>,
    /// It may never end by itself.
    is_endless: bool,
    window: Arc<Semaphore>,
}

struct Session<'a> {
    client: &'a Client,
    output: mpsc::Sender<Value>,
    /// By the JSON of their ids.
    running: HashMap<String, Running>,
    /// Each gives the key of its entry in `running`, and its response.
    calls: FuturesUnordered<LocalBoxFuture<'a, (Option<String>, Option<Value>)>>,
}

/// Serves requests until `input` ends. It then cancels the calls that only wait, and finishes the others.
///
/// With many calls at once, it raises this process's limit of open files.
///
/// # Errors
/// If `input` cannot be read or `output` written. Calls that change something are finished all the same.
pub async fn serve(
    client: &Client,
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (sender, mut messages) = mpsc::channel(MAX_QUEUED);
    let session =
        Session { client, output: sender, running: HashMap::new(), calls: FuturesUnordered::new() };
    let write = async move {
        while let Some(message) = messages.recv().await {
            wire::write(&mut output, &message).await?;
        }
        Ok(())
    };
    let (read, written) = tokio::join!(session.run(input), write);
    read.and(written)
}

impl<'a> Session<'a> {
    async fn run(mut self, input: impl AsyncRead + Unpin) -> io::Result<()> {
        let (mut requests, output) = (wire::read(input), self.output.clone());
        let read = loop {
            tokio::select! {
                biased;
                Some(finished) = self.calls.next() => self.finish(finished),
                () = output.closed() => break Ok(()),
                // A client that reads no responses is not read either.
                request = requests.next(), if self.calls.len() < 2 * MAX_CALLS => match request {
                    Some(Ok(request)) => self.accept(request),
                    ended => break ended.transpose().map(drop),
                },
            }
        };
        self.running
            .values()
            .filter(|call| call.is_endless)
            .flat_map(|call| &call.abort)
            .for_each(AbortHandle::abort);
        while let Some(finished) = self.calls.next().await {
            self.finish(finished);
        }
        read
    }

    /// The id is free before its response is written, so the client may use it again at once.
    fn finish(&mut self, (key, response): (Option<String>, Option<Value>)) {
        key.and_then(|key| self.running.remove(&key));
        if let Some(response) = response {
            let output = self.output.clone();
            let send =
                async move { ignore(output.send(response).await, "the writer has the error") };
            self.calls.push(send.map(|()| (None, None)).boxed_local());
        }
    }

    fn accept(&mut self, request: Result<Value, Fault>) {
        let is_id = |id: &&Value| id.is_string() || id.is_number() || id.is_null();
        let id = request.as_ref().ok().and_then(|it| it.get("id")).filter(is_id).cloned();
        let request = request.and_then(|request| {
            let has_bad_id = request.get("id").is_some() && id.is_none();
            let why = match Request::deserialize(&request) {
                _ if !request.is_object() => {
                    "a request is one object; there are no batches".to_owned()
                }
                Ok(request) if request.jsonrpc == "2.0" && !has_bad_id => return Ok(request),
                Ok(_) => "`jsonrpc` must be \"2.0\", and `id` a string or a number".to_owned(),
                Err(why) => why.to_string(),
            };
            Err(Fault::usage(Fault::INVALID_REQUEST, why))
        });
        let (id, outcome) = match request {
            Ok(request) => (id.clone(), self.begin(id, request).transpose()),
            Err(fault) => (Some(id.unwrap_or_default()), Some(Err(fault))),
        };
        self.finish((None, id.zip(outcome).map(|(id, outcome)| wire::response(&id, outcome))));
    }

    /// Gives the result if it is known at once.
    fn begin(
        &mut self,
        id: Option<Value>,
        Request { method, params, .. }: Request,
    ) -> Result<Option<Value>, Fault> {
        let mut params = match params {
            None => Map::new(),
            Some(Value::Object(params)) => params,
            Some(_) => {
                return Err(Fault::usage(Fault::INVALID_PARAMS, "parameters are given by name"));
            }
        };
        match method.as_str() {
            "rpc.discover" => return Ok(Some(description())),
            "cancel" | "more" => return self.steer(&method, &params).map(Some),
            _ => {}
        }
        let no_method = || Fault::usage(Fault::NO_METHOD, format!("there is no method {method:?}"));
        let method = methods::all().find(|known| known.name == method).ok_or_else(no_method)?;
        let key = id.as_ref().map(Value::to_string);
        if key.as_ref().is_some_and(|key| self.running.contains_key(key)) {
            return Err(Fault::usage(Fault::INVALID_REQUEST, "a call with that id is running"));
        }
        if self.running.len() >= MAX_CALLS {
            return Err(Error::new(
                ErrorCode::OverLimit,
                format!("at most {MAX_CALLS} calls run at once"),
            )
            .into());
        }
        if self.running.len() == MANY_CALLS {
            ignore(allow_descriptors(4 * MAX_CALLS as u64), "a call that finds none fails");
        }
        // Nobody would get the result of a notification that changes nothing.
        if id.is_none() && method.kind != Kind::Command {
            return Ok(None);
        }

        let limit = (method.kind == Kind::Stream)
            .then(|| params.remove("window"))
            .flatten()
            .filter(|it| !it.is_null());
        let limit = limit.map(|limit| count(&limit, "window")).transpose()?;
        let window = Arc::new(Semaphore::new(limit.unwrap_or(0)));
        let is_endless = method.kind == Kind::Wait
            || limit.is_some()
            || params.get("follow") == Some(&json!(true));
        let call = Call::new(
            self.client,
            id.clone(),
            self.output.clone(),
            limit.map(|_| Arc::clone(&window)),
        );
        let (abort, registration) = AbortHandle::new_pair();
        let abort = (method.kind != Kind::Command).then_some(abort);
        self.running.extend(key.clone().map(|key| (key, Running { abort, is_endless, window })));

        let run = guarded(method.name, (method.run)(call, params.into()).map(Ok::<_, Infallible>));
        self.calls.push(Box::pin(async move {
            let outcome = match Abortable::new(run, registration).await {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(panicked)) => Err(Error::cannot("finish")(panicked).into()),
                Err(_aborted) => Err(Fault::cancelled()),
            };
            (key, id.map(|id| wire::response(&id, outcome)))
        }));
        Ok(None)
    }

    /// Cancels a call, or lets its stream send more. It may have ended meanwhile.
    fn steer(&self, method: &str, params: &Map<String, Value>) -> Result<Value, Fault> {
        let id = params
            .get("id")
            .ok_or_else(|| Fault::usage(Fault::INVALID_PARAMS, "missing field `id`"))?;
        match self.running.get(&id.to_string()) {
            Some(call) if method == "cancel" => call.abort.iter().for_each(AbortHandle::abort),
            Some(Running { window, .. }) => {
                let more = count(params.get("items").unwrap_or(&Value::Null), "items")?;
                window.add_permits(more.min(Semaphore::MAX_PERMITS - window.available_permits()));
            }
            None => {}
        }
        Ok(Value::Null)
    }
}

fn count(value: &Value, name: &str) -> Result<usize, Fault> {
    let count = u16::deserialize(value)
        .map_err(|why| Fault::usage(Fault::INVALID_PARAMS, format!("`{name}`: {why}")));
    count.map(usize::from)
}

//! A mock of the model APIs that the agents use. The prompt scripts it, and it keeps each request.

mod anthropic;
mod chat;
mod gemini;
mod http;
mod request;
mod responses;
mod script;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::http::Connection;
pub use self::request::{Entry, Request, Role};
use self::script::{Answer, Call};
pub use self::script::{Step, UNSCRIPTED_REPLY, prompt};

/// An agent that makes more requests than this is in a loop. Later ones get no answer.
const MAX_REQUESTS: usize = 2000;

/// The message of an error that is the request's own fault.
pub const BAD_REQUEST: &str = "The mock model rejects this request.";

/// The tokens that each answer claims to have used.
const INPUT_TOKENS: u32 = 1000;
const OUTPUT_TOKENS: u32 = 20;

/// One provider's wire format. `id` is unique to the request.
trait Api {
    fn read(&self, target: &str, body: &Value) -> Request;
    /// The events that start a streamed text, add a piece to it, and end it.
    fn text_start(&self, id: &str) -> Vec<Value>;
    fn text_piece(&self, id: &str, piece: &str) -> Value;
    fn text_end(&self, id: &str, whole: &str) -> Vec<Value>;
    /// All the events of an answer that calls a tool.
    fn call(&self, id: &str, call: &Call) -> Vec<Value>;
    /// The body of an error with that HTTP status. Some agents pass on only its message, so that
    /// is worded as the provider's is, and does not give the status away.
    fn error(&self, status: u16) -> Value;
    /// The answer to a request that wants no stream. Agents make those only for their own ends.
    fn unstreamed(&self, _id: &str, _target: &str, _body: &Value) -> Option<Value> {
        None
    }
}

#[derive(Debug)]
pub struct Model {
    listener: TcpListener,
    url: String,
    dir: PathBuf,
    log: File,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    received: usize,
    turns: Vec<Request>,
    reached: HashSet<String>,
    open: HashSet<String>,
    is_stopped: bool,
}

impl Model {
    /// Listens on a free port of loopback while `work` runs, and writes what happens to `dir`.
    pub(crate) fn serve<T>(dir: &Path, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let model = Self {
            url: format!("http://{}", listener.local_addr()?),
            listener,
            dir: dir.into(),
            log: File::options().create(true).append(true).open(dir.join("log"))?,
            state: Mutex::default(),
            changed: Condvar::new(),
        };
        thread::scope(|scope| {
            scope.spawn(|| model.accept());
            let _stop_guard = Stop(&model);
            work(&model)
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The requests of turns, oldest first. Those for titles and the like are left out.
    pub fn requests(&self) -> Vec<Request> {
        self.state().turns.clone()
    }

    /// Whether a request has come to a [`Step::Hold`] or a [`Step::Fail`] with this gate.
    pub fn has_reached(&self, gate: &str) -> bool {
        self.state().reached.contains(gate)
    }

    /// Lets every request pass this gate, now and later.
    pub fn open(&self, gate: &str) {
        self.state().open.insert(gate.to_owned());
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn log(&self, line: &str) {
        if let Err(error) = (&self.log).write_all(format!("{line}\n").as_bytes()) {
            eprintln!("warning: the mock model cannot log {line:?}: {error}");
        }
    }

    fn accept(&self) {
        thread::scope(|scope| {
            for stream in self.listener.incoming().take_while(|_| !self.state().is_stopped) {
                scope.spawn(move || {
                    // An agent that is cancelled or killed hangs up, so this fails no scenario.
                    if let Err(error) = stream.map_err(Into::into).and_then(|it| self.answer(it)) {
                        self.log(&format!("error: {error:#}"));
                    }
                });
            }
        });
    }

    fn answer(&self, stream: TcpStream) -> Result<()> {
        let (mut connection, target, body) = Connection::accept(stream)?;
        let number = {
            let mut state = self.state();
            state.received += 1;
            state.received
        };
        ensure!(number <= MAX_REQUESTS, "more than {MAX_REQUESTS} requests");
        self.log(&format!("{number} {target}"));
        let api: &dyn Api = match &target {
            it if it.contains("/v1/messages") => &anthropic::Messages,
            it if it.contains("/v1/responses") => &responses::Responses,
            it if it.contains("/v1/chat/completions") => &chat::Completions,
            it if it.contains("/v1beta/models/") => &gemini::GenerateContent,
            _ => return connection.json(404, &json!({})),
        };
        fs::write(self.dir.join(format!("{number}.json")), &body)?;
        let body: Value = serde_json::from_slice(&body).context("the body is not JSON")?;
        let id = format!("mock{number}");
        if let Some(answer) = api.unstreamed(&id, &target, &body) {
            return connection.json(200, &answer);
        }

        let request = api.read(&target, &body);
        let answer = script::answer(&request, |gate| self.state().open.contains(gate));
        self.log(&format!("{number} {answer:?}"));
        if request.is_for_turn() {
            self.state().turns.push(request);
        }
        match answer {
            Answer::Call(call) => connection.events(&api.call(&id, &call)),
            Answer::Error { status, gate } => {
                self.state().reached.insert(gate);
                connection.json(status, &api.error(status))
            }
            Answer::Text { gate, text } => {
                connection.events(&api.text_start(&id))?;
                // An agent is seen to be in mid-answer only once some text has come.
                let (first, rest) = text.split_at(text.ceil_char_boundary(text.len() / 2));
                connection.events(&[api.text_piece(&id, first)])?;
                if let Some(gate) = gate {
                    self.wait_at(&gate);
                }
                connection.events(&[api.text_piece(&id, rest)])?;
                connection.events(&api.text_end(&id, &text))
            }
        }
    }

    fn wait_at(&self, gate: &str) {
        let mut state = self.state();
        state.reached.insert(gate.to_owned());
        while !state.is_stopped && !state.open.contains(gate) {
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Ends the model's threads when dropped, so that their scope can end even after a panic.
struct Stop<'a>(&'a Model);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.state().is_stopped = true;
        self.0.changed.notify_all();
        // The listener looks at the flag after each connection.
        if let Err(error) = self.0.listener.local_addr().and_then(TcpStream::connect) {
            eprintln!("warning: cannot stop the mock model: {error}");
        }
    }
}

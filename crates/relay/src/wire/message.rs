//! The messages on a channel.
//!
//! The client sends one [`Request`]. A call is answered by `Ok`; a stream by `Ok`, any `Item`s and
//! `End`. An `Error` can take the place of any of those, and ends the exchange.
//!
//! A relay refuses a field that it does not know. So a field that is added later, here or in a type
//! that a request holds, must be left out while it has its default.

use std::collections::BTreeMap;
use std::ops::Range;

use exeunt_exit_evidence::{Name, WorkerId};
use exeunt_host_api::backend::Call;
use exeunt_host_api::{
    Condition, Cursor, Event, HostError, HostId, LogQuery, Start, Stream, TtyUse, View, Worker,
};
use exeunt_screen::{Appearance, Size};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::channel::Message;

/// The first message on a channel.
#[derive(Debug, Serialize, Deserialize)]
struct Envelope<R> {
    /// The identity that the host must have.
    host: HostId,
    request: R,
}

impl Request {
    /// The request as a message to the host with that identity.
    pub(crate) fn encode(&self, host: HostId, bytes: Vec<u8>) -> Result<Message, HostError> {
        match self {
            Self::Call(request) => Message::new(&Envelope { host, request }, bytes),
            request => Message::new(&Envelope { host, request }, bytes),
        }
    }

    pub(crate) fn decode(json: &[u8]) -> Result<(HostId, Self), HostError> {
        let named = serde_json::from_slice::<Envelope<BTreeMap<String, IgnoredAny>>>(json);
        if named.is_ok_and(|it| Call::NAMES.iter().any(|&name| it.request.contains_key(name))) {
            decode_strictly(json).map(|(host, call)| (host, Self::Call(call)))
        } else {
            decode_strictly(json)
        }
    }
}

/// Refuses an unknown field, which might be a condition that the client relies on.
fn decode_strictly<R: DeserializeOwned>(json: &[u8]) -> Result<(HostId, R), HostError> {
    let (mut unknown, mut reader) = (None, serde_json::Deserializer::from_slice(json));
    let decoded = serde_ignored::deserialize(&mut reader, |path| {
        unknown.get_or_insert_with(|| path.to_string());
    });
    match (decoded.and_then(|decoded| reader.end().map(|()| decoded)), unknown) {
        (Ok(Envelope { host, request }), None) => Ok((host, request)),
        (Ok(_), Some(path)) => Err(HostError::Unsupported(format!("unknown field `{path}`"))),
        (Err(error), _) if error.is_data() => Err(HostError::Unsupported(error.to_string())),
        (Err(error), _) => Err(HostError::Invalid(format!("a request is JSON: {error}"))),
    }
}

/// Declares the requests that are no [`Call`], with their names in JSON and in a relay's greeting.
macro_rules! requests {
    ($($name:literal $variant:ident $fields:tt)+) => {
        #[derive(Debug, Serialize, Deserialize)]
        pub(crate) enum Request {
            $(#[serde(rename = $name)] $variant $fields,)+
            #[serde(skip)]
            Call(Call),
        }

        impl Request {
            pub(crate) fn names() -> impl Iterator<Item = &'static str> {
                [$($name),+].into_iter().chain(Call::NAMES.iter().copied())
            }

            pub(crate) fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)+
                    Self::Call(call) => call.name(),
                }
            }
        }
    };
}

requests! {
    "identity" Identity {}
    "start" Start (Box<Start>)
    "resolve" Resolve { name: Name }
    "inspect" Inspect { id: WorkerId }
    "list" List {}
    "wait_until_gap" WaitUntilGap { id: WorkerId, condition: Condition }
    "log" Log { id: WorkerId, query: LogQuery }
    "seal" Seal { id: WorkerId }
    "consume" Consume { id: WorkerId }
    "attach" Attach { id: WorkerId, view: View, resume: Option<Resume> }
    "events" Events { after: Option<Cursor>, follow: bool }
    "service" Service {}
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply<T> {
    Ok(T),
    Item(T),
    End,
    Error(WireError),
}

/// An error in a form that another release can still read.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct WireError {
    code: String,
    message: String,
    detail: Lenient<HostError>,
}

/// A value that may be of a kind that only a later release knows.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Lenient<T, Else = IgnoredAny> {
    Known(T),
    #[serde(skip_serializing)]
    Unknown(Else),
}

impl From<HostError> for WireError {
    fn from(error: HostError) -> Self {
        let (code, message) = (error.code().to_owned(), error.to_string());
        Self { code, message, detail: Lenient::Known(error) }
    }
}

impl From<WireError> for HostError {
    fn from(WireError { code, message, detail }: WireError) -> Self {
        match detail {
            Lenient::Known(error) => error,
            Lenient::Unknown(_) => Self::Internal(format!("{message} ({code})")),
        }
    }
}

/// The `Ok` of a start. An attachment's items follow it, if it says so.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StartReply {
    pub worker: Worker,
    pub retried: bool,
    pub attached: bool,
}

/// An item of a log. Output is followed by its bytes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogItem {
    Output { offset: u64, stream: Stream },
    Gap { start: u64, end: u64, past_limit: bool },
}

/// An item of the events. One of a kind that this build does not know is a gap to it.
pub(crate) type EventItem = Lenient<Event, AnyEvent>;

#[derive(Debug, Deserialize)]
pub(crate) struct AnyEvent {
    pub cursor: Cursor,
}

/// An item of an attachment. Output, and what is for `/dev/tty`, are followed by their bytes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AttachItem {
    Output(Stream),
    Repaint,
    Reached(u64),
    Missed(Range<u64>),
    /// How many bytes of this channel's input the worker's keeper has been given in all.
    Taken(u64),
    Suspended {
        was_raw: bool,
    },
    TtyUse(TtyUse),
    Tty,
    Ended(Box<Worker>),
}

/// What an attached client sends. Keys and reports are followed by their bytes.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ViewerMessage {
    Keys,
    Report,
    Resized(Size),
    Appearance(Appearance),
    Eof,
}

/// Where a reconnecting viewer resumes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resume {
    /// It needs a repaint.
    Repaint,
    /// It has reached that offset of the log, and has been shown that many bytes since.
    From { offset: u64, shown: u64 },
}

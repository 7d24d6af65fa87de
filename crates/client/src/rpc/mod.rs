//! Calls that run on the host which they are about. To another machine they go as JSON-RPC 2.0, one
//! message a line, through its relay's service. `docs/protocol.md` describes that.

pub(crate) mod calls;
mod once;
mod remote;
mod serve;

use exeunt_attach::Question;
use exeunt_exit_evidence::Name;
use exeunt_relay::RemoteHost;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

pub(crate) use self::serve::Server;
use crate::hosts::unless_local;
use crate::pools::OnPool;
use crate::{Client, Error, ErrorCode, Result, TaskChanges, TaskOutput};

/// The most notes that wait for their reader. Whoever sends more is held up.
const NOTES: usize = 256;

/// A request, and how a host answers it. [`calls`] lists them.
pub(crate) trait Call: Serialize + DeserializeOwned + Send {
    const METHOD: &str;
    const KIND: Kind;
    type Reply: Serialize + DeserializeOwned + Send;

    fn run(self, here: &Client) -> impl Future<Output = Result<Self::Reply>> + Send;

    /// A pool has no one relay to send it to.
    fn run_on(self, pool: OnPool<'_>) -> impl Future<Output = Result<Self::Reply>> + Send;
}

/// What becomes of a call whose link is lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It changes nothing, and fails.
    Query,
    /// It is safe to repeat, and is sent again on each new link.
    Repeatable,
    /// It is sent again with the same token, for which its host has kept the reply.
    Once,
    /// It fails, and may have been carried out. That is for removals, which must work on a full disk.
    Command,
}

/// What a call says before its reply. Each is a JSON-RPC notification.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "snake_case")]
pub(crate) enum Note {
    Warning {
        text: String,
    },
    /// A line of a task's journal.
    Entry {
        line: String,
    },
    Asked(Question),
    NoLongerAsked(Question),
    Changes(TaskChanges),
    Output(TaskOutput),
    /// The call was sent again, so earlier notes may be repeated.
    Resent,
}

impl Client {
    /// Runs a call here, or on the host of that name.
    pub(crate) async fn call<C: Call>(&self, on: Option<&Name>, call: C) -> Result<C::Reply> {
        let Some(on) = unless_local(on) else { return Box::pin(call.run(self)).await };
        if let Some(pool) = self.hosts().pool(Some(on)) {
            return Box::pin(call.run_on(OnPool { client: self, name: on, pool })).await;
        }
        self.hosts().get(Some(on))?;
        let only_workers = || Error::new(ErrorCode::Unsupported, format!("{on} has only workers"));
        self.call_over(self.hosts().remote(on).ok_or_else(only_workers)?, on, call).await
    }

    /// Sends a call over that link, to the host that is called `on`.
    pub(crate) async fn call_over<C: Call>(
        &self,
        link: &RemoteHost,
        on: &Name,
        call: C,
    ) -> Result<C::Reply> {
        let params = serde_json::to_value(call).map_err(|why| Error::usage(why.to_string()))?;
        let reply = Box::pin(self.call_remote(link, on, C::METHOD, C::KIND, params)).await?;
        serde_json::from_value(reply).map_err(|why| remote::garbled(on, C::KIND, why))
    }

    /// This client, sending the notes of its calls to the receiver. That ends once the client is dropped.
    pub(crate) fn with_notes(&self) -> (Self, mpsc::Receiver<Note>) {
        let (sender, receiver) = mpsc::channel(NOTES);
        (Self { notes: Some(sender), ..self.clone() }, receiver)
    }

    /// Returns whether anybody is reading.
    pub(crate) async fn note(&self, note: Note) -> bool {
        match &self.notes {
            Some(notes) => notes.send(note).await.is_ok(),
            None => false,
        }
    }
}

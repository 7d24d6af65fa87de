//! One request, from its channel to the host and back. There is no policy here.

use std::convert::Infallible;

use exeunt_detached::ignore;
use exeunt_exit_evidence::WorkerId;
use exeunt_host_api::backend::{Call, OsText};
use exeunt_host_api::{Feed, HostError, HostId, LogQuery, Piece, Start};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::Relay;
use super::viewing::{self, ServedAttachment};
use crate::wire::channel::{Channel, Closed, Message, Sender};
use crate::wire::message::{LogItem, Reply, Request, StartReply};

/// The most of a service's answer that goes in one message.
const SERVICE_PIECE: usize = 1 << 20;

/// Why a request could not be answered in full.
pub(super) enum AnswerError {
    Failed(HostError),
    /// The client has closed the channel.
    Closed,
}

impl From<HostError> for AnswerError {
    fn from(error: HostError) -> Self {
        Self::Failed(error)
    }
}

impl From<Closed> for AnswerError {
    fn from(_: Closed) -> Self {
        Self::Closed
    }
}

impl Relay {
    pub(super) async fn answer(self, mut channel: Channel) -> Result<(), Infallible> {
        let withdrawn = channel.sender.closed();
        let answered = tokio::select! {
            biased;
            () = withdrawn => Err(AnswerError::Closed),
            answered = self.execute(&mut channel) => answered,
        };
        let outcome = match answered {
            Ok(Some(viewing)) => viewing::forward(viewing, &mut channel).await,
            other => other.map(drop),
        };
        if let Err(AnswerError::Failed(error)) = outcome
            && let Ok(refusal) = Message::new(&Reply::<()>::Error(error.into()), Vec::new())
        {
            ignore(channel.sender.send(&refusal).await, "the client has withdrawn its request");
        }
        Ok(())
    }

    /// Executes the request. An attachment is returned, since its input is still passed on after the
    /// channel closes.
    async fn execute(
        &self,
        channel: &mut Channel,
    ) -> Result<Option<ServedAttachment>, AnswerError> {
        let Message { json, bytes } = channel.receiver.receive().await?.ok_or(Closed)?;
        let (expected, request) = Request::decode(&json)?;
        self.check_identity(expected).await?;
        let (host, to) = (&self.host, &mut channel.sender);
        match request {
            Request::Call(mut call) => {
                if let Call::Send { input, .. } = &mut call {
                    input.text = bytes;
                }
                to.ok(call.apply(&**host).await?).await
            }
            Request::Identity {} => to.ok(expected).await,
            Request::Resolve { name } => to.ok(host.resolve(&name).await?).await,
            Request::Inspect { id } => to.ok(host.inspect(&id).await?).await,
            Request::WaitUntilGap { id, condition } => {
                to.ok(host.wait_for(&id, condition.stop_at_gap()).await?).await
            }
            Request::Consume { id } => to.ok(host.consume(&id).await?).await,
            Request::Seal { id } => {
                let seal = host.seal(&id).await?;
                // A seal relies on there being no record, so check that the directory was not just
                // replaced.
                self.check_identity(expected).await?;
                to.ok(seal).await
            }
            Request::List {} => {
                let workers = stream::iter(host.list().await?).map(Ok).boxed();
                to.stream((), workers, |worker| (worker, Vec::new())).await
            }
            Request::Events { after, follow } => {
                to.stream((), host.events(after, follow).await?, |event| (event, Vec::new())).await
            }
            Request::Log { id, query } => {
                let from = self.first_offset(&id, &query).await?;
                to.stream(from, host.log(&id, query.resumed_at(from)).await?, logged).await
            }
            Request::Service {} => {
                let lacking = || HostError::Unsupported("this relay serves only workers".into());
                let pieces =
                    self.service.as_ref().ok_or_else(lacking)?.call(bytes).flat_map(|it| {
                        stream::iter(Vec::from_iter(
                            it.chunks(SERVICE_PIECE).map(|it| Ok(it.to_vec())),
                        ))
                    });
                to.stream((), pieces.boxed(), |bytes| ((), bytes)).await
            }
            Request::Start(start) => return self.start(*start, to).await,
            Request::Attach { id, mut view, resume } => {
                // The path of the client's own agent means nothing here.
                view.agent = self.agent.as_deref().map(OsText::new);
                let viewing = match resume {
                    None => host.attach(&id, view).await?.into(),
                    Some(resume) => self.catch_up(id, view, resume).await?,
                };
                return to.ok(()).await.map(|()| Some(viewing));
            }
        }
        .map(|()| None)
    }

    /// Checks the host's identity, since its state directory may have been replaced after the
    /// greeting.
    async fn check_identity(&self, expected: HostId) -> Result<(), HostError> {
        match self.host.identity().await? {
            found if found == expected => Ok(()),
            found => Err(HostError::HostChanged { expected, found }),
        }
    }

    async fn start(
        &self,
        mut start: Start,
        to: &mut Sender,
    ) -> Result<Option<ServedAttachment>, AnswerError> {
        if let Some(home) = &self.home {
            start = start.at_home(home);
        }
        let started = self.host.start(start).await?;
        let attached = started.attachment.is_some();
        let launched = StartReply { worker: started.worker, retried: started.retried, attached };
        // An error would mean that nothing ran. With no reply, the client seals the id instead.
        to.ok(launched).await.map_err(|_| AnswerError::Closed)?;
        Ok(started.attachment.map(ServedAttachment::from))
    }

    /// Turns a tail into an offset, which still means the same after a lost link.
    async fn first_offset(&self, id: &WorkerId, query: &LogQuery) -> Result<u64, HostError> {
        let mut offset = query.from;
        let Some(lines) = query.tail else { return Ok(offset) };
        // A tail of no lines has no piece, so it is taken to start where a tail of one line ends.
        let mut tail = self.host.log(id, query.clone().follow(false).tail(lines.max(1))).await?;
        while let Some(piece) = tail.try_next().await? {
            if lines > 0 {
                return Ok(piece.range().start);
            }
            offset = piece.range().end;
        }
        Ok(offset)
    }
}

fn logged(piece: Piece) -> (LogItem, Vec<u8>) {
    match piece {
        Piece::Output { offset, stream, bytes } => (LogItem::Output { offset, stream }, bytes),
        Piece::Gap { range, past_limit } => {
            (LogItem::Gap { start: range.start, end: range.end, past_limit }, Vec::new())
        }
    }
}

impl Sender {
    pub(super) async fn reply(
        &mut self,
        reply: Reply<impl Serialize>,
        bytes: Vec<u8>,
    ) -> Result<(), AnswerError> {
        Ok(self.send(&Message::new(&reply, bytes)?).await?)
    }

    async fn ok(&mut self, value: impl Serialize) -> Result<(), AnswerError> {
        self.reply(Reply::Ok(value), Vec::new()).await
    }

    async fn stream<T, Item: Serialize>(
        &mut self,
        first: impl Serialize,
        mut feed: Feed<T>,
        split: fn(T) -> (Item, Vec<u8>),
    ) -> Result<(), AnswerError> {
        self.ok(first).await?;
        while let Some((item, bytes)) = feed.try_next().await?.map(split) {
            self.reply(Reply::Item(item), bytes).await?;
        }
        self.reply(Reply::<()>::End, Vec::new()).await
    }
}

//! Logs and events. The request is updated after each item, so that a reconnect resumes there.

use exeunt_exit_evidence::WorkerId;
use exeunt_host_api::{Cursor, Event, Feed, HostError, LogQuery, Piece};
use futures_util::{StreamExt, stream};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::RemoteHost;
use super::exchange::Replies;
use crate::wire::message::{EventItem, Lenient, LogItem, Request};

impl RemoteHost {
    pub(super) async fn read_log(
        &self,
        id: WorkerId,
        query: LogQuery,
    ) -> Result<Feed<Piece>, HostError> {
        let (from, exchange) =
            self.open_with_retry(&Request::Log { id: id.clone(), query: query.clone() }).await?;
        let at =
            move |offset| Request::Log { id: id.clone(), query: query.clone().resumed_at(offset) };
        Ok(self.resumed(exchange.replies, at(from), move |logged, bytes| {
            let piece = match logged {
                LogItem::Output { offset, stream } => Piece::Output { offset, stream, bytes },
                LogItem::Gap { start, end, past_limit } => {
                    Piece::Gap { range: start..end, past_limit }
                }
            };
            (at(piece.range().end), piece)
        }))
    }

    pub(super) async fn read_events(
        &self,
        after: Option<Cursor>,
        follow: bool,
    ) -> Result<Feed<Event>, HostError> {
        let request = Request::Events { after, follow };
        let ((), exchange) = self.open_with_retry(&request).await?;
        Ok(self.resumed(exchange.replies, request, move |happened: EventItem, _| {
            let event = match happened {
                Lenient::Known(event) => event,
                Lenient::Unknown(event) => Event::new(event.cursor, None),
            };
            (Request::Events { after: Some(event.cursor), follow }, event)
        }))
    }

    /// `take` gives an item, and the request for all that follows it.
    fn resumed<Item: DeserializeOwned + Send, T: Send + 'static>(
        &self,
        mut replies: Replies,
        rest: Request,
        take: impl Fn(Item, Vec<u8>) -> (Request, T) + Send + 'static,
    ) -> Feed<T> {
        replies.widen();
        let reading = (self.clone(), replies, rest, take);
        let items = stream::try_unfold(reading, |(host, mut replies, rest, take)| async move {
            loop {
                let failure = match replies.item().await {
                    Ok(Some((item, bytes))) => {
                        let (rest, item) = take(item, bytes);
                        return Ok(Some((item, (host, replies, rest, take))));
                    }
                    Ok(None) => return Ok(None),
                    Err(failure) => failure,
                };
                host.recover(failure).await?;
                replies = host.open_with_retry::<IgnoredAny>(&rest).await?.1.replies;
                replies.widen();
            }
        });
        items.boxed()
    }
}

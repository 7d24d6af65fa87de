//! Making room in a worker's output for a link's notices and prompts.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, IsTerminal};

use exeunt_client::relay::Notice;
use exeunt_detached::ignore;
use futures_util::future::OptionFuture;
use tokio::sync::oneshot;

use super::tty::{RawMode, TerminalWriter};
use crate::attendant::{Request, Requests};

pub(super) struct Prompts<'a> {
    requests: &'a mut Requests,
    raw: Option<&'a RawMode>,
    /// Closes when the prompt that has the terminal is over.
    prompt: Option<oneshot::Receiver<Infallible>>,
}

impl<'a> Prompts<'a> {
    pub(super) fn new(requests: &'a mut Requests, raw: Option<&'a RawMode>) -> Self {
        Self { requests, raw, prompt: None }
    }

    /// The next request. Meanwhile this takes back a terminal that was lent. Cancel-safe.
    pub(super) async fn next_request(&mut self) -> Request {
        loop {
            tokio::select! {
                biased;
                Some(Err(_given_back)) = OptionFuture::from(self.prompt.as_mut()) => {
                    self.prompt = None;
                    self.raw.iter().for_each(|raw| raw.lend(false));
                }
                Some(request) = self.requests.next() => return request,
                else => return pending().await,
            }
        }
    }

    pub(super) async fn answer(
        &mut self,
        request: Request,
        writer: &mut TerminalWriter,
    ) -> io::Result<()> {
        match request {
            Request::Notice(..) if !io::stderr().is_terminal() => request.print(),
            Request::Notice(_, ref notice) => {
                // A notice would scroll a full-screen program's display out of place.
                if matches!(notice, Notice::Lost(_)) && writer.shows_alternate_screen() {
                    self.clear(writer).await?;
                }
                writer.start_line().await?;
                request.print();
                writer.return_carriage().await?;
            }
            Request::Prompt(link) => {
                // The worker's modes would turn a passphrase into escape sequences.
                self.clear(writer).await?;
                writer.start_line().await?;
                self.raw.iter().for_each(|raw| raw.lend(true));
                let (guard, given_back) = oneshot::channel();
                self.prompt = Some(given_back);
                let sent = link.send(guard).map_err(|_| "the link has given up");
                ignore(sent, "dropping the guard gives the terminal back");
            }
        }
        Ok(())
    }

    async fn clear(&self, writer: &mut TerminalWriter) -> io::Result<()> {
        if writer.reset().await? {
            self.requests.ask_for_repaint();
        }
        Ok(())
    }
}

//! Stepping aside from a worker's terminal, so that a link can speak to the user or prompt them.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, IsTerminal};

use exeunt_relay::Notice;
use futures_util::future::OptionFuture;
use tokio::sync::oneshot;

use super::tty::{Glass, RawMode};
use crate::desk::{Knock, Tenancy};

pub(super) struct Aside<'a> {
    tenancy: &'a mut Tenancy,
    raw: Option<&'a RawMode>,
    /// Closes when the terminal is given back.
    loan: Option<oneshot::Receiver<Infallible>>,
}

impl<'a> Aside<'a> {
    pub(super) fn new(tenancy: &'a mut Tenancy, raw: Option<&'a RawMode>) -> Self {
        Self { tenancy, raw, loan: None }
    }

    /// The next knock. Meanwhile this takes back a terminal that was lent. Cancel-safe.
    pub(super) async fn knock(&mut self) -> Knock {
        loop {
            tokio::select! {
                biased;
                Some(Err(_given_back)) = OptionFuture::from(self.loan.as_mut()) => {
                    self.loan = None;
                    self.raw.iter().for_each(|raw| raw.lend(false));
                }
                Some(knock) = self.tenancy.knock() => return knock,
                else => return pending().await,
            }
        }
    }

    pub(super) async fn answer(&mut self, knock: Knock, glass: &mut Glass) -> io::Result<()> {
        match knock {
            Knock::Notice(..) if !io::stderr().is_terminal() => knock.say(),
            Knock::Notice(_, ref notice) => {
                // A line fits among lines, but it would scroll a picture out of place.
                if matches!(notice, Notice::Lost(_)) && glass.shows_alternate_screen() {
                    self.clear(glass).await?;
                }
                glass.start_line().await?;
                knock.say();
                glass.return_carriage().await?;
            }
            Knock::Borrow(borrower) => {
                // The worker's modes would turn a passphrase into escape sequences.
                self.clear(glass).await?;
                glass.start_line().await?;
                self.raw.iter().for_each(|raw| raw.lend(true));
                let (loan, given_back) = oneshot::channel();
                self.loan = Some(given_back);
                // A borrower that has given up drops the loan, which gives the terminal back.
                borrower.send(loan).unwrap_or_else(drop);
            }
        }
        Ok(())
    }

    async fn clear(&self, glass: &mut Glass) -> io::Result<()> {
        if glass.reset().await? {
            self.tenancy.mar();
        }
        Ok(())
    }
}

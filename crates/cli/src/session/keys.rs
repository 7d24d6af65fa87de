//! What the user types at a worker's terminal.

use std::future::pending;

use exeunt_detached::ignore;
use exeunt_host::Typed;
use futures_util::future::OptionFuture;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;
use tokio::task::coop::unconstrained;

use super::lender::Lender;
use super::tty::RawMode;
use super::{Leaving, streams};
use crate::fault::Fault;

const READ: usize = 4096;

/// Passes our input on until the user leaves. With `detaches`, the detach key is one way to.
pub(super) async fn read(
    typed: &mpsc::Sender<Typed>,
    detaches: bool,
    lender: &Lender,
    raw: Option<&RawMode>,
) -> Result<Leaving, Fault> {
    let unreadable = || Fault::cannot("read standard input");
    let mut stdin = streams::keyboard().map_err(unreadable())?;
    let (mut buffer, mut prompting) = ([0; READ], raw.map(RawMode::is_lent));
    loop {
        if lender.keeper_has_it() {
            // While we watch the terminal, each key wakes us.
            drop(stdin);
            lender.wait_until_back().await;
            stdin = streams::keyboard().map_err(unreadable())?;
        }
        let mut read = lender.take_held();
        if read.is_empty() {
            let is_ours = prompting.as_mut().is_none_or(|it| !*it.borrow_and_update());
            let len = tokio::select! {
                biased;
                () = lender.changed() => continue,
                Some(_) = OptionFuture::from(prompting.as_mut().map(|it| it.changed())) => continue,
                len = stdin.read(&mut buffer), if is_ours && lender.has_room() => len,
            };
            read.extend(match len {
                Ok(0) | Err(_) if raw.is_some() => return Ok(Leaving::HungUp),
                // A terminal has no end of input to pass on. A typed Ctrl-D could submit half a command.
                Ok(0) => return pending().await,
                len => &buffer[..len.map_err(unreadable())?],
            });
        }
        let input = if detaches {
            let (found, keys) = lender.sift(&read);
            if keys.is_empty() && !found.detach {
                continue;
            }
            let input = if found.typed { Typed::Keys(keys) } else { Typed::Report(keys) };
            if found.detach {
                ignore(typed.try_send(input), "the user has asked to leave");
                return Ok(Leaving::Key);
            }
            input
        } else {
            Typed::Keys(read)
        };
        // No loan may begin while keys are in our hands and the queue looks empty.
        unconstrained(typed.send(input)).await.map_err(Fault::cannot("pass input on"))?;
    }
}

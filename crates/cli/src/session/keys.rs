//! What the user types at a worker's terminal.

use std::future::pending;

use exeunt_detached::ignore;
use exeunt_host::Typed;
use exeunt_screen::DetachWatch;
use futures_util::future::OptionFuture;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;

use super::tty::RawMode;
use super::{Leaving, streams};
use exeunt_client::{Error, Result};

const READ: usize = 4096;

/// Passes our input on until the user leaves. With `detach`, the detach key is one way to.
pub(super) async fn read(
    typed: &mpsc::Sender<Typed>,
    mut detach: Option<DetachWatch>,
    raw: Option<&RawMode>,
) -> Result<Leaving> {
    let unreadable = || Error::cannot("read standard input");
    let mut stdin = streams::keyboard().map_err(unreadable())?;
    let (mut buffer, mut prompting) = ([0; READ], raw.map(RawMode::is_lent));
    loop {
        let is_ours = prompting.as_mut().is_none_or(|it| !*it.borrow_and_update());
        let len = tokio::select! {
            biased;
            Some(_) = OptionFuture::from(prompting.as_mut().map(|it| it.changed())) => continue,
            len = stdin.read(&mut buffer), if is_ours => len,
        };
        let read = match len {
            Ok(0) | Err(_) if raw.is_some() => return Ok(Leaving::HungUp),
            // A terminal has no end of input to pass on. A typed Ctrl-D could submit half a command.
            Ok(0) => return pending().await,
            len => &buffer[..len.map_err(unreadable())?],
        };
        let mut keys = Vec::new();
        let found = detach.as_mut().map(|watch| watch.feed(read, &mut keys));
        let input = match found {
            Some(found) if found.typed => Typed::Keys(keys),
            Some(_) => Typed::Report(keys),
            None => Typed::Keys(read.to_vec()),
        };
        if found.is_some_and(|found| found.detach) {
            ignore(typed.try_send(input), "the user has asked to leave");
            return Ok(Leaving::Key);
        }
        typed.send(input).await.map_err(Error::cannot("pass input on"))?;
    }
}

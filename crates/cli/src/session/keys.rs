//! What the user types at a worker's terminal.

use std::future::pending;
use std::mem;

use exeunt_detached::ignore;
use exeunt_host::Typed;
use exeunt_screen::DetachWatch;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::sync::{Notify, mpsc};

use super::tty::RawMode;
use super::{Colours, Leaving, streams};
use exeunt_client::{Error, Result};

const READ: usize = 4096;

/// Passes our input on until the user leaves. With `detach`, the detach key is one way to. Without, our
/// input is the worker's, and so is its end.
///
/// The terminal's answers go to `colours`, and `theme_changed` says when it is to be asked again.
pub(super) async fn read(
    typed: &mpsc::Sender<Typed>,
    mut detach: Option<DetachWatch>,
    raw: Option<&RawMode>,
    colours: &Mutex<Colours>,
    theme_changed: &Notify,
) -> Result<Leaving> {
    let unreadable = || Error::cannot("read standard input");
    let mut stdin = streams::keyboard().map_err(unreadable())?;
    let (mut buffer, mut prompting) = ([0; READ], raw.map(RawMode::is_lent));
    let send = async |input| typed.send(input).await.map_err(Error::cannot("pass input on"));
    let mut read = if raw.is_some() { mem::take(&mut colours.lock().typed) } else { Vec::new() };
    loop {
        if read.is_empty() {
            let is_ours = prompting.as_mut().is_none_or(|it| !*it.borrow_and_update());
            let len = tokio::select! {
                biased;
                Some(_) = OptionFuture::from(prompting.as_mut().map(|it| it.changed())) => continue,
                len = stdin.read(&mut buffer), if is_ours => len,
            };
            match len {
                Ok(0) | Err(_) if raw.is_some() => return Ok(Leaving::HungUp),
                Ok(0) => {
                    // The end of a viewer's input is not the worker's. A typed Ctrl-D could submit half a command.
                    if detach.is_none() {
                        send(Typed::Eof).await?;
                    }
                    return pending().await;
                }
                len if raw.is_none() => {
                    read.extend_from_slice(&buffer[..len.map_err(unreadable())?])
                }
                len => {
                    let told = colours
                        .lock()
                        .take_answers(&buffer[..len.map_err(unreadable())?], &mut read);
                    if colours.lock().watch.is_outdated() {
                        theme_changed.notify_one();
                    }
                    if let Some(appearance) = told {
                        send(Typed::Appearance(appearance)).await?;
                    }
                }
            }
            continue;
        }
        let read = mem::take(&mut read);
        let mut keys = Vec::new();
        let found = detach.as_mut().map(|watch| watch.feed(&read, &mut keys));
        let input = match found {
            Some(found) if found.typed => Typed::Keys(keys),
            Some(_) => Typed::Report(keys),
            None => Typed::Keys(read),
        };
        if found.is_some_and(|found| found.detach) {
            ignore(typed.try_send(input), "the user has asked to leave");
            return Ok(Leaving::Key);
        }
        send(input).await?;
    }
}

//! A worker's terminal on the user's own.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::time::Duration;

use exeunt_detached::ignore;
use exeunt_host::{Attachment, Feed, Shown, Stream, Typed};
use futures_util::future::OptionFuture;
use futures_util::{SinkExt, StreamExt};
use tokio::signal::unix::SignalKind;
use tokio::sync::mpsc;

use super::aside::Aside;
use super::signals::listen_for;
use super::tty::{Glass, RawMode};
use super::{Leaving, Parting, Signals, cut_short, keys, mention, mention_gap};
use crate::app::{App, Located};
use crate::fault::Fault;
use crate::os;

/// The reads that wait for a worker which takes no input, so that the detach key is still seen
/// behind a paste of up to 16 MiB.
const TYPED_AHEAD: usize = 4096;
/// The most pieces of output that go to the terminal in one write.
const BATCH: usize = 64;
/// How long what was typed just before the detach key gets to reach the worker.
const LAST_KEYS: Duration = Duration::from_millis(200);
const CTRL_C: u8 = 0x03;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// We started the worker, and stand in for it: it gets our interrupts and our broken pipe.
    Starter {
        follow_size: bool,
    },
    Viewer,
}

/// However this returns, the user's terminal is as it was.
pub(crate) async fn terminal(
    app: &App,
    worker: &Located,
    Attachment { output, mut input }: Attachment,
    role: Role,
    signals: &mut Signals,
) -> Result<Parting, Fault> {
    let mut glass = Glass::open(app)?;
    let mut tenancy = app.hosts.desk.occupy();
    let resumed = listen_for(SignalKind::from_raw(libc::SIGCONT))?;
    let raw = RawMode::enter(app)?;
    let aside = Aside::new(&mut tenancy, raw.as_ref());
    // Data that is piped to a worker may hold any byte.
    let detach = (raw.is_some() || role == Role::Viewer).then(|| app.settings.detach_key.watch());
    let (typed, mut queue) = mpsc::channel(TYPED_AHEAD);
    let typed_ctrl_c = Cell::new(false);
    let mut pass_on = std::pin::pin!(async {
        while let Some(typed) = queue.recv().await {
            if matches!(&typed, Typed::Keys(keys) if keys.contains(&CTRL_C)) {
                typed_ctrl_c.set(true);
            }
            input.send(typed).await?;
        }
        Ok(())
    });

    let follow_size = role != Role::Starter { follow_size: false };
    let mut gaps = Vec::new();
    let parting = tokio::select! {
        // A key is passed on in the turn that reads it, and ahead of any flood.
        biased;
        why = keys::read(&typed, detach, raw.as_ref()) => why.map(Parting::Left),
        Some(never) = OptionFuture::from(raw.as_ref().map(|raw| raw.keep(resumed))) => match never {},
        Err(fault) = watch_size(&typed), if follow_size => Err(fault),
        Err(error) = &mut pass_on => Err(worker.fault(error)),
        why = signals.leaving(app, (role != Role::Viewer).then_some(worker)) => Ok(Parting::Left(why)),
        parting = show(app, worker, output, &mut glass, aside, &mut gaps, role) => parting,
    };
    signals.interrupt_typed = raw.is_some() && typed_ctrl_c.get();
    drop(typed);
    if let Ok(Parting::Left(Leaving::Key)) = parting {
        ignore(tokio::time::timeout(LAST_KEYS, pass_on).await, "the user has asked to leave");
    }
    let ends_quietly = role != Role::Viewer && matches!(parting, Ok(Parting::Ended(_)));
    glass.leave(!ends_quietly || !gaps.is_empty()).await;
    drop((raw, tenancy));
    gaps.iter().for_each(|gap| mention_gap(app, gap));
    parting
}

async fn show(
    app: &App,
    worker: &Located,
    output: Feed<Shown>,
    glass: &mut Glass,
    mut aside: Aside<'_>,
    gaps: &mut Vec<Range<u64>>,
    role: Role,
) -> Result<Parting, Fault> {
    let (mut batches, mut is_read) = (output.ready_chunks(BATCH), true);
    loop {
        let (batch, mut written) = tokio::select! {
            biased;
            knock = aside.knock() => (Vec::new(), aside.answer(knock, glass).await),
            batch = batches.next() => (batch.ok_or_else(|| worker.fault(cut_short()))?, Ok(())),
        };
        let mut over = None;
        for shown in batch {
            match shown {
                Ok(Shown::Output(_, bytes)) if is_read => glass.show(bytes),
                Ok(Shown::Repaint) if is_read => {
                    written = written.and(glass.reset().await.map(drop))
                }
                Ok(Shown::Missed(gap)) => match gaps.last_mut() {
                    Some(last) if last.end == gap.start => last.end = gap.end,
                    Some(_) | None => gaps.push(gap),
                },
                Ok(Shown::Ended(ended)) => over = Some(Ok(Parting::Ended(ended))),
                Ok(_) => {}
                Err(error) => over = Some(Err(worker.fault(error))),
            }
        }
        match if is_read { written.and(glass.flush().await) } else { written } {
            Ok(()) => {}
            Err(_) if glass.is_terminal() => return Ok(Parting::Left(Leaving::HungUp)),
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(Fault::cannot("pass the worker's output on")(error));
            }
            Err(_) if role == Role::Viewer => return Ok(Parting::Left(Leaving::Unread)),
            Err(_) => {
                is_read = false;
                mention(
                    app,
                    worker,
                    worker.route.host.close_output(&worker.id, Stream::Stdout).await,
                );
            }
        }
        if let Some(over) = over {
            return over;
        }
    }
}

async fn watch_size(typed: &mpsc::Sender<Typed>) -> Result<Infallible, Fault> {
    let mut changes = listen_for(SignalKind::window_change())?;
    loop {
        // The first round catches a change between attaching and listening.
        if let Some(size) = os::terminal_size() {
            typed.send(Typed::Resized(size)).await.map_err(Fault::cannot("pass a size on"))?;
        }
        changes.recv().await;
    }
}

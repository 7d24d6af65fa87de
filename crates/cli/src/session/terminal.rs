//! A worker's terminal on the user's own.

use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use exeunt_client::{Error, Result, Target};
use exeunt_detached::ignore;
use exeunt_host::{Attachment, Feed, Shown, Stream, Typed};
use futures_util::future::OptionFuture;
use futures_util::{SinkExt, StreamExt};
use tokio::signal::unix::SignalKind;
use tokio::sync::mpsc;

use super::prompts::Prompts;
use super::signals::listen_for;
use super::tty::{RawMode, TerminalWriter};
use super::{End, Leaving, Signals, cut_short, keys, note_gap, note_unless_ended};
use crate::app::App;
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
    worker: &Target,
    Attachment { output, mut input }: Attachment,
    role: Role,
    signals: &mut Signals,
) -> Result<End> {
    let mut writer = TerminalWriter::open(app)?;
    let mut requests = app.terminal.begin_session();
    let resumed = listen_for(SignalKind::from_raw(libc::SIGCONT))?;
    let raw = RawMode::enter(app)?;
    let prompts = Prompts::new(&mut requests, raw.as_ref());
    // Data that is piped to a worker may hold any byte.
    let detach =
        (raw.is_some() || role == Role::Viewer).then(|| app.client.settings().detach_key.watch());
    let (typed, mut queue) = mpsc::channel(TYPED_AHEAD);
    let typed_ctrl_c = AtomicBool::new(false);
    let mut pass_on = std::pin::pin!(async {
        while let Some(typed) = queue.recv().await {
            if matches!(&typed, Typed::Keys(keys) if keys.contains(&CTRL_C)) {
                typed_ctrl_c.store(true, Relaxed);
            }
            input.send(typed).await?;
        }
        Ok(())
    });

    let follow_size = role != Role::Starter { follow_size: false };
    let mut gaps = Vec::new();
    let end = tokio::select! {
        // A key is passed on in the turn that reads it, and ahead of any flood.
        biased;
        why = keys::read(&typed, detach, raw.as_ref()) => why.map(End::Left),
        Some(never) = OptionFuture::from(raw.as_ref().map(|raw| raw.keep(resumed))) => match never {},
        Err(error) = watch_size(&typed), if follow_size => Err(error),
        Err(error) = &mut pass_on => Err(worker.error(error)),
        why = signals.leaving(app, (role != Role::Viewer).then_some(worker)) => Ok(End::Left(why)),
        end = show(app, worker, output, &mut writer, prompts, &mut gaps, role) => end,
    };
    signals.interrupt_typed = raw.is_some() && typed_ctrl_c.load(Relaxed);
    drop(typed);
    if let Ok(End::Left(Leaving::Key)) = end {
        ignore(tokio::time::timeout(LAST_KEYS, pass_on).await, "the user has asked to leave");
    }
    let ends_quietly = role != Role::Viewer && matches!(end, Ok(End::Exited(_)));
    writer.leave(!ends_quietly || !gaps.is_empty()).await;
    drop((raw, requests));
    gaps.iter().for_each(|gap| note_gap(app, gap));
    end
}

async fn show(
    app: &App,
    worker: &Target,
    output: Feed<Shown>,
    writer: &mut TerminalWriter,
    mut prompts: Prompts<'_>,
    gaps: &mut Vec<Range<u64>>,
    role: Role,
) -> Result<End> {
    let (mut batches, mut is_read) = (output.ready_chunks(BATCH), true);
    loop {
        let (batch, mut written) = tokio::select! {
            biased;
            request = prompts.next_request() => (Vec::new(), prompts.answer(request, writer).await),
            batch = batches.next() => (batch.ok_or_else(|| worker.error(cut_short()))?, Ok(())),
        };
        let mut over = None;
        for shown in batch {
            match shown {
                Ok(Shown::Output(_, bytes)) if is_read => writer.show(bytes),
                Ok(Shown::Repaint) if is_read => {
                    written = written.and(writer.reset().await.map(drop))
                }
                Ok(Shown::Missed(gap)) => match gaps.last_mut() {
                    Some(last) if last.end == gap.start => last.end = gap.end,
                    Some(_) | None => gaps.push(gap),
                },
                Ok(Shown::Ended(ended)) => over = Some(Ok(End::exited(worker, *ended))),
                Ok(_) => {}
                Err(error) => over = Some(Err(worker.error(error))),
            }
        }
        match if is_read { written.and(writer.flush().await) } else { written } {
            Ok(()) => {}
            Err(_) if writer.is_terminal() => return Ok(End::Left(Leaving::HungUp)),
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(Error::cannot("pass the worker's output on")(error));
            }
            Err(_) if role == Role::Viewer => return Ok(End::Left(Leaving::Unread)),
            Err(_) => {
                is_read = false;
                note_unless_ended(app.client.close_output(worker, Stream::Stdout).await);
            }
        }
        if let Some(over) = over {
            return over;
        }
    }
}

async fn watch_size(typed: &mpsc::Sender<Typed>) -> Result<Infallible> {
    let mut changes = listen_for(SignalKind::window_change())?;
    loop {
        // The first round catches a change between attaching and listening.
        if let Some(size) = os::terminal_size() {
            typed.send(Typed::Resized(size)).await.map_err(Error::cannot("pass a size on"))?;
        }
        changes.recv().await;
    }
}

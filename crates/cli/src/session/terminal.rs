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
use parking_lot::Mutex;
use tokio::signal::unix::SignalKind;
use tokio::sync::{Notify, mpsc};

use super::prompts::Prompts;
use super::signals::listen_for;
use super::tty::{RawMode, TerminalWriter};
use super::{
    Colours, End, LOOK_FOR_FOREGROUND, Leaving, Signals, cut_short, keys, note_gap,
    note_unless_ended, resume,
};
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
    colours: Colours,
    signals: &mut Signals,
) -> Result<End> {
    let writer = TerminalWriter::open(app)?;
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
    let (colours, theme_changed, resized) = (Mutex::new(colours), Notify::new(), Notify::new());
    if raw.is_some() && writer.is_terminal() {
        theme_changed.notify_one();
    }
    let mut display = Display {
        app,
        worker,
        role,
        writer,
        raw: raw.as_ref(),
        gaps: Vec::new(),
        is_in_background: false,
    };
    let end = tokio::select! {
        // A key is passed on in the turn that reads it, and ahead of any flood.
        biased;
        why = keys::read(&typed, detach, raw.as_ref(), &colours, &theme_changed) => why.map(End::Left),
        Some(never) = OptionFuture::from(raw.as_ref().map(|raw| raw.keep(resumed))) => match never {},
        Err(error) = watch_size(&typed, &resized), if follow_size => Err(error),
        Err(error) = &mut pass_on => Err(worker.error(error)),
        why = signals.leaving(app, (role != Role::Viewer).then_some(worker)) => Ok(End::Left(why)),
        end = display.show(output, prompts, &colours, &theme_changed, &resized) => end,
    };
    let Display { writer, gaps, is_in_background, .. } = display;
    signals.interrupt_typed = raw.is_some() && typed_ctrl_c.load(Relaxed);
    drop(typed);
    if let Ok(End::Left(Leaving::Key)) = end {
        ignore(tokio::time::timeout(LAST_KEYS, pass_on).await, "the user has asked to leave");
    }
    let ends_quietly = role != Role::Viewer && matches!(end, Ok(End::Exited(_)));
    writer.leave(!ends_quietly || !gaps.is_empty()).await;
    if raw.is_some() && !is_in_background {
        ignore(colours.lock().wait(), "the terminal has hung up");
    }
    drop((raw, requests, colours));
    gaps.iter().for_each(|gap| note_gap(app, gap));
    end
}

/// What shows the worker's output on the user's terminal.
struct Display<'a> {
    app: &'a App,
    worker: &'a Target,
    role: Role,
    writer: TerminalWriter,
    raw: Option<&'a RawMode>,
    gaps: Vec<Range<u64>>,
    /// We have been suspended and then resumed with `bg`, so the terminal's input is not ours.
    is_in_background: bool,
}

impl Display<'_> {
    async fn show(
        &mut self,
        output: Feed<Shown>,
        mut prompts: Prompts<'_>,
        colours: &Mutex<Colours>,
        theme_changed: &Notify,
        resized: &Notify,
    ) -> Result<End> {
        let Self { app, worker, role, .. } = *self;
        let (mut batches, mut is_read) = (output.ready_chunks(BATCH), true);
        let mut look_for_foreground = tokio::time::interval(LOOK_FOR_FOREGROUND);
        loop {
            let (batch, mut written) = tokio::select! {
                biased;
                request = prompts.next_request() => (Vec::new(), prompts.answer(request, &mut self.writer).await),
                () = theme_changed.notified() => {
                    let questions = colours.lock().questions();
                    (Vec::new(), self.writer.ask(questions).await)
                }
                _ = look_for_foreground.tick(), if self.is_in_background => {
                    self.take_terminal(resized);
                    continue;
                }
                batch = batches.next() => (batch.ok_or_else(|| worker.error(cut_short()))?, Ok(())),
            };
            let (mut over, mut suspended) = (None, None);
            for shown in batch {
                match shown {
                    Ok(Shown::Output(_, bytes)) if is_read => self.writer.show(bytes),
                    Ok(Shown::Repaint) if is_read => {
                        written = written.and(self.writer.reset().await.map(drop))
                    }
                    Ok(Shown::Missed(gap)) => match self.gaps.last_mut() {
                        Some(last) if last.end == gap.start => last.end = gap.end,
                        Some(_) | None => self.gaps.push(gap),
                    },
                    Ok(Shown::Suspended { was_raw }) => suspended = Some(was_raw),
                    Ok(Shown::Ended(ended)) => over = Some(Ok(End::exited(worker, *ended))),
                    Ok(_) => {}
                    Err(error) => over = Some(Err(worker.error(error))),
                }
            }
            match if is_read { written.and(self.writer.flush().await) } else { written } {
                Ok(()) => {}
                Err(_) if self.writer.is_terminal() => return Ok(End::Left(Leaving::HungUp)),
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
            if let Some(was_raw) = suspended {
                // The screen is left as it is, as it would be by the command alone. A raw terminal has sent
                // the rest of our job no signal.
                self.raw.iter().for_each(|raw| raw.lend(true));
                os::suspend(self.raw.is_some());
                if was_raw {
                    // Under `bg` this stops us again, as the program's own change of modes would stop it.
                    self.raw.iter().for_each(|raw| raw.lend(false));
                }
                self.take_terminal(resized);
                resume(app, worker).await;
            }
        }
    }

    /// Takes the terminal's input again after a suspension, if we are in the foreground.
    fn take_terminal(&mut self, resized: &Notify) {
        self.is_in_background = self.raw.is_some() && os::is_in_background();
        if !self.is_in_background {
            self.raw.iter().for_each(|raw| raw.lend(false));
            resized.notify_one();
        }
    }
}

/// Only the foreground job is told of a change, so `resized` says when one may have been missed.
async fn watch_size(typed: &mpsc::Sender<Typed>, resized: &Notify) -> Result<Infallible> {
    let (mut changes, mut cell) = (listen_for(SignalKind::window_change())?, os::terminal_cell());
    let send = async |change| typed.send(change).await.map_err(Error::cannot("pass a size on"));
    loop {
        // The first round catches a change between attaching and listening.
        if let Some(size) = os::terminal_size() {
            send(Typed::Resized(size)).await?;
        }
        let appearance = Colours::default().appearance();
        if std::mem::replace(&mut cell, appearance.cell) != appearance.cell {
            send(Typed::Appearance(appearance)).await?;
        }
        tokio::select! {
            _ = changes.recv() => {}
            () = resized.notified() => {}
        }
    }
}

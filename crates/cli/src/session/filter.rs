//! A piped worker as a stage of a pipeline.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use exeunt_client::{Error, LogPiece, Result, Target, WaitOptions};
use exeunt_detached::ignore;
use exeunt_host::{Attachment, LogQuery, Missing, Shown, Stream, Typed};
use futures_util::{SinkExt, TryStreamExt};
use rustix::fs::{FileType, fstat};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::dev_tty::DevTty;
use super::streams::{open, output};
use super::{End, LOOK_FOR_FOREGROUND, Signals, cut_short, note_gap, note_unless_ended, resume};
use crate::app::App;
use crate::os;

const READ: usize = 64 << 10;
const INPUT_CUT: &str =
    "the worker saw the end of its input early; if it reads none, give it </dev/null";

/// Passes both outputs on, and with `feed` our input too, until the worker ends or we are told to go.
pub(crate) async fn filter(
    app: &App,
    worker: &Target,
    Attachment { mut output, mut input }: Attachment,
    feed: bool,
    signals: &mut Signals,
) -> Result<End> {
    let mut outputs = Outputs::open(app)?;
    // A pipe may have had input still to come. A terminal or a socket that gave none is idle.
    let has_input = Cell::new(feed && is_pipe(io::stdin()));
    let (tty, reads_terminal) = (DevTty::default(), Cell::new(feed && io::stdin().is_terminal()));
    let show = async {
        loop {
            match output.try_next().await.and_then(|shown| shown.ok_or_else(cut_short)) {
                Ok(Shown::Output(stream, bytes)) => {
                    let reader_has_left = outputs.write(stream, &bytes).await?;
                    if reader_has_left {
                        note_unless_ended(app.client.close_output(worker, stream).await);
                    }
                }
                Ok(Shown::TtyUse(now)) => tty.set_wanted(now),
                Ok(Shown::Tty(bytes)) => ignore(tty.show(&bytes).await, "the terminal has hung up"),
                Ok(Shown::Suspended { .. }) => {
                    tty.suspend();
                    resume(app, worker).await;
                }
                Ok(Shown::Missed(gap)) => note_gap(app, &gap),
                Ok(Shown::Ended(ended)) => {
                    if has_input.get() && ended.run.as_ref().is_some_and(|run| run.notes.input_cut)
                    {
                        app.out.note_loss(INPUT_CUT);
                    }
                    return Ok(End::exited(worker, *ended));
                }
                Ok(_) => {}
                Err(error) => return Err(worker.error(error)),
            }
        }
    };
    let pass_input = async {
        let (mut stdin, mut buffer) = (open(io::stdin())?, vec![0; READ]);
        let mut has_read = false;
        loop {
            let len = read_input(&mut stdin, &mut buffer).await;
            let len = len.map_err(Error::cannot("read standard input"))?;
            if len > 0 && reads_terminal.get() && tty.is_taken() {
                note_unless_ended(app.client.send_tty(worker, buffer[..len].to_vec()).await);
                continue;
            }
            reads_terminal.set(reads_terminal.get() && len > 0);
            has_read |= len > 0;
            has_input.set(has_read);
            let typed = if len == 0 { Typed::Eof } else { Typed::Keys(buffer[..len].to_vec()) };
            input.send(typed).await.map_err(|error| worker.error(error))?;
            if len == 0 {
                return pending::<Result<Infallible>>().await;
            }
        }
    };
    tokio::select! {
        end = show => end,
        Err(error) = pass_input, if feed => Err(error.and(format_args!("{worker} goes on"))),
        Err(error) = tty.pass_keys(app, worker, || reads_terminal.get()) => Err(error.and(format_args!("{worker} goes on"))),
        why = signals.leaving(app, Some(worker)) => Ok(End::Left(why)),
    }
}

fn is_pipe(stream: impl AsFd) -> bool {
    fstat(stream).is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::Fifo)
}

/// We cannot tell whether the worker wants input, so reading it must not be what stops the job.
async fn read_input(stdin: &mut File, buffer: &mut [u8]) -> io::Result<usize> {
    os::survive_background_reads();
    loop {
        match stdin.read(buffer).await {
            // `nohup` leaves an input that is open only for writing.
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => return Ok(0),
            Err(_) if os::is_in_background() => tokio::time::sleep(LOOK_FOR_FOREGROUND).await,
            read => return read,
        }
    }
}

/// Shows a worker that somebody else started, from its log.
pub(crate) async fn replay(app: &App, worker: &Target, signals: &mut Signals) -> Result<End> {
    let mut outputs = Outputs::open(app)?;
    let show = async {
        let mut pieces = app.client.logs(worker, LogQuery::default().follow(true), false).await?;
        while let Some(piece) = pieces.try_next().await? {
            match piece {
                LogPiece::Output { stream, bytes, .. } => {
                    outputs.write(stream, &bytes).await.map(drop)?
                }
                LogPiece::Gap(gap) => {
                    app.out.note_loss(format_args!("{worker}: {}", Missing(&gap)))
                }
            }
        }
        Ok(End::Exited(app.client.wait(worker, &WaitOptions::default()).await?.worker.into()))
    };
    tokio::select! {
        end = show => end,
        why = signals.leaving(app, Some(worker)) => Ok(End::Left(why)),
    }
}

/// Each is absent once its reader has gone.
struct Outputs {
    stdout: Option<File>,
    stderr: Option<File>,
}

impl Outputs {
    fn open(app: &App) -> Result<Self> {
        Ok(Self { stdout: Some(open(output(app))?), stderr: Some(open(io::stderr())?) })
    }

    /// Says whether this very write found that its reader had gone.
    async fn write(&mut self, stream: Stream, bytes: &[u8]) -> Result<bool> {
        let slot = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        let Some(file) = slot else { return Ok(false) };
        // Each write is seen through, so that the two streams keep their order on one terminal.
        match async { file.write_all(bytes).await.and(file.flush().await) }.await {
            Ok(()) => Ok(false),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                *slot = None;
                Ok(true)
            }
            Err(error) => Err(Error::cannot("pass the worker's output on")(error)),
        }
    }
}

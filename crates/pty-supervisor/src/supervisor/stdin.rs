//! A bounded queue in front of one generation's input.

use std::convert::Infallible;
use std::io;

use exeunt_detached::ignore;
use tokio::sync::mpsc;

use crate::{Control, Input, Mode};

/// The most that one write queues. A pipe takes this much whole.
pub(super) const MAX_INPUT_CHUNK: usize = 4096;
/// The most input that waits for a child.
pub const MAX_QUEUED_INPUT: usize = 64 * MAX_INPUT_CHUNK;

/// Input was not queued, or not closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// No generation is running. Input is never saved up for a later one.
    #[error("the child is not running")]
    NotRunning,
    /// Its spec gives it no input to write to, or one side has closed it.
    #[error("the child's input is closed")]
    Closed,
    /// A terminal in raw mode has no end of file.
    #[error("the child's terminal is raw, and so has no end of file")]
    RawTerminal,
}

/// Moves chunks from the queue to the process.
#[derive(Debug)]
pub(super) struct InputWriter {
    queue: mpsc::Receiver<Vec<u8>>,
    input: Option<Input>,
    unwritten: Vec<u8>,
}

impl InputWriter {
    /// Also returns the queue's other end, if there is an input.
    pub(super) fn new(input: Option<Input>) -> (Self, Option<mpsc::Sender<Vec<u8>>>) {
        let (sender, queue) = mpsc::channel(MAX_QUEUED_INPUT / MAX_INPUT_CHUNK);
        let sender = input.is_some().then_some(sender);
        (Self { queue, input, unwritten: Vec::new() }, sender)
    }

    /// Never returns, since the end of the input is not the end of the process.
    pub(super) async fn run(&mut self, control: &Control) -> Infallible {
        ignore(self.feed(control).await, "input that a child will not take is reported as lost");
        self.queue.close();
        self.input = None;
        std::future::pending().await
    }

    async fn feed(&mut self, control: &Control) -> io::Result<()> {
        while let Some(chunk) = self.queue.recv().await {
            self.write(chunk).await?;
        }
        // A raw terminal would pass the key on as data. A pipe is closed when the input is dropped.
        match (&mut self.input, control.mode()) {
            (Some(input), Ok(Mode::Canonical)) => input.send_eof().await,
            _ => Ok(()),
        }
    }

    async fn write(&mut self, chunk: Vec<u8>) -> io::Result<()> {
        self.unwritten = chunk;
        while let (Some(input), false) = (&mut self.input, self.unwritten.is_empty()) {
            let written = input.write(&self.unwritten).await?;
            self.unwritten.drain(..written);
        }
        Ok(())
    }

    /// Closes the queue, and counts the bytes that were taken and never written.
    pub(super) fn abandon(mut self) -> usize {
        self.queue.close();
        let queued = std::iter::from_fn(|| self.queue.try_recv().ok());
        queued.map(|chunk| chunk.len()).sum::<usize>() + self.unwritten.len()
    }
}

//! What a keeper's successor must know and the disk may not take, in a file that is only in memory.
//!
//! It begins with a number for each [`Field`], which one write changes whole. Lines of JSON follow.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::report;
use rustix::io::{pread, pwrite};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

use crate::{Usage, os};

const NUMBERS_LEN: usize = 256;
/// Marks a wait status, since 0 is one.
const HAS_EXITED: u64 = 1 << 32;

/// Each is 0 until it is set. A time is in milliseconds of the monotonic clock, and an offset is in the log.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Field {
    /// The worker's pid.
    Worker,
    /// The signal that has suspended it, from the holder.
    Suspension,
    Status,
    CpuMs,
    PeakMemory,
    /// 1 once its start is among the events.
    Announced,
    /// 1 once its exit has been recorded.
    Recorded,
    /// When its time is up.
    TimeLimit,
    /// When the grace of a stop ends.
    KillAt,
    /// 1 if that stop found it alive, and 2 if its time was up.
    StopReason,
    /// 1 if what is staged for the log is standard error.
    StagedStderr,
    /// The offset at which the staged bytes end, when they are taken into memory.
    Unstaging,
    /// The same, once they have been.
    Unstaged,
    /// 1 if the log has a gap.
    LogIncomplete,
    /// How many bytes each stream has had, if standard output is captured.
    StdoutLen,
    StderrLen,
    /// The offset up to which the terminal's queries have been answered.
    Answered,
    /// The offset up to which its notifications have been dealt with.
    Notified,
}

/// Without a holder there is no file. It then forgets everything.
#[derive(Debug, Clone)]
pub(crate) struct Shared<F = Arc<OwnedFd>>(Option<F>);

impl Shared {
    pub(crate) fn none() -> Self {
        Self(None)
    }

    pub(crate) fn create(worker: u32) -> io::Result<Self> {
        let file = os::memory_file()?;
        pwrite(&file, &[0; NUMBERS_LEN], 0)?;
        let shared = Self::open(file);
        shared.set(Field::Worker, worker.into());
        Ok(shared)
    }

    pub(crate) fn open(file: OwnedFd) -> Self {
        Self(Some(Arc::new(file)))
    }

    pub(crate) fn copy_fd(&self) -> io::Result<Option<OwnedFd>> {
        self.0.as_ref().map(|file| file.try_clone()).transpose()
    }

    pub(crate) fn append(&self, value: &impl Serialize) -> io::Result<()> {
        let Some(file) = &self.0 else { return Ok(()) };
        let line = serde_json::to_string(value)? + "\n";
        match pwrite(file, line.as_bytes(), rustix::fs::fstat(file)?.st_size as u64)? {
            len if len == line.len() => Ok(()),
            _ => Err(io::ErrorKind::WriteZero.into()),
        }
    }

    /// All that has been appended.
    pub(crate) fn lines(&self) -> io::Result<Vec<u8>> {
        let Some(file) = &self.0 else { return Ok(Vec::new()) };
        let mut lines =
            vec![0; (rustix::fs::fstat(file)?.st_size as usize).saturating_sub(NUMBERS_LEN)];
        pread(file, &mut lines, NUMBERS_LEN as u64)?;
        Ok(lines)
    }
}

impl<'a> Shared<BorrowedFd<'a>> {
    pub(super) fn borrowed(file: BorrowedFd<'a>) -> Self {
        Self(Some(file))
    }
}

impl<F: AsFd> Shared<F> {
    pub(crate) fn get(&self, field: Field) -> u64 {
        let mut number = [0; 8];
        if let Some(file) = &self.0 {
            report(pread(file, &mut number, 8 * field as u64), "read a keeper's shared memory");
        }
        u64::from_ne_bytes(number)
    }

    pub(crate) fn set(&self, field: Field, number: u64) {
        if let Some(file) = &self.0 {
            report(
                pwrite(file, &number.to_ne_bytes(), 8 * field as u64),
                "write a keeper's shared memory",
            );
        }
    }

    /// Sets a time that is `delay` from now.
    pub(crate) fn set_timer(&self, field: Field, delay: Duration) {
        self.set(
            field,
            u64::try_from(now().saturating_add(delay).as_millis() + 1).unwrap_or(u64::MAX),
        );
    }

    /// How long it is until that time, if it is set.
    pub(crate) fn timer(&self, field: Field) -> Option<Duration> {
        Some(self.get(field))
            .filter(|&at| at > 0)
            .map(|at| Duration::from_millis(at).saturating_sub(now()))
    }

    pub(crate) fn set_exit(&self, status: ExitStatus, usage: Option<Usage>) {
        if let Some(usage) = usage {
            self.set(Field::CpuMs, usage.cpu_ms);
            self.set(Field::PeakMemory, usage.peak_memory);
        }
        self.set(Field::Status, HAS_EXITED | u64::from(status.into_raw().cast_unsigned()));
    }

    pub(crate) fn exit(&self) -> Option<ExitStatus> {
        let status = self.get(Field::Status);
        (status & HAS_EXITED != 0).then(|| ExitStatus::from_raw(status as i32))
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        let peak_memory = self.get(Field::PeakMemory);
        (peak_memory > 0).then(|| Usage::new(self.get(Field::CpuMs), peak_memory))
    }
}

fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

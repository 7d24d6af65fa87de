//! The writes that a record gets after its claim. The last of them is the receipt.

use std::{fs, io, os::unix::fs::FileExt, time::Duration};

use exeunt_detached::report;
use exeunt_sys::record::encode_flat;

use super::{RECEIPT_ROOM, Store, spare_of};
use crate::{
    Detail, DirLock, ObservedExit, ProcessId, Reason, Receipt, Record, StorageError, Timestamp,
};

/// How long a record's lock is waited for. Its observer has it to itself. Once that is gone, those who
/// stop the worker or find it ended share it, and any of them may be suspended.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

impl<D: Detail> Store<D> {
    /// Gives `record` its receipt and makes that durable, in space that was set aside for it. So a
    /// full disk does not matter, unless the file system copies on write.
    ///
    /// If a receipt is already stored, it is kept and `record` becomes a copy of it. If the write
    /// fails, `record` still gets its receipt in memory.
    pub fn record_exit(
        &self,
        record: &mut Record<D>,
        exit: ObservedExit,
        survivors: impl Into<Vec<ProcessId>>,
    ) -> Result<(), StorageError> {
        let incarnation = record.id.incarnation();
        if exit.of() != incarnation {
            let path = self.records_dir(record.pinned).join(incarnation.to_string());
            let cause = io::Error::other(format!("it is the exit of {}", exit.of()));
            return Err(StorageError::of("record the exit in", &path)(cause));
        }
        let receipt = record.receipt.get_or_insert_with(|| Receipt {
            exit,
            seen_at: Timestamp::now().max(record.started_at),
            stop_requested: record.stop_requested,
            survivors: survivors.into(),
            survivors_omitted: 0,
            cause: None,
        });
        receipt.keep_survivors(Receipt::MAX_SURVIVORS);
        self.store_receipt(record)
    }

    /// Finishes the rename of a receipt that was written to the spare before a crash.
    pub(super) fn recover_receipt(&self, record: &mut Record<D>) {
        let incarnation = record.id.incarnation();
        let spare =
            report(self.records_dir(record.pinned).read(&spare_of(incarnation)), "read a spare");
        if let Some(Ok(filled)) = spare.flatten().map(|spare| Record::decode(incarnation, &spare))
            && filled.receipt.is_some()
        {
            *record = filled;
            report(self.store_receipt(record), "put a receipt in its place");
        }
    }

    /// The spare's name has been durable since the claim, so one sync is enough. If a crash
    /// prevents or undoes the rename, [`recover_receipt`](Self::recover_receipt) does it again.
    fn store_receipt(&self, record: &mut Record<D>) -> Result<(), StorageError> {
        let incarnation = record.id.incarnation();
        let records_dir = self.records_dir(record.pinned);
        let path = records_dir.join(incarnation.to_string());
        let failed = |cause| StorageError::of("record the exit in", &path)(cause);
        let spare = match self.lock_unfinished(record)? {
            Locked::Unfinished { spare, .. } => spare,
            Locked::Finished => return Ok(()),
            Locked::Released => return Err(failed(io::ErrorKind::NotFound.into())),
        };
        fill(spare.file(), record)
            .and_then(|()| fs::rename(records_dir.join(spare_of(incarnation)), &path))
            .map_err(failed)?;
        if !record.pinned {
            report(self.order.exits().push(incarnation), "queue an exit");
        }
        Ok(())
    }

    /// Stores the detail of a running worker, so that it outlasts the observer.
    pub fn amend(&self, record: &mut Record<D>) -> Result<(), StorageError> {
        match self.lock_unfinished(record)? {
            Locked::Unfinished { spare, .. } => self.rewrite(record, &spare),
            Locked::Finished | Locked::Released => Ok(()),
        }
    }

    /// Runs `ask`, which asks the worker to stop, and notes the request if `ask` succeeds.
    ///
    /// No receipt can be written in between, so even an instant exit carries the fact. A failing disk
    /// is logged and does not keep a worker from being stopped.
    ///
    /// `ask` runs even if the worker has ended, so it must not signal a pid that may have been reaped.
    pub fn request_stop<T, E>(
        &self,
        record: &mut Record<D>,
        ask: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let locked = report(self.lock_unfinished(record), "lock a record");
        let asked = ask()?;
        if record.receipt.is_none() {
            record.stop_requested = true;
        }
        if let Some(Locked::Unfinished { spare, detail }) = locked {
            // Keep the stored detail, since the observer may have amended it after the caller read it.
            let mut noted = record.clone();
            noted.detail = detail.unwrap_or(noted.detail);
            report(self.rewrite(&noted, &spare), "note a stop request");
        }
        Ok(asked)
    }

    fn rewrite(&self, record: &Record<D>, spare: &DirLock) -> Result<(), StorageError> {
        // A receipt that is only in memory is stored by `record_exit` or not at all.
        if record.receipt.is_some() {
            return Ok(());
        }
        let records_dir = self.records_dir(record.pinned);
        let failed = || StorageError::of("write in", records_dir.path());
        let encoded = encode_flat(record).map_err(failed())?;
        let room = vec![b' '; encoded.len() + RECEIPT_ROOM];
        spare.file().write_all_at(&room, 0).map_err(failed())?;
        records_dir.write(&record.id.incarnation().to_string(), &encoded)
    }

    /// Locks out other writers, and brings `record` up to date with what they wrote.
    fn lock_unfinished(&self, record: &mut Record<D>) -> Result<Locked<D>, StorageError> {
        let incarnation = record.id.incarnation();
        let (records_dir, spare) = (self.records_dir(record.pinned), spare_of(incarnation));
        let lock = records_dir.lock_within(&spare, LOCK_TIMEOUT)?;
        let over = match self.read(incarnation) {
            Ok(stored) if stored.receipt.is_some() => {
                *record = stored;
                Locked::Finished
            }
            Ok(stored) => {
                record.stop_requested |= stored.stop_requested;
                if let Some(receipt) = &mut record.receipt {
                    receipt.stop_requested = record.stop_requested;
                }
                return Ok(Locked::Unfinished { spare: lock, detail: Some(stored.detail) });
            }
            Err(Reason::NoRecord) => Locked::Released,
            // The caller's copy will replace the damaged record.
            Err(Reason::Damaged) => return Ok(Locked::Unfinished { spare: lock, detail: None }),
            Err(reason) => {
                let (path, cause) = (records_dir.join(incarnation.to_string()), reason.to_string());
                return Err(StorageError::of("update", &path)(io::Error::other(cause)));
            }
        };
        // Taking the lock may have made a new spare.
        records_dir.remove(&spare)?;
        Ok(over)
    }
}

/// `detail` is the stored one, unless the record is damaged.
enum Locked<D> {
    Unfinished { spare: DirLock, detail: Option<D> },
    Finished,
    Released,
}

/// Writes the record over the space that was set aside, naming fewer survivors if it must.
fn fill<D: Detail>(spare: &fs::File, record: &mut Record<D>) -> io::Result<()> {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    loop {
        let encoded = encode_flat(record)?;
        match (spare.write_all_at(&encoded, 0), &mut record.receipt) {
            (Ok(()), _) => {
                spare.set_len(encoded.len() as u64)?;
                return spare.sync_data();
            }
            (Err(error), Some(receipt))
                if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
                    && !receipt.survivors.is_empty() =>
            {
                receipt.keep_survivors(receipt.survivors.len() / 2);
            }
            (Err(error), _) => return Err(error),
        }
    }
}

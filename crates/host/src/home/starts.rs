//! The request that started a worker, kept so that it can be started again.

use exeunt_exit_evidence::{PrivateDir, StorageError, WorkerId};
use exeunt_sys::record;

use super::Home;
use crate::backend::OsText;
use crate::{Start, stored};

const FILE: &str = "start.json";

impl Home {
    /// Stores the request without its key, its view and the values of its variables.
    ///
    /// It is synced only if `is_sole_copy` of the command, which the record has otherwise.
    pub(crate) fn save_start(
        &self,
        mut start: Start,
        is_sole_copy: bool,
    ) -> Result<(), StorageError> {
        start.env.drain(..start.inherited.min(start.env.len()));
        start.env.iter_mut().for_each(|(_, value)| *value = OsText::new(""));
        (start.inherited, start.key, start.view) = (0, None, None);
        let dir = PrivateDir::at(self.worker_dir(&start.id));
        if !is_sole_copy {
            return stored::write(dir.path(), FILE, &start);
        }
        let contents =
            record::encode(&start).map_err(StorageError::of("write", &dir.join(FILE)))?;
        dir.write(FILE, &contents)
    }

    pub(crate) fn stored_start(&self, id: &WorkerId) -> Result<Option<Start>, StorageError> {
        stored::read(&self.worker_dir(id), FILE)
    }
}

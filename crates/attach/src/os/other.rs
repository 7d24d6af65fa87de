//! Other systems, where changes are polled for.

use std::convert::Infallible;
use std::io;
use std::path::Path;

#[derive(Debug)]
pub(crate) struct FileEvents(Infallible);

impl FileEvents {
    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn add(&self, _path: &Path) -> io::Result<i32> {
        match self.0 {}
    }

    pub(crate) fn remove(&self, _number: i32) -> io::Result<()> {
        match self.0 {}
    }

    pub(crate) async fn next(&self) -> io::Result<Vec<Option<i32>>> {
        match self.0 {}
    }
}

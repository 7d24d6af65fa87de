//! A build without the emulator renders no history.

use exeunt_exit_evidence::WorkerId;
use exeunt_screen::Size;

use super::LocalHost;
use crate::protocol::RepaintInfo;
use crate::{HostError, View};

#[derive(Debug)]
pub(super) struct History;

impl History {
    pub(super) fn new(_view: &View) -> Self {
        Self
    }

    pub(super) fn suspended(&mut self) {}

    pub(super) fn filter(&self, output: Vec<u8>) -> Vec<u8> {
        output
    }

    pub(super) async fn repaint(
        &mut self,
        _host: &LocalHost,
        _id: &WorkerId,
        paint: Vec<u8>,
        _info: RepaintInfo,
        _viewer: Option<Size>,
    ) -> Result<Vec<u8>, HostError> {
        Ok(paint)
    }
}

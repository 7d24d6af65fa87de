//! A build without the emulator renders no history.

use exeunt_exit_evidence::WorkerId;
use exeunt_screen::Size;

use super::LocalHost;
use crate::HostError;
use crate::protocol::RepaintInfo;

pub(super) async fn above(
    _host: &LocalHost,
    _id: &WorkerId,
    paint: Vec<u8>,
    _info: RepaintInfo,
    _rows: usize,
    _viewer: Option<Size>,
) -> Result<Vec<u8>, HostError> {
    Ok(paint)
}

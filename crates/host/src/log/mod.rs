//! A worker's output on disk: byte-exact, bounded, and addressed by offset.
//!
//! ```text
//! log.json    the format, the limit and a terminal's first size
//! OFFSET.out  the output from that offset on; a missing range is one that was dropped or lost
//! OFFSET.err  the offsets at which that segment turns to stderr and back, as little-endian u64s
//! OFFSET.term a checkpoint of the terminal at that offset
//! sizes       each later size of the terminal, with its offset
//! open        there from the verdict until the end of any output that follows it
//! stdout      the start of the standard output, if that is captured
//! ```

mod capture;
mod events;
mod intake;
mod reader;
mod staging;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
mod writer;

use exeunt_screen::Size;
use serde::{Deserialize, Serialize};

pub(crate) use {
    capture::Capture, events::Events, intake::Intake, reader::Reader, staging::Staging,
    writer::Writer,
};

const OUTPUT: &str = "out";
const SWITCHES: &str = "err";
const HEADER: &str = "log.json";
pub(crate) const OPEN: &str = "open";

#[derive(Serialize, Deserialize)]
struct Header {
    limit: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    size: Option<Size>,
}

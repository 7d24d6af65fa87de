//! The messages between a keeper and its clients.
//!
//! A keeper greets each connection with [`Reply::Hello`], and serves one [`Request`] on it. Because
//! the keeper speaks first, a request never waits in the socket of a suspended keeper, to be carried
//! out long after its client gave up.

use std::ops::Range;
use std::time::Duration;

use exeunt_exit_evidence::WorkerId;
use exeunt_pty_supervisor::{Sent, Signal};
use exeunt_screen::{Appearance, Size};
use exeunt_sys::standby::Standby;
use serde::{Deserialize, Serialize};

use crate::backend::OsText;
use crate::{Delivery, HostError, Input, Limits, Start, Stream, TtyUse, View, Worker};

/// Adding a request, or a field that has a default, does not change this.
pub(crate) const VERSION: u32 = 1;

/// The first message to a new keeper: the worker that it is to start.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub version: u32,
    pub home: OsText,
    pub limits: Limits,
    pub start: Start,
    /// What to wait for first. A keeper that does wait answers [`Reply::Done`] at once.
    #[serde(default)]
    pub standby: Option<Standby>,
    /// The command to start whenever the worker needs the user, unless it is empty.
    #[serde(default)]
    pub alert: Vec<OsText>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Status,
    Wait,
    /// As `Wait`, with a [`Reply::Progress`] now and whenever there is more.
    Follow,
    Stop(Duration),
    Signal(Signal),
    Resize(Size),
    /// Answered by a snapshot's JSON as bytes, which may outgrow a frame, and then [`Reply::Done`].
    Screen,
    CloseOutput(Stream),
    /// The text follows as bytes, this many.
    Send(Input, usize),
    /// As `Send`, for a prompt. A keeper that would not check the status refuses this.
    Prompt(Input, usize),
    SendTty(Vec<u8>),
    /// Bytes then flow both ways, among [`ViewerMessage`]s and replies.
    Attach(View),
    /// As `Attach`, for a viewer whose keeper has died. It is sent what follows the first [`Reply::Synced`], and
    /// takes the rest from the log.
    Rejoin {
        view: View,
        is_starter: bool,
    },
    /// Asks for the workers inside which this one's viewers run.
    Viewers,
}

/// The messages that an attached client sends between its input.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ViewerMessage {
    Resized(Size),
    /// Only for a keeper that has said that it takes this.
    Appearance(Box<Appearance>),
    Eof,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Hello {
        version: u32,
        id: WorkerId,
        #[serde(default)]
        takes_appearance: bool,
    },
    /// The launch's key was already used, by this earlier start.
    Retry(WorkerId),
    Worker(Box<Worker>),
    /// The last reply on any connection, once the receipt is written.
    Ended(Box<Worker>),
    Progress(Progress),
    Signalled(Sent),
    Delivered(Delivery),
    /// The bytes that follow draw the screen.
    Repaint(RepaintInfo),
    Viewers(Vec<WorkerId>),
    /// For a viewer that asked: what it has been sent stands for the log up to this offset.
    Reached(u64),
    /// For a viewer that [rejoins](View::rejoins), after each batch of frames.
    Synced(Synced),
    /// For a viewer: the output at these offsets was read and will never come.
    Missed(Range<u64>),
    Suspended {
        was_raw: bool,
    },
    TtyUse(TtyUse),
    Done,
    Failed(HostError),
}

/// How far a viewer's two directions have come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Synced {
    /// What it has been sent stands for the log up to this offset.
    pub offset: u64,
    /// So many of the bytes that it has sent on this connection are dealt with.
    pub input: u64,
}

/// What a client must know of a repaint to draw the history that comes before it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RepaintInfo {
    /// The screen is as it was at this offset of the log.
    pub offset: u64,
    pub size: Size,
    /// How many bytes draw it.
    #[serde(default)]
    pub len: usize,
}

/// How much output and how many status reports a worker has produced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The end of its log.
    pub end: u64,
    /// How often its status file has been written.
    pub reports: u64,
    /// The offset of its newest report, which that file may not have yet.
    #[serde(default)]
    pub reported: u64,
}

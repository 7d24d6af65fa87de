//! A worker's screen: from its keeper, as it was stored at the exit, or from the log.

use exeunt_exit_evidence::WorkerId;
use exeunt_screen::Snapshot;

use super::LocalHost;
use super::dial::{again_if_unanswered, connection_error, reply_error};
use crate::HostError;
use crate::connection::Frame;
use crate::home::Home;
use crate::log::Reader;
use crate::protocol::{Reply, Request};
use crate::terminal::Playback;

pub(super) async fn read(host: &LocalHost, id: &WorkerId) -> Result<Snapshot, HostError> {
    let no_keeper = match again_if_unanswered(|| from_keeper(host, id)).await {
        Err(
            no_keeper @ (HostError::Ended(_)
            | HostError::Unanswered(_)
            | HostError::Unverifiable { .. }),
        ) => no_keeper,
        answered => return answered,
    };
    let stored =
        host.on_disk(id, |home, id| match (home.last_screen(id)?, home.read_worker(id).run) {
            (Some(screen), _) => Ok(screen),
            (None, Some(run)) if !run.notes.pty => Err(HostError::NoTerminal(id.clone())),
            (None, _) if matches!(no_keeper, HostError::Unverifiable { .. }) => Err(no_keeper),
            (None, Some(run)) if run.notes.log_end.is_none() => from_log(home, id),
            (None, _) => Err(HostError::NoScreen(id.clone())),
        });
    stored.await
}

/// For a worker whose end no keeper saw, as after a reboot.
fn from_log(home: &Home, id: &WorkerId) -> Result<Snapshot, HostError> {
    let dir = home.worker_dir(id);
    let (_, end) = Reader::open(&dir)?;
    let mut playback = Playback::open(&dir, end..end, true)?;
    while playback.step(&[], |_| {})? {}
    // A log that was stored without its sizes cannot be drawn.
    let terminal = playback.size.and(playback.terminal);
    terminal
        .and_then(|mut terminal| terminal.snapshot())
        .ok_or_else(|| HostError::NoScreen(id.clone()))
}

async fn from_keeper(host: &LocalHost, id: &WorkerId) -> Result<Snapshot, HostError> {
    let mut client = host.call(id, &Request::Screen, &[]).await?;
    let mut json = Vec::new();
    loop {
        match client.connection.reader.frame().await.map_err(connection_error)? {
            Some(Frame::Bytes(_, bytes)) => json.extend_from_slice(&bytes),
            Some(Frame::Message(Reply::Done)) => {
                return serde_json::from_slice(&json)
                    .map_err(|error| connection_error(error.into()));
            }
            Some(Frame::Message(other)) => return Err(reply_error(other)),
            None => return Err(HostError::Unanswered(client.id)),
        }
    }
}

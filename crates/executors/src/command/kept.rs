//! The output of a task's commands, kept in the task's own directory once their workers have gone.
//!
//! Each run has a file, named for its incarnation. A piece of it is a byte for its kind, a length in
//! eight bytes, and unless it is a gap that many bytes.

use std::path::{Path, PathBuf};

use exeunt_attach::{BoxError, TaskId};
use exeunt_detached::blocking;
use exeunt_host_api::evidence::WorkerId;
use exeunt_host_api::{Feed, Host, HostError, LogQuery, Piece, Stream};
use exeunt_sys::fs::PrivateDir;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::ROLE;
use crate::workers;

const PREFIX: &str = "output.";
const GAP: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;

fn file_of(worker: &WorkerId) -> String {
    format!("{PREFIX}{}", worker.incarnation())
}

/// Copies the worker's log, if it still has one.
pub(super) async fn keep(host: &dyn Host, id: &WorkerId, dir: PathBuf) -> Result<(), BoxError> {
    let mut log = match host.log(id, LogQuery::default()).await {
        Err(HostError::Unverifiable { .. }) => return Ok(()),
        log => log?,
    };
    let mut contents = Vec::new();
    while let Some(piece) = log.try_next().await? {
        let (range, (kind, bytes)) = (
            piece.range(),
            match &piece {
                Piece::Output { stream: Stream::Stdout, bytes, .. } => (STDOUT, &bytes[..]),
                Piece::Output { stream: Stream::Stderr, bytes, .. } => (STDERR, &bytes[..]),
                Piece::Gap { .. } => (GAP, &[][..]),
            },
        );
        contents.push(kind);
        contents.extend((range.end - range.start).to_be_bytes());
        contents.extend(bytes);
    }
    if contents.is_empty() {
        return Ok(());
    }
    let name = file_of(id);
    let write = move || PrivateDir::at(dir).write(&name, &contents);
    Ok(blocking("keep a turn's output", write).await??)
}

/// What was kept, oldest first, and then the log of the run that still has its worker.
pub(super) async fn read(
    host: &dyn Host,
    task: TaskId,
    dir: &Path,
) -> Result<Feed<Piece>, BoxError> {
    // In this order, because a run's output is kept before its worker is removed.
    let newest = host.resolve(&workers::name(ROLE, task)?).await?;
    let log = match &newest {
        Some(id) => Some(host.log(id, LogQuery::default()).await),
        None => None,
    };
    let dir = PrivateDir::at(dir);
    let listed = dir.clone();
    let mut files = blocking("list a task's output", move || listed.names()).await??;
    files.retain(|name| name.starts_with(PREFIX));
    files.sort_unstable();
    let running = match log.filter(|_| newest.is_some_and(|id| !files.contains(&file_of(&id)))) {
        None | Some(Err(HostError::Unverifiable { .. })) => stream::empty().boxed(),
        Some(log) => log?,
    };

    let kept = stream::iter(files).then(move |name| {
        let dir = dir.clone();
        async move {
            let contents = blocking("read a task's output", move || dir.read(&name)).await??;
            Ok::<_, HostError>(stream::iter(decode(&contents.unwrap_or_default())).map(Ok))
        }
    });
    Ok(kept.try_flatten().chain(running).boxed())
}

/// A file that has been cut ends in an empty gap.
fn decode(mut rest: &[u8]) -> Vec<Piece> {
    let (mut pieces, mut offset) = (Vec::new(), 0);
    let mut is_whole = !rest.is_empty();
    while is_whole && let Some((&[kind, len @ ..], after)) = rest.split_first_chunk::<9>() {
        let len = u64::from_be_bytes(len);
        let range = offset..u64::saturating_add(offset, len);
        let stream = if kind == STDERR { Stream::Stderr } else { Stream::Stdout };
        match (kind, after.split_at_checked(len as usize)) {
            (GAP, _) => {
                pieces.push(Piece::Gap { range: range.clone(), past_limit: false });
                (rest, is_whole) = (after, len > 0);
            }
            (_, Some((bytes, after))) => {
                pieces.push(Piece::Output { offset, stream, bytes: bytes.to_vec() });
                rest = after;
            }
            (_, None) => break,
        }
        offset = range.end;
    }
    if pieces.is_empty() || is_whole && !rest.is_empty() {
        pieces.push(Piece::Gap { range: offset..offset, past_limit: false });
    }
    pieces
}

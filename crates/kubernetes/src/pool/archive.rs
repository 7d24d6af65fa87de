//! The logs that are kept on this machine, since a pod's files go with it.

use std::io::{BufReader, Seek};
use std::process::Stdio;

use exeunt_detached::blocking;
use exeunt_exit_evidence::WorkerId;
use exeunt_host::{Feed, Host, HostError, Keepers, LocalHost, LogQuery, Piece, Start, Worker};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use super::Pool;
use super::link::exeunt_args;
use super::lookup::Found;
use crate::objects::Pod;
use crate::verdict::Standing;
use crate::{Result, kubectl};

/// The most that is taken from one pod, whatever its worker's limit. A pod is no more trusted than its work.
const MAX_COPY: u64 = 16 << 30;

impl Pool {
    /// A local host that starts nothing, and holds only logs.
    pub(super) async fn archive(&self) -> Result<&LocalHost> {
        let (dir, limits) = (self.settings().logs.clone(), self.settings().limits);
        let open = move || LocalHost::open(dir, Keepers::ThisProgram, limits);
        self.shared.archive.get_or_try_init(async || blocking("open the logs", open).await?).await
    }

    /// The request that started a worker which has ended, with an empty value for each of its variables.
    pub async fn stored_start(&self, id: &WorkerId) -> Result<Option<Start>> {
        let found = self.find(id.incarnation()).await?;
        if let Standing::Ended(worker) = found.standing() {
            self.copy_log(&found, &worker).await?;
        }
        let mut start = self.archive().await?.stored_start(id).await?;
        if let (Some(start), Some(claim)) = (&mut start, &found.claim) {
            start.memory = claim.record.memory;
        }
        Ok(start)
    }

    /// Reads from here if the log has been copied, and otherwise from the pod.
    pub(super) async fn read_log(&self, id: &WorkerId, query: LogQuery) -> Result<Feed<Piece>> {
        let archive = self.archive().await?;
        if !archive.has_log(id).await? {
            let found = self.find(id.incarnation()).await?;
            match (found.running(), found.standing()) {
                (Some(pod), _) => {
                    let pieces = self.link(pod).await?.log(id, query.clone()).await?;
                    return Ok(self.outlasting_its_pod(id.clone(), query, pieces));
                }
                (None, Standing::Ended(worker)) => self.copy_log(&found, &worker).await?,
                // It may have been consumed just now.
                (None, _) if archive.has_log(id).await? => {}
                (None, _) => return Err(self.refusal(id, &found).await),
            }
        }
        archive.log(id, query).await
    }

    /// A slow reader goes on with the copy, if a sweep on this machine deletes the pod meanwhile.
    fn outlasting_its_pod(&self, id: WorkerId, rest: LogQuery, pieces: Feed<Piece>) -> Feed<Piece> {
        let reading = (self.clone(), id, rest, pieces);
        let pieces = stream::try_unfold(reading, async |(pool, id, rest, mut pieces)| {
            let piece = match pieces.try_next().await {
                Err(HostError::HostGone(_)) if pool.archive().await?.has_log(&id).await? => {
                    pieces = pool.archive().await?.log(&id, rest.clone()).await?;
                    pieces.try_next().await?
                }
                piece => piece?,
            };
            Ok(piece.map(|piece| {
                let rest = rest.resumed_at(piece.range().end);
                (piece, (pool, id, rest, pieces))
            }))
        });
        pieces.boxed()
    }

    /// Copies an ended worker's log here. If no container is left to give it, it is kept as one gap.
    pub(super) async fn copy_log(&self, found: &Found, worker: &Worker) -> Result<()> {
        let (archive, id) = (self.archive().await?, &worker.id);
        if archive.has_log(id).await? {
            return Ok(());
        }
        let source = found.granted().filter(|pod| !pod.is_over()).and_then(|pod| {
            let running =
                [pod.work(), pod.reporter()].into_iter().flatten().find(|it| it.is_running());
            Some((pod, running?))
        });
        match source {
            Some((pod, container)) => {
                archive.import_log(id, self.export(pod, &container.name, id).await?).await
            }
            None => archive.import_lost_log(id, worker.log_end()).await,
        }
    }

    async fn export(
        &self,
        pod: &Pod,
        container: &str,
        id: &WorkerId,
    ) -> Result<BufReader<std::fs::File>> {
        let api = self.api().await?;
        let _turn = self.shared.copies.acquire().await.map_err(HostError::cannot("take a turn"))?;
        let on_disk = |why| HostError::Storage(format!("cannot copy the log of {id} here: {why}"));
        let mut copy = tempfile::tempfile_in(self.archive().await?.dir()).map_err(on_disk)?;
        let args = exeunt_args(api, pod, container, &["pod", "export", &id.to_string()]);
        let mut command = kubectl::command(&api.kubectl.program, args);
        command.stdin(Stdio::null()).stdout(copy.try_clone().map_err(on_disk)?);

        let failed = |why: String| self.silent(format!("cannot copy the log of {id}: {why}"));
        let child = command.spawn().map_err(|why| failed(why.to_string()))?;
        let (mut ended, mut len) = (std::pin::pin!(child.wait_with_output()), 0);
        let ran = loop {
            if let Ok(ran) = timeout(api.patience, &mut ended).await {
                break ran.map_err(|why| failed(why.to_string()))?;
            }
            match copy.metadata().map_err(on_disk)?.len() {
                now if now == len => {
                    return Err(failed(format!("it was silent for {:?}", api.patience)));
                }
                now if now > MAX_COPY => {
                    return Err(failed(format!("it is over {} GiB", MAX_COPY >> 30)));
                }
                now => len = now,
            }
        };
        if !ran.status.success() {
            return Err(failed(kubectl::words(&ran.stderr).unwrap_or(ran.status.to_string())));
        }
        copy.rewind().map_err(on_disk)?;
        Ok(BufReader::new(copy))
    }
}

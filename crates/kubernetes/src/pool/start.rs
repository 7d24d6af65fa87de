//! Starting a worker in the pod that was granted it.

use std::path::Path;

use exeunt_detached::report;
use exeunt_host::{Host, HostError, Run, Start, Started};
use exeunt_sys::digest::sha256_of_parts;

use super::Pool;
use super::provision::{Provided, Request};
use super::release::Abandon;
use crate::Result;
use crate::claim::{Key, Kind};
use crate::objects::digest;
use crate::verdict::Standing;

impl Pool {
    pub(super) async fn launch(&self, mut start: Start) -> Result<Started> {
        start.check()?;
        if start.remove_at_exit {
            let why = "a pod cannot remove itself at its worker's exit; a dispatch can be removed once it is settled";
            return Err(HostError::Invalid(why.to_owned()));
        }
        let request = start.request(start.cwd.as_ref().map(Path::new))?;
        // The cluster keeps the key, and the pod's limit is the worker's.
        let key = start.key.take().map(|key| Key {
            key: digest([b"worker ", key.0.as_encoded_bytes()].concat()),
            // Whoever reads the claim could otherwise test guesses at the variables.
            request: sha256_of_parts(&[key.0.as_encoded_bytes(), &request]),
        });
        let (run, memory) = (Some(Run::requested(&start)), start.memory.take());
        let request = Request { id: start.id().clone(), kind: Kind::Worker, run, key, memory };
        let has_key = request.key.is_some();
        let Provided { id, found } = self.provide(request).await?;

        let earlier = async || match has_key {
            true => Ok(Started::new(self.status(&id).await?, true, None)),
            false => Err(HostError::Fenced {
                id: id.clone(),
                cause: "it has been started before".into(),
            }),
        };
        let pod = match (found.standing(), found.running()) {
            (Standing::InPod, Some(pod)) => pod,
            (Standing::Gone(cause) | Standing::Silent(cause), _) if has_key => {
                return Err(HostError::StartUnknown { id, cause });
            }
            _ => return earlier().await,
        };
        match self.link(pod).await?.start(start.with_id(id.clone())).await {
            Ok(Started { worker, attachment, .. }) => {
                let worker = self.note(pod, worker).await;
                Ok(Started::new(worker, false, attachment.map(|it| self.noting_the_exit(&id, it))))
            }
            Err(unknown @ HostError::StartUnknown { .. }) => Err(unknown),
            // Another starter was first, or a seal was.
            Err(fenced @ HostError::Fenced { .. }) => {
                match self.abandon(&id, Abandon::Always).await? {
                    exeunt_exit_evidence::Seal::Started(_) => earlier().await,
                    _ => Err(fenced),
                }
            }
            Err(error) => {
                report(self.abandon(&id, Abandon::Always).await, "give up a start");
                Err(error)
            }
        }
    }
}

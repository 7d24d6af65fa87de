//! Running our build in a pod, through `kubectl exec`: to install it, and to reach its relay.

use std::collections::VecDeque;
use std::sync::Arc;

use exeunt_detached::{ignore, report};
use exeunt_host::{HostError, Worker};
use exeunt_relay::{RemoteHost, Transport};
use serde_json::json;

use super::Pool;
use crate::api::Api;
use crate::build::Build;
use crate::inside::{DIR, PROGRAM, UID_VARIABLE};
use crate::objects::{Pod, annotation};
use crate::verdict::{self, Standing};
use crate::{Result, kubectl};

/// How many links stay open with no request on them. Each is a `kubectl` process.
const IDLE_LINKS: usize = 8;

/// By their pods' UIDs, the most recently used first.
pub(super) type Links = VecDeque<(String, RemoteHost)>;

/// `exec` goes by name, and a name can be given again. So each script checks the UID, which is its `$0`.
fn exec_args(api: &Api, pod: &Pod, container: &str, script: &str, args: &[&str]) -> Vec<String> {
    let check = format!(
        r#"[ "${UID_VARIABLE}" = "$0" ] || {{ echo another pod has its name >&2; exit 1; }}"#
    );
    let words = [&[&*pod.metadata.uid], args].concat();
    api.kubectl.exec_args(&pod.metadata.name, container, &format!("{check}; {script}"), &words)
}

/// The arguments with which `kubectl` runs `exeunt` in a container of that very pod.
pub(super) fn exeunt_args(api: &Api, pod: &Pod, container: &str, args: &[&str]) -> Vec<String> {
    // The first link is made while the build is still on its way.
    let wait = format!("until [ -e {PROGRAM} ]; do sleep 0.02 || sleep 1; done");
    exec_args(
        api,
        pod,
        container,
        &format!(r#"{wait}; PATH=$PATH:{DIR}/bin exec {PROGRAM} "$@""#),
        args,
    )
}

fn work(pod: &Pod) -> &str {
    pod.work().map_or("", |it| &it.name)
}

/// Fails if the cluster says that the pod's container is no more. Its silence is for the link to report.
async fn check_not_gone(api: Arc<Api>, name: String, uid: String) -> Result<()> {
    let Some(pod) = report(api.get::<Pod>(&name).await, "ask whether a pod is gone") else {
        return Ok(());
    };
    match pod.filter(|pod| pod.metadata.uid == uid).map(|pod| verdict::trouble(&pod)) {
        None => Err(HostError::HostGone("its pod is gone".to_owned())),
        Some(Some(Standing::Gone(why))) => Err(HostError::HostGone(why)),
        Some(_) => Ok(()),
    }
}

impl Pool {
    /// The host inside that pod.
    pub(super) async fn link(&self, pod: &Pod) -> Result<RemoteHost> {
        let (api, uid) = (self.api().await?, &pod.metadata.uid);
        let mut links = self.shared.links.lock();
        let open = links.iter().position(|(of, _)| of == uid).and_then(|at| links.remove(at));
        let link = open.map_or_else(|| self.new_link(api, pod), |(_, link)| link);
        links.push_front((uid.clone(), link.clone()));
        links.truncate(IDLE_LINKS);
        Ok(link)
    }

    fn new_link(&self, api: &Arc<Api>, pod: &Pod) -> RemoteHost {
        let (settings, args) =
            (self.settings(), exeunt_args(api, pod, work(pod), &["pod", "relay"]));
        let (api, uid) = (Arc::clone(api), pod.metadata.uid.clone());
        let name = pod.metadata.name.clone();
        let mut link =
            RemoteHost::builder(&settings.name, Transport::command(&settings.kubectl, args))
                .patience(settings.patience)
                .connect_timeout(settings.connect_timeout.unwrap_or(settings.patience))
                .reconnect_for(settings.reconnect_for)
                .before_reconnect(move || {
                    check_not_gone(Arc::clone(&api), name.clone(), uid.clone())
                });
        if let Some(attendant) = &settings.attendant {
            link = link.attendant(Arc::clone(attendant));
        }
        link.build()
    }

    pub(super) fn close_link(&self, pod: &Pod) {
        self.shared.links.lock().retain(|(uid, _)| *uid != pod.metadata.uid);
    }

    /// Copies the build there, and makes the link meanwhile. That starts no work, and may be repeated.
    pub(super) async fn install(&self, pod: &Pod, build: &Build) -> Result<()> {
        let api = self.api().await?;
        let _turn = self.shared.copies.acquire().await.map_err(HostError::cannot("take a turn"))?;
        let script = format!(
            r#"new={DIR}/new.$$; cat >$new && chmod 700 $new && exec $new pod install "$@""#
        );
        let lens =
            [build.program_len, build.bytes.len() - build.program_len].map(|it| it.to_string());
        let args = exec_args(api, pod, work(pod), &script, &[&lens[0], &lens[1]]);
        let copied =
            kubectl::run(kubectl::command(&api.kubectl.program, args), &build.bytes, api.patience);
        let link = self.link(pod).await?;
        let dial = async {
            ignore(link.peer().await, "the start makes the link again");
            Ok(())
        };
        tokio::try_join!(copied, dial)
            .map(drop)
            .map_err(|why| HostError::NoKeeper(format!("cannot put exeunt in its pod: {why}")))
    }

    /// Puts what the pod's relay has said of its worker where a listing finds it: the start, and any exit.
    ///
    /// The worker is given back with the cause of its exit, if that is a disruption of the pod.
    pub(super) async fn note(&self, pod: &Pod, mut worker: Worker) -> Worker {
        let is_new = |annotation| !pod.metadata.annotations.contains_key(annotation);
        let mut annotations = json!({});
        if worker.run.is_some() && is_new(annotation::STARTED) {
            annotations[annotation::STARTED] = json!(worker).to_string().into();
        }
        if worker.verdict.ending().is_some() && is_new(annotation::EXITED) {
            if worker.run.as_ref().is_some_and(|run| run.stop_requested)
                && let Some(now) = report(self.find(worker.id.incarnation()).await, "read a pod")
                && let Some(pod) = now.granted()
            {
                worker = verdict::disrupted(worker, pod);
            }
            annotations[annotation::EXITED] = exit_annotation(&worker);
        }
        if annotations != json!({}) {
            let patch = json!({"metadata": {"uid": pod.metadata.uid, "annotations": annotations}});
            let noted = async { self.api().await?.patch::<Pod>(&pod.metadata.name, &patch).await };
            report(noted.await, "note a worker on its pod, which is asked until that works");
        }
        worker
    }
}

pub(super) fn exit_annotation(worker: &Worker) -> serde_json::Value {
    json!(crate::inside::with_few_survivors(worker.clone())).to_string().into()
}

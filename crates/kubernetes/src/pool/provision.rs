//! Getting a pod for a run. Any number of starters may do this for one id at once.
//!
//! 1. Ask the cluster whether it would take the pod, and only then look for our build.
//! 2. Make the claim, or find it made. Check the fence, the key and the name.
//! 3. Make the pod, or find it made. Wait until it runs, and copy the build there.
//! 4. Grant the run to that pod's UID. A seal races with this one write.
//!
//! No step runs any work. The pod's own host then starts the id at most once.

use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{Incarnation, WorkerId};
use exeunt_host::{HostError, LinkFault, Run};
use exeunt_relay::Notice;
use futures_util::StreamExt;
use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::Pool;
use super::fences::{self, Fence};
use super::lookup::Found;
use super::release::Abandon;
use crate::Result;
use crate::api::Api;
use crate::build::Build;
use crate::claim::{Claim, Key, Kind, Record, State};
use crate::manifest::{Purpose, Template};
use crate::objects::{ConfigMap, Pod, digest, label, name_of};
use crate::verdict::{self, Progress, Standing};

/// How long a pod may wait before the attendant is told why.
const QUIET_TIME: Duration = Duration::from_secs(3);
/// How often the build is sent to a pod that runs.
const MAX_COPIES: usize = 3;
/// How often a start begins again, when other starts take its key or drop its claim.
const MAX_ATTEMPTS: usize = 8;

/// What a pod is wanted for.
#[derive(Debug, Clone)]
pub(super) struct Request {
    pub id: WorkerId,
    pub kind: Kind,
    pub run: Option<Run>,
    pub key: Option<Key>,
    pub memory: Option<u64>,
}

/// A run that is past the wait for a pod.
#[derive(Debug)]
pub(super) struct Provided {
    /// That of an earlier start, if the key stood for one.
    pub id: WorkerId,
    pub found: Found,
}

impl Request {
    fn purpose(&self, arch: Option<&'static str>, wait: Duration) -> Purpose<'_> {
        let has_news = self.run.as_ref().is_none_or(|run| run.notes.pty);
        Purpose { id: &self.id, kind: self.kind, has_news, memory: self.memory, arch, wait }
    }

    fn record(&self, wait: Duration) -> Record {
        let (run, key) = (self.run.clone(), self.key.clone());
        Record {
            run,
            key,
            wait,
            memory: self.memory,
            ..Record::new(self.id.clone(), State::Claimed)
        }
    }
}

fn fenced(id: &WorkerId, cause: &str) -> HostError {
    HostError::Fenced { id: id.clone(), cause: cause.to_owned() }
}

fn check_unfenced(id: &WorkerId, fence: Option<Fence>) -> Result<()> {
    let cause = match fence {
        None => return Ok(()),
        Some(Fence::Sealed) => "it was sealed",
        Some(Fence::Released) => "it has been started before",
        Some(Fence::TooOld) => "it is older than the fences, by the cluster's clock",
    };
    Err(fenced(id, cause))
}

impl Pool {
    /// Fails as a start would if the cluster would not take a pod now, or there is no build. It makes nothing.
    pub async fn check(&self) -> Result<()> {
        let run = Incarnation::mint().map_err(HostError::cannot("mint an incarnation"))?;
        let id = format!("check@{run}").parse().map_err(HostError::cannot("make an id"))?;
        let request = Request { id, kind: Kind::Worker, run: None, key: None, memory: None };
        self.admit(&request, &self.template().await?).await?;
        self.build().await.map(drop)
    }

    pub(super) async fn provide(&self, mut request: Request) -> Result<Provided> {
        let (deadline, asked) = (Instant::now() + self.start_timeout(), request.id.clone());
        for _ in 0..MAX_ATTEMPTS {
            let ((), earlier, template) = tokio::try_join!(
                async { self.identify().await.map(drop) },
                self.holder_of_key(&request),
                self.template(),
            )?;
            request.id = earlier.unwrap_or(asked.clone());
            match self.attempt(&request, &template, deadline).await {
                Ok(Some(found)) => {
                    return Ok(Provided { id: request.id, found });
                }
                Ok(None) => {}
                // The earlier start has been sealed, which frees its key.
                Err(HostError::Fenced { .. }) if request.id != asked => {}
                Err(error) => return Err(error),
            }
        }
        Err(HostError::NotStarted("other starts with the same key keep failing".to_owned()))
    }

    /// Gives `None` if it is to begin again.
    async fn attempt(
        &self,
        request: &Request,
        template: &Template,
        deadline: Instant,
    ) -> Result<Option<Found>> {
        let (api, id) = (self.api().await?, &request.id);
        let found = self.find(id.incarnation()).await?;
        match found.claim.as_ref().map(|claim| (claim.id() == id, &claim.record.state)) {
            Some((false, _)) => return Err(fenced(id, "its incarnation has another name")),
            Some((true, State::Sealed)) => return Err(fenced(id, "it was sealed")),
            Some((true, State::Claimed)) | None => {}
            Some((true, _)) if found.standing() == Standing::NeverStarted => {
                return self.abandon(id, Abandon::Always).await.map(|_| None);
            }
            Some((true, _)) => return Ok(Some(found)),
        }
        let admit = async {
            if found.pod.is_some() { Ok(()) } else { self.admit(request, template).await }
        };
        // This is only so that a run which is over does not seem pending again while it has a new claim.
        let (fence, admitted) = tokio::join!(fences::read(api, id.incarnation()), admit);
        if let (Ok(fence), None) = (fence, &found.claim) {
            check_unfenced(id, fence)?;
        }
        admitted?;
        let build = self.build().await?;
        let manifest = template
            .pod(&self.settings().image, request.purpose(Some(build.arch), self.start_timeout()))?;

        let record = request.record(self.start_timeout()).manifest(request.kind)?;
        let claim = match found.claim {
            Some(claim) => Some(claim),
            None => api.create::<ConfigMap>(&record, false).await?.and_then(Claim::read),
        };
        let Some(claim) = claim else { return Ok(None) };
        let made = match self.has_precedence(api, request, &claim).await {
            Ok(true) if found.pod.is_some() => None,
            Ok(true) => match api.create::<Pod>(&manifest, false).await {
                Ok(made) => made,
                // The pod may have been made, so its claim stays to account for it.
                Err(lost @ HostError::Unreachable { .. }) => return Err(lost),
                // A quota refuses even a pod that exists, as after a reply that was lost.
                Err(_) if api.get::<Pod>(&claim.meta.name).await?.is_some() => None,
                Err(refusal) => return self.drop_claim(&claim).await.and(Err(refusal)),
            },
            Err(lost @ HostError::Unreachable { .. }) => return Err(lost),
            Err(fenced @ HostError::Fenced { .. }) => {
                return self.abandon(id, Abandon::Always).await.and(Err(fenced));
            }
            outranked => return self.drop_claim(&claim).await.and(outranked).map(|_| None),
        };

        let outcome = self.grant(&claim, build, deadline).await;
        if let Err(HostError::NotStarted(_) | HostError::NoKeeper(_)) = outcome {
            report(self.abandon(id, Abandon::Always).await, "give up a start");
        }
        // A starter that was suspended may have made its pod after the run was over.
        if let (Some(made), Ok(now)) = (made, outcome.as_ref().map(Option::as_ref))
            && now.and_then(Found::granted).is_none_or(|pod| pod.metadata.uid != made.metadata.uid)
        {
            report(self.delete_if_stray(id.incarnation()).await, "delete a pod that is not needed");
        }
        outcome
    }

    /// Leaves the id unused again, unless the claim has been granted meanwhile or has a pod to account for.
    async fn drop_claim(&self, claim: &Claim) -> Result<()> {
        let api = self.api().await?;
        match api.get::<Pod>(&claim.meta.name).await? {
            Some(pod) if pod.metadata.has_finalizer() => Ok(()),
            _ => api.delete::<ConfigMap>(&claim.meta, true).await,
        }
    }

    async fn template(&self) -> Result<Template> {
        let settings = self.settings();
        match &settings.template {
            Some(file) => {
                Template::read(&settings.kubectl, file, settings.patience, &self.shared.template)
                    .await
            }
            None => Ok(Template::default()),
        }
    }

    async fn build(&self) -> Result<&Build> {
        let settings = self.settings();
        self.shared.build.get_or_try_init(|| settings.source.load(&settings.pod_settings)).await
    }

    /// A pod that we could make and not change would keep its finalizer for good, so all rights come first.
    async fn admit(&self, request: &Request, template: &Template) -> Result<()> {
        let api = self.api().await?;
        let pod: Value =
            template.pod(&self.settings().image, request.purpose(None, self.start_timeout()))?;
        let claim = request.record(Duration::ZERO).manifest(request.kind)?;
        let (pod, claim, rights) = tokio::join!(
            api.create::<Pod>(&pod, true),
            api.create::<ConfigMap>(&claim, true),
            self.shared.has_rights.get_or_try_init(|| api.check_rights()),
        );
        pod.and(claim).and(rights).map(drop)
    }

    /// The earlier start that the request's key stands for.
    async fn holder_of_key(&self, request: &Request) -> Result<Option<WorkerId>> {
        let Some(key) = &request.key else { return Ok(None) };
        let mut holders = self.claims(&format!("{}={}", label::KEY, key.key)).await?;
        holders.retain(|it| !matches!(it.record.state, State::Sealed));
        let rank = |it: &Claim| (matches!(it.record.state, State::Claimed), it.meta.version());
        match holders.into_iter().min_by_key(rank) {
            Some(earlier) if earlier.record.key.as_ref() != Some(key) => {
                Err(HostError::KeyConflict(earlier.record.id))
            }
            earlier => Ok(earlier.map(|it| it.record.id)),
        }
    }

    /// Whether the claim may go on. It may not if another has its key, and fails if one has its name.
    async fn has_precedence(&self, api: &Api, request: &Request, claim: &Claim) -> Result<bool> {
        let rivals = async |labels: Option<String>| {
            let Some(labels) = labels else { return Ok(Vec::new()) };
            let mut all = self.claims(&labels).await?;
            all.retain(|other| verdict::yields(claim, other));
            Ok(all)
        };
        let id = &request.id;
        let (fence, for_key, for_name) = tokio::try_join!(
            fences::read_for_start(api, id.incarnation()),
            rivals(request.key.as_ref().map(|it| format!("{}={}", label::KEY, it.key))),
            rivals((request.kind == Kind::Worker).then(|| Self::named(id.name().as_str()))),
        )?;
        check_unfenced(id, fence)?;
        if !for_key.is_empty() {
            return Ok(false);
        }
        // Each check is finished, since it may be in the middle of sealing an abandoned start.
        let checks = join_all(for_name.iter().map(|rival| self.check_has_ended(rival.id()))).await;
        checks.into_iter().collect::<Result<()>>().map(|()| true)
    }

    /// The labels of the workers of that name.
    pub(super) fn named(name: &str) -> String {
        format!("{},{}={}", Kind::Worker.selector(), label::NAME, digest(name))
    }

    async fn check_has_ended(&self, rival: &WorkerId) -> Result<()> {
        let mut found = self.find(rival.incarnation()).await?;
        if found.is_unconfirmed() && !self.is_awaited(&found).await? {
            match self.abandon(rival, Abandon::UnlessAwaited).await {
                Ok(_) | Err(HostError::Pending(_)) => {
                    found = self.find(rival.incarnation()).await?
                }
                Err(error) => return Err(error),
            }
        }
        // A pod's status is a second behind its worker, so the pod itself is asked.
        match self.ask(rival, &found).await {
            Ok(worker) if worker.is_unknown() || worker.verdict.ending().is_some() => Ok(()),
            Ok(_) | Err(_) => Err(HostError::NameInUse(rival.clone())),
        }
    }

    /// Waits for the pod, and grants it the run. Gives `None` if the claim is sealed or gone.
    async fn grant(
        &self,
        claim: &Claim,
        build: &Build,
        deadline: Instant,
    ) -> Result<Option<Found>> {
        let id = claim.id();
        let (mut wakeups, mut gives_up) =
            (self.wakeups(id.incarnation()), self.shared.gives_up.subscribe());
        let (quiet_until, mut said, mut copies) = (Instant::now() + QUIET_TIME, String::new(), 0);
        let not_started = |why: &str| HostError::NotStarted(format!("{id} did not start: {why}"));
        loop {
            let step = tokio::select! {
                step = self.try_grant(claim, build) => step,
                _ = gives_up.wait_for(|&it| it) => return Err(not_started("it was given up")),
            };
            let why = match step {
                Ok(Step::Done(found)) => return Ok(found.map(|it| *it)),
                Ok(Step::Failed(why)) => return Err(not_started(&why)),
                Ok(Step::Waiting(why)) => why,
                Err(error @ HostError::NoKeeper(_)) => {
                    copies += 1;
                    if copies == MAX_COPIES {
                        return Err(error);
                    }
                    tokio::time::sleep(QUIET_TIME / 3).await;
                    continue;
                }
                Err(
                    error @ (HostError::Unreachable { fault: LinkFault::NoAnswer, .. }
                    | HostError::Refused(_)),
                ) => error.to_string(),
                Err(error) => return Err(error),
            };
            let is_quiet = Instant::now() < quiet_until;
            if !is_quiet && why != said {
                self.notify(Notice::Said(format!("{id} waits: {why}")));
                said.clone_from(&why);
            }
            tokio::select! {
                biased;
                _ = gives_up.wait_for(|&it| it) => return Err(not_started(&format!("it was given up; {why}"))),
                () = sleep_until(deadline) => {
                    return Err(not_started(&format!("after {:?}, {why}", self.start_timeout())));
                }
                _ = wakeups.next() => {}
                () = sleep_until(quiet_until), if is_quiet => {}
            }
        }
    }

    /// Only the very claim that was checked against the fence is granted. Another may have its name by now.
    async fn try_grant(&self, checked: &Claim, build: &Build) -> Result<Step> {
        let id = checked.id();
        loop {
            let found = self.find(id.incarnation()).await?;
            let (claim, pod) = match (&found.claim, &found.pod) {
                (None, _) => return Ok(Step::Done(None)),
                (Some(claim), _) if claim.meta.uid != checked.meta.uid => {
                    return Ok(Step::Done(None));
                }
                (Some(claim), pod) => match claim.record.state {
                    State::Claimed => (claim, pod),
                    State::Sealed => return Ok(Step::Done(None)),
                    _ => return Ok(Step::Done(Some(found.into()))),
                },
            };
            let Some(pod) = pod else {
                return Ok(Step::Failed(format!(
                    "its pod, {}, is gone",
                    name_of(id.incarnation())
                )));
            };
            match verdict::progress(pod) {
                Progress::Waiting(why) => return Ok(Step::Waiting(why)),
                Progress::Failed(why) => return Ok(Step::Failed(why)),
                Progress::Running => self.install(pod, build).await?,
            }
            let granted = State::Granted(pod.metadata.uid.clone());
            if let Some(claim) = self.revise(claim, |record| record.state = granted).await? {
                return Ok(Step::Done(Some(Found { claim: Some(claim), ..found }.into())));
            }
        }
    }
}

enum Step {
    Waiting(String),
    Failed(String),
    Done(Option<Box<Found>>),
}

//! The fences: for each run whose claim has been deleted, whether it was sealed or released.
//!
//! They are the keys of one ConfigMap for each hour in which ids were minted. A fence is written before its
//! claim is deleted, and a start reads it after making its claim. So no start slips between the two.

use std::time::Duration;

use exeunt_detached::report;
use exeunt_exit_evidence::{Incarnation, Timestamp};
use serde_json::json;

use crate::Result;
use crate::api::Api;
use crate::objects::{ConfigMap, label};

/// An id that was minted longer ago than this cannot start, so it needs no fence. Keys stand as long.
const TERM: Duration = Duration::from_secs(7 * 24 * 3600);
/// How many hours what has expired stays all the same, for the clocks of several API servers.
const MARGIN: u64 = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fence {
    Sealed,
    Released,
    TooOld,
}

fn hour_of(time: Timestamp) -> u64 {
    time.as_millis() / 3_600_000
}

/// The value of [`label::EXPIRES`] for what must stand for a term from then.
pub(super) fn expiry(from: Timestamp) -> String {
    (hour_of(from) + TERM.as_secs() / 3600 + MARGIN).to_string()
}

fn name_for(run: Incarnation) -> String {
    format!("exeunt-fences-{}", hour_of(run.minted_at()))
}

fn fence_in(fences: &ConfigMap, run: Incarnation, now: Timestamp) -> Option<Fence> {
    match fences.data.get(&run.to_string()).map(String::as_str) {
        Some("sealed") => Some(Fence::Sealed),
        Some(_) => Some(Fence::Released),
        None => (now.since(run.minted_at()) > TERM).then_some(Fence::TooOld),
    }
}

pub(super) async fn read(api: &Api, run: Incarnation) -> Result<Option<Fence>> {
    let fences = api.get::<ConfigMap>(&name_for(run)).await?.unwrap_or_default();
    Ok(fence_in(&fences, run, api.now()))
}

/// Also makes the hour's ConfigMap. Claims could fill a quota later, and none can be deleted without its fence.
pub(super) async fn read_for_start(api: &Api, run: Incarnation) -> Result<Option<Fence>> {
    loop {
        let fences = api.get::<ConfigMap>(&name_for(run)).await?;
        let fence = fence_in(fences.as_ref().unwrap_or(&ConfigMap::default()), run, api.now());
        if fences.is_some() || fence.is_some() || begin_hour(api, run).await? {
            return Ok(fence);
        }
    }
}

/// For a claim that is sealed. It may have been made after an earlier one ran, and then the fence says so.
pub(super) async fn seal(api: &Api, run: Incarnation) -> Result<Fence> {
    match read(api, run).await? {
        Some(fence) => Ok(fence),
        None => write(api, run, "sealed").await.map(|()| Fence::Sealed),
    }
}

pub(super) async fn release(api: &Api, run: Incarnation) -> Result<Fence> {
    write(api, run, "released").await.map(|()| Fence::Released)
}

async fn write(api: &Api, run: Incarnation, value: &str) -> Result<()> {
    // The record of who wrote each key would double the object.
    let patch = json!({"metadata": {"managedFields": [{}]}, "data": {run.to_string(): value}});
    while api.patch::<ConfigMap>(&name_for(run), &patch).await?.is_none() {
        if api.now().since(run.minted_at()) > TERM {
            break;
        }
        begin_hour(api, run).await?;
    }
    Ok(())
}

/// Says whether this call made it.
async fn begin_hour(api: &Api, run: Incarnation) -> Result<bool> {
    let labels = json!({label::KIND: "fences", label::EXPIRES: expiry(run.minted_at())});
    let metadata = json!({"name": name_for(run), "labels": labels});
    let new = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let is_made = api.create::<ConfigMap>(&new, false).await?.is_some();
    if is_made {
        report(expire(api).await, "delete the fences that have expired");
    }
    Ok(is_made)
}

/// Deletes the fences and the keys whose term is over. Whoever begins an hour's fences does this.
pub(super) async fn expire(api: &Api) -> Result<()> {
    let over = format!("{}<{}", label::EXPIRES, hour_of(api.now()));
    for expired in api.list::<ConfigMap>(&over).await?.items {
        api.delete::<ConfigMap>(&expired.metadata, false).await?;
    }
    Ok(())
}

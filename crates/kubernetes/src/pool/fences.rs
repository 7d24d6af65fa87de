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

pub(super) async fn read(api: &Api, run: Incarnation) -> Result<Option<Fence>> {
    let fences = api.get::<ConfigMap>(&name_for(run)).await?.unwrap_or_default();
    Ok(match fences.data.get(&run.to_string()).map(String::as_str) {
        Some("sealed") => Some(Fence::Sealed),
        Some(_) => Some(Fence::Released),
        None => (api.now().since(run.minted_at()) > TERM).then_some(Fence::TooOld),
    })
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
    let (name, data) = (name_for(run), json!({run.to_string(): value}));
    // The record of who wrote each key would double the object.
    let patch = json!({"metadata": {"managedFields": [{}]}, "data": data});
    let labels = json!({label::KIND: "fences", label::EXPIRES: expiry(run.minted_at())});
    let metadata = json!({"name": name, "labels": labels});
    let new = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    while api.patch::<ConfigMap>(&name, &patch).await?.is_none() {
        if api.create::<ConfigMap>(&new, false).await?.is_some() {
            report(expire(api).await, "delete the fences that have expired");
            break;
        }
    }
    Ok(())
}

/// Deletes the fences and the keys whose term is over. Whoever begins an hour's fences does this.
pub(super) async fn expire(api: &Api) -> Result<()> {
    let over = format!("{}<{}", label::EXPIRES, hour_of(api.now()));
    for expired in api.list::<ConfigMap>(&over).await?.items {
        api.delete::<ConfigMap>(&expired.metadata, false).await?;
    }
    Ok(())
}

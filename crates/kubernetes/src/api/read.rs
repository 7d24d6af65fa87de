//! Listing in pages, and watching.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use hyper::Method;
use serde::Deserialize;
use tokio::io::AsyncBufReadExt;
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::{Api, Status};
use crate::Result;
use crate::objects::{Object, version_of};

/// The most objects in one answer.
const PAGE: &str = "500";
/// How often a listing is begun, if its pages keep expiring before the last is read.
const MAX_LISTINGS: usize = 3;
const EXPIRED: u16 = 410;

/// Objects as they all were at one version.
#[derive(Debug)]
pub(crate) struct Listing<T> {
    pub items: Vec<T>,
    pub version: u64,
}

/// One item of a watch.
#[derive(Debug)]
pub(crate) enum Watched<T> {
    Changed(T),
    Deleted(T),
    /// Nothing that is watched has changed up to this version.
    Bookmark(u64),
    /// The API no longer has the changes since the version that was asked for. This comes last.
    Expired,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: Position,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
enum Line<T> {
    Added(T),
    Modified(T),
    Deleted(T),
    Bookmark { metadata: Position },
    Error(Status),
}

fn path<T: Object>(query: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!("/{}?{query}", T::PLURAL)
}

impl Api {
    /// The objects whose labels match, as they are now.
    pub(crate) async fn list<T: Object>(&self, labels: &str) -> Result<Listing<T>> {
        for _ in 0..MAX_LISTINGS {
            if let Some(listing) = self.list_at(labels, None).await? {
                return Ok(listing);
            }
        }
        Err(self.silent("its listings expire before they can be read"))
    }

    /// The same as they were at a version. Gives `None` if that, or a page, has expired.
    pub(crate) async fn list_at<T: Object>(
        &self,
        labels: &str,
        version: Option<u64>,
    ) -> Result<Option<Listing<T>>> {
        let (version, mut items, mut next) =
            (version.map(|it| it.to_string()), vec![], String::new());
        loop {
            let mut query = vec![("labelSelector", labels), ("limit", PAGE)];
            if !next.is_empty() {
                query.push(("continue", &next));
            } else if let Some(version) = &version {
                query.extend([("resourceVersion", &**version), ("resourceVersionMatch", "Exact")]);
            }
            let page = self.json::<Page<T>>(Method::GET, &path::<T>(&query), None).await?;
            let Some(page) = self.unless(page, |status| status.code == EXPIRED)? else {
                return Ok(None);
            };
            items.extend(page.items.into_iter().flatten());
            next = page.metadata.r#continue;
            // A page may be short, or empty, and still not be the last.
            if next.is_empty() {
                let version = version_of(&page.metadata.resource_version);
                return Ok(Some(Listing { items, version }));
            }
        }
    }

    /// The changes that `query` selects. The API ends the watch after `span`, which is how a silent one is told.
    pub(crate) async fn watch<T: Object>(
        self: &Arc<Self>,
        query: &[(&str, &str)],
        span: Duration,
    ) -> Result<BoxStream<'static, Result<Watched<T>>>> {
        let seconds = span.as_secs().max(1).to_string();
        let ours = [("watch", "1"), ("timeoutSeconds", &seconds)];
        let opened = self.open(Method::GET, &path::<T>(&[query, &ours].concat()), None).await?;
        let Some(body) = self.unless(opened, |status| status.code == EXPIRED)? else {
            return Ok(stream::iter([Ok(Watched::Expired)]).boxed());
        };
        let reading = (Arc::clone(self), StreamReader::new(body).lines());
        let items = stream::try_unfold(reading, move |(api, mut lines)| async move {
            let line = timeout(span + api.patience, lines.next_line()).await;
            let line = line.map_err(|_| api.silent(api.silence()))?;
            let Some(line) = line.map_err(|why| api.silent(format!("a watch broke: {why}")))?
            else {
                return Ok(None);
            };
            let garbled = |why| api.silent(format!("cannot understand a watch: {why}"));
            let item = match serde_json::from_str(&line).map_err(garbled)? {
                Line::Added(object) | Line::Modified(object) => Watched::Changed(object),
                Line::Deleted(object) => Watched::Deleted(object),
                Line::Bookmark { metadata } => {
                    Watched::Bookmark(version_of(&metadata.resource_version))
                }
                Line::Error(status) if status.code == EXPIRED => Watched::Expired,
                Line::Error(status) => return Err(api.silent(status.message)),
            };
            Ok(Some((item, (api, lines))))
        });
        Ok(items.boxed())
    }
}

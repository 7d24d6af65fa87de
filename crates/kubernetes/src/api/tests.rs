//! What a real API server cannot be made to answer on demand. `kubectl` is a script whose socket is ours.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;

use super::*;
use crate::objects::Pod;

const KUBECTL: &str = r#"#!/bin/sh
for word; do case $word in --unix-socket=*) ln -s "$0.socket" "${word#*=}";; esac; done
echo Starting to serve; exec sleep 600"#;

/// Does `work` against a server that gives these answers in turn. Gives its result, and the queries that came.
async fn exchange<T>(
    answers: &[(&str, Value)],
    work: impl AsyncFnOnce(Arc<Api>) -> T,
) -> (T, Vec<String>) {
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let program = dir.path().join("kubectl");
    // A file that this process had open for writing could be busy in another test's child.
    let write = std::process::Command::new("sh")
        .args(["-c", r#"printf %s "$1" >"$0""#])
        .arg(&program)
        .arg(KUBECTL)
        .status();
    assert!(write.unwrap().success());
    fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let (listener, mut asked) =
        (UnixListener::bind(program.with_extension("socket")).unwrap(), Vec::new());
    let serve = async {
        for (head, body) in answers {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            let request = lines.next_line().await.unwrap().unwrap();
            asked.push(request.split(['?', ' ']).nth(2).unwrap().to_owned());
            while !lines.next_line().await.unwrap().unwrap().is_empty() {}
            let body = body.as_str().map_or(format!("{body}\n"), str::to_owned);
            let answer = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            lines.get_mut().write_all(answer.as_bytes()).await.unwrap();
        }
        drop(listener);
        std::future::pending().await
    };
    let kubectl = Kubectl { program: program.into(), context: None, namespace: "n".into() };
    let api = Api::new("pool".into(), kubectl, Duration::from_secs(60));
    let done = tokio::select! { done = work(api.into()) => done, never = serve => never };
    (done, asked)
}

fn page(names: &[&str], next: &str) -> (&'static str, Value) {
    let items = Vec::from_iter(names.iter().map(|name| json!({"metadata": {"name": name}})));
    ("200 OK", json!({"metadata": {"resourceVersion": "7", "continue": next}, "items": items}))
}

async fn names(api: Arc<Api>) -> Result<String, String> {
    let listed = api.list::<Pod>("a").await.map_err(|why| why.to_string())?;
    Ok(listed.items.iter().map(|it| &*it.metadata.name).collect())
}

#[tokio::test]
async fn a_listing_reads_every_page_and_begins_again_when_one_expires() {
    let expired = ("410 Gone", json!({"reason": "Expired"}));
    let answers =
        [page(&["x"], "t/1"), expired, page(&["a"], "t2"), page(&[], "t3"), page(&["b"], "")];
    let (listed, asked) = exchange(&answers, names).await;
    assert_eq!(listed.unwrap(), "ab");
    let tokens = ["", "&continue=t%2F1", "", "&continue=t2", "&continue=t3"];
    assert_eq!(asked, tokens.map(|token| format!("labelSelector=a&limit=500{token}")));
}

#[tokio::test]
async fn a_429_is_retried_unless_its_pause_outlasts_the_patience() {
    let busy = |head| (head, json!({"message": "too many requests"}));
    let answers = [busy("429 Busy\r\nRetry-After: 0"), page(&["a"], "")];
    assert_eq!(exchange(&answers, names).await.0.unwrap(), "a");
    let answers = [busy("429 Busy\r\nRetry-After: 61"), page(&["a"], "")];
    assert_eq!(
        exchange(&answers, names).await.0.unwrap_err(),
        "pool did not answer: too many requests"
    );
}

#[tokio::test]
async fn only_a_server_that_has_answered_is_waited_for() {
    let down = || ("500 Error", json!("dial tcp: connection refused"));
    let (listed, _) = exchange(&[down(), page(&["a"], "")], names).await;
    assert_eq!(listed.unwrap_err(), "pool did not answer: dial tcp: connection refused");
    assert_eq!(
        exchange(&[page(&["a"], "t"), down(), page(&["b"], "")], names).await.0.unwrap(),
        "ab"
    );
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_finds_its_object_made() {
    let answers = [
        page(&[], ""),
        ("502 Lost", json!("EOF")),
        ("409 Conflict", json!({"reason": "AlreadyExists"})),
    ];
    let create = async |api: Arc<Api>| {
        names(api.clone()).await.unwrap();
        api.create::<Pod>(&json!({}), false).await.unwrap()
    };
    assert!(exchange(&answers, create).await.0.is_none());
}

#[tokio::test]
async fn a_watch_says_when_its_version_has_expired() {
    let lines = [
        json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}}),
        json!({"type": "ERROR", "object": {"code": 410}}),
    ];
    let watch = async |api: Arc<Api>| {
        api.watch::<Pod>(&[], Duration::ZERO).await.unwrap().try_collect::<Vec<_>>().await.unwrap()
    };
    let (items, _) =
        exchange(&[("200 OK", format!("{}\n{}\n", lines[0], lines[1]).into())], watch).await;
    assert!(matches!(items[..], [Watched::Bookmark(9), Watched::Expired]), "{items:?}");
}

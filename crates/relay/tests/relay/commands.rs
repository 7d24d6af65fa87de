//! Transports that are processes, and where a relay starts its workers.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_host::{Host, LogQuery};
use exeunt_relay::{Attendant, Notice, Relay, RemoteHost, Transport};
use parking_lot::Mutex;

use crate::support::{Machine, sh, soon, start, text_of, until};
use crate::wire::Net;

fn through(script: &str) -> exeunt_relay::Builder {
    RemoteHost::builder("far", Transport::command("sh", ["-c", script]))
}

#[tokio::test]
async fn failures_are_told_apart_in_the_transports_own_words() {
    for (words, status, code) in [
        ("ssh: connect to host box port 22: Connection refused", 255, "connection_refused"),
        ("me@box: Permission denied (publickey).", 255, "unauthenticated"),
        ("Host key verification failed.", 255, "unauthenticated"),
        ("ssh: Could not resolve hostname box", 255, "host_unreachable"),
        ("sh: 1: exeunt: not found", 127, "not_installed"),
        ("sh: 1: exeunt: Exec format error", 126, "incompatible"),
    ] {
        let host = through(&format!("echo '{words}' >&2; exit {status}")).build();
        let error = soon(host.identity()).await.unwrap_err();
        assert_eq!(error.code(), code);
        assert!(error.to_string().ends_with(words), "{error}");
    }
    let missing = Transport::command("/no/such/ssh", ["box"]);
    let error = RemoteHost::builder("far", missing).build().identity().await.unwrap_err();
    assert!(error.to_string().contains(r#"cannot run "/no/such/ssh""#), "{error}");
}

#[tokio::test]
async fn a_transport_that_never_greets_is_ended() {
    let machine = Machine::new();
    let file = machine.path("pid");
    let host = through(&format!("echo $$ >{}; exec sleep 600", file.display()));
    let pid = || std::fs::read_to_string(&file).ok()?.trim().parse().ok();
    let host = host.patience(Duration::from_millis(100)).build();
    while pid().is_none() {
        assert_eq!(soon(host.identity()).await.unwrap_err().code(), "host_unreachable");
    }
    let pid = rustix::process::Pid::from_raw(pid().unwrap()).unwrap();
    until(|| rustix::process::test_kill_process(pid).is_err()).await;
}

#[tokio::test]
async fn the_terminal_is_borrowed_only_after_a_failure_to_authenticate() {
    #[derive(Default)]
    struct Lender(Mutex<usize>);

    #[async_trait]
    impl Attendant for Lender {
        fn notice(&self, _host: &str, _notice: Notice) {}

        async fn lend_terminal(&self) -> Option<Box<dyn Send>> {
            *self.0.lock() += 1;
            Some(Box::new(()))
        }
    }

    for (words, loans) in [("Connection refused", 0), ("Permission denied (password).", 1)] {
        let lender = Arc::new(Lender::default());
        let host = through(&format!("echo '{words}' >&2; exit 255")).attendant(lender.clone());
        soon(host.build().identity()).await.unwrap_err();
        assert_eq!(*lender.0.lock(), loans);
    }
}

#[tokio::test]
async fn paths_are_resolved_against_the_relays_home() {
    let machine = Machine::new();
    let (net, home) = (Net::to(&machine), machine.path("home"));
    std::fs::create_dir_all(home.join("src/~")).unwrap();
    *net.relay.lock() = Relay::new(machine.host.clone()).home(&home);
    let (host, home) = (net.host(), home.display());
    for (cwd, expected) in [
        (None, format!("{home}")),
        (Some("~"), format!("{home}")),
        (Some("~/src"), format!("{home}/src")),
        (Some("src/~"), format!("{home}/src/~")),
        (Some("/usr"), "/usr".to_owned()),
    ] {
        let mut request = sh("pwd").pipes();
        if let Some(cwd) = cwd {
            request = request.cwd(cwd);
        }
        let id = start(&host, request).await;
        let log = host.log(&id, LogQuery::default().follow(true)).await.unwrap();
        assert_eq!(text_of(log).await.trim_end(), expected);
    }
}

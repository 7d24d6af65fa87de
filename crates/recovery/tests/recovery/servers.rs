//! PostgreSQL as a server: restarts, TLS and passwords.

use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use exeunt_recovery::{Database, LedgerFault};
use parking_lot::Mutex;

use crate::crashes::nth;
use crate::postgres::Server;
use crate::rig::{LONG_TIMEOUT, Rig};

async fn open(url: &str) -> Result<Rig, exeunt_recovery::LedgerError> {
    Ok(Rig::over(url.parse::<Database>().unwrap().with_timeout(LONG_TIMEOUT).open().await?))
}

#[tokio::test]
async fn a_server_that_crashes_at_any_step_of_a_sweep_loses_no_receipt() {
    let Some(()) = crate::postgres::installed() else { return };
    let server = Arc::new(Mutex::new(Server::running(&["fsync=off"])));
    let url = server.lock().url();
    let rig = open(&url).await.unwrap();
    // The odd steps are the ends of calls, and nothing happens between those and the next.
    for step in (0..).step_by(2) {
        let (id, doomed) = (rig.ended("a", 7).await, server.clone());
        let (crashed, mut flag) = tokio::sync::oneshot::channel();
        let crash = async move {
            doomed.lock().crash();
            crashed.send(()).unwrap();
        };
        let swept = rig.interrupted(nth(step), crash).coordinator().sweep(drop).await;
        if flag.try_recv().is_err() {
            assert!(step >= 18, "only {step} steps");
            break;
        }
        assert!(swept.err().is_none_or(|error| error.fault() == LedgerFault::Unreachable));

        server.lock().start(&["fsync=off"]);
        rig.sweep().await;
        assert_eq!(rig.stored(&id).await.receipt(), rig.near().lock().exit_of(&id));
        assert!(rig.near().lock().records.is_empty());
    }

    let (id, doomed) = (rig.ended("b", 0).await, server.clone());
    let restart = async move {
        doomed.lock().crash();
        doomed.lock().start(&["fsync=off"]);
    };
    let outcomes = rig.interrupted(|step| step == "replace", restart).sweep().await;
    assert_eq!(outcomes, ["b settled exited"]);
    assert!(!rig.stored(&id).await.is_due());
}

/// A key and a certificate for `localhost` that vouches for itself.
fn certificate() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key -out cert \
        -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(&dir).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    dir
}

#[tokio::test]
async fn tls_verifies_the_server_and_a_password_is_never_shown() {
    let Some(()) = crate::postgres::installed() else { return };
    let (ours, other, mut server) = (certificate(), certificate(), Server::create());
    for (file, name) in [("key", "server.key"), ("cert", "server.crt")] {
        server.install(name, &std::fs::read(ours.path().join(file)).unwrap());
    }
    server
        .install("pg_hba.conf", b"local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    server.start(&["fsync=off", "ssl=on", "listen_addresses=127.0.0.1", &format!("port={port}")]);
    let socket = format!("{}&port={port}", server.url());
    let (admin, connection) =
        tokio_postgres::connect(&socket, tokio_postgres::NoTls).await.unwrap();
    tokio::select! {
        done = admin.batch_execute("ALTER ROLE exeunt PASSWORD 's3cret@'") => done.unwrap(),
        ended = connection => panic!("{ended:?}"),
    }

    let url = |password: &str, host: &str, options: &str| {
        format!("postgres://exeunt:{password}@{host}:{port}/postgres?hostaddr=127.0.0.1&{options}")
    };
    let trusting = |dir: &tempfile::TempDir| format!("sslrootcert={}/cert", dir.path().display());
    let rig = open(&url("s3cret%40", "localhost", &trusting(&ours))).await.unwrap();
    rig.ended("a", 0).await;
    assert_eq!(rig.sweep().await, ["a settled exited"]);

    for (url, cause) in [
        (url("s3cret", "localhost", &trusting(&ours)), "password authentication failed"),
        (url("s3cret%40", "localhost", &trusting(&other)), "invalid peer certificate"),
        (url("s3cret%40", "localhost", "sslmode=require"), "invalid peer certificate"),
        (url("s3cret%40", "localhost", "sslmode=disable"), "no encryption"),
        (url("s3cret%40", "127.0.0.1", &trusting(&ours)), "not valid for name"),
        // A name that is not this machine's gets TLS unasked.
        (url("s3cret%40", "elsewhere.invalid", ""), "invalid peer certificate"),
    ] {
        let error = open(&url).await.err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
    }
}

#[test]
fn no_url_however_mistyped_shows_its_password() {
    for (url, is_valid) in [
        ("postgres://u:s3cret@db/x", true),
        ("postgresql://db/x?user=u&password=s3cret", true),
        ("postgres://u:a@s3cret@db/x", false),
        ("postgres://u:a/s3cret@db/x", false),
        ("postgres://u:a?s3cret@db/x", false),
        ("postgres://u:s3cret", false),
        ("postgres://u:1/s3cret@db/x", false),
        ("postgres://u:1?s3cret@db/x?a=b", false),
        ("postgres://u:s3cret@[::1]:5,db/x?keepalives_count=3&ssl=true", true),
        ("postgres://db/x?password=a@s3cret", true),
        ("postgres://db/x?password=a&s3cret=b", false),
        ("postgres://u:s3cret@db/x?sslmode=prefer", false),
        ("postgress://u:s3cret@db/x", false),
        ("host=db password=s3cret", false),
    ] {
        let parsed = url.parse::<Database>();
        assert_eq!(parsed.is_ok(), is_valid, "{url}");
        assert!(!format!("{parsed:?}").contains("s3cret"), "{parsed:?}");
    }
}

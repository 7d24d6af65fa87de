//! A ledger's URL, the `PG…` variables and the password file mean what they do to psql.

use std::net::TcpListener;

use super::postgres::{self, Server};
use crate::support::{Home, Ran};

/// A server on loopback, and a user whose commands name it.
pub(super) struct Site {
    pub home: Home,
    pub server: Server,
    port: u16,
}

impl Site {
    /// The server trusts its socket, and has those rules for TCP. It is not started yet.
    pub(super) fn new(rules: &str) -> Option<Self> {
        postgres::installed()?;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Server::create();
        server.install("pg_hba.conf", format!("local all all trust\n{rules}").as_bytes());
        Some(Self { home: Home::new(), server, port })
    }

    pub(super) fn start(&mut self, settings: &[&str]) {
        let port = format!("port={}", self.port);
        self.server
            .start(&[&["fsync=off", "listen_addresses=127.0.0.1", &port], settings].concat());
    }

    /// Runs a script in which `$PORT` is the server's, `$SOCKET` is a URL for its socket, `$PSQL` is
    /// psql, and `ours URL` and `psql URL` each connect once.
    pub(super) fn bash(&self, script: &str) -> Ran {
        let (port, socket, psql) = (self.port, self.server.url(), postgres::program("psql"));
        self.home.bash(&format!(
            r#"PORT={port}; SOCKET='{socket}&port={port}'; PSQL={psql:?}
            ours() {{ EXEUNT_LEDGER=$1 exeunt ledger ls; }}
            psql() {{ "$PSQL" -Xwqc 'SELECT 1' "$1" >/dev/null; }}
            {script}"#
        ))
    }

    fn sql(&self, statement: &str) {
        self.bash(&format!(r#""$PSQL" -Xqc "{statement}" "$SOCKET""#)).passes();
    }

    /// Requires that both we and psql connect.
    #[track_caller]
    pub(super) fn both_accept(&self, before: &str, url: &str) {
        for client in ["psql", "ours"] {
            let ran = self.bash(&format!(r#"{before} {client} "{url}""#));
            assert!(ran.status.success(), "{before} {client} {url}: {}", ran.stderr);
        }
    }

    /// Requires that neither does, and gives our refusal.
    #[track_caller]
    pub(super) fn both_refuse(&self, before: &str, url: &str) -> Ran {
        assert!(
            !self.bash(&format!(r#"{before} psql "{url}""#)).status.success(),
            "{before} {url}"
        );
        self.bash(&format!(r#"{before} ours "{url}""#)).code(1)
    }
}

const URL: &str = "postgres://exeunt@127.0.0.1:$PORT/postgres";

fn with_password() -> Option<Site> {
    let mut site = Site::new("host all all 127.0.0.1/32 scram-sha-256")?;
    site.start(&[]);
    site.sql("ALTER ROLE exeunt PASSWORD 's3:c@ret'");
    Some(site)
}

#[test]
fn a_password_comes_from_the_url_the_environment_or_the_password_file() {
    let Some(site) = with_password() else { return };
    site.both_refuse("", URL).says("PGPASSWORD").says(".pgpass");
    site.both_accept("PGPASSWORD=s3:c@ret", URL);
    site.both_accept("PGPASSWORD=wrong", &format!("{URL}?password=s3:c@ret"));

    let file =
        |name: &str, lines: &str| format!(r#"printf '{lines}' $PORT > {name}; chmod 600 {name};"#);
    let lines =
        r"# a comment\r\nother:*:*:*:wrong\r\n127.0.0.1:%s:*:exeunt:s3\\:c@ret\r\n*:*:*:*:wrong";
    site.both_accept(&file(".pgpass", lines), URL);
    site.both_refuse("PGPASSWORD=wrong", URL).says("password authentication failed");
    site.both_refuse("chmod 640 .pgpass;", URL).says("chmod 600");
    site.both_accept(&format!("{} PGPASSFILE=own", file("own", lines)), URL);
    site.both_accept("", &format!("{URL}?passfile=own"));
    site.both_refuse(&file(".pgpass", r"*:%s:*:*:s3\\:c@ret \n"), URL).says("ends with a space");
    site.both_refuse(&file(".pgpass", r"localhost:%s:*:*:s3\\:c@ret"), URL).says("no line for");
}

#[test]
fn what_a_url_leaves_out_comes_from_its_service_and_then_the_environment() {
    let Some(site) = with_password() else { return };
    let variables =
        "PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=exeunt PGDATABASE=postgres PGPASSWORD=s3:c@ret";
    site.both_accept(variables, "postgres://");
    site.both_accept("PGHOST=/nowhere PGPORT=1 PGUSER=x PGDATABASE=x PGPASSWORD=s3:c@ret", URL);
    site.both_refuse(&format!("{variables} PGOPTIONS=-cnonsense=1"), "postgres://")
        .says("nonsense");

    let service = r"printf '[other]\nport=1\n[ledger]\n# here\nhostaddr=127.0.0.1\nport=%s\nuser=exeunt\npassword=s3:c@ret\n' $PORT > .pg_service.conf;";
    site.both_accept(&format!("{service} PGPORT=1"), "postgres:///postgres?service=ledger");
    site.both_accept("PGSERVICE=ledger", "postgres:///postgres");
    site.both_refuse("PGSERVICE=absent", "postgres:///postgres")
        .says("PGSERVICE")
        .says(".pg_service.conf");
}

#[test]
fn libpqs_parameters_are_understood() {
    let Some(mut site) = Site::new("") else { return };
    site.start(&[]);
    for parameters in [
        "target_session_attrs=primary",
        "target_session_attrs=prefer-standby",
        "target_session_attrs=read-write",
        "gssencmode=disable",
        "application_name=me@box",
        "sslmode=require",
        "sslmode=verify-full&sslrootcert=absent",
        "keepalives=1&keepalives_idle=9&keepalives_interval=9&keepalives_count=3&tcp_user_timeout=9000",
        "client_encoding=UTF8&fallback_application_name=x&krbsrvname=x&sslcompression=0&sslsni=0",
        "options=-c%20statement_timeout%3D90s&connect_timeout=0",
    ] {
        site.both_accept("", &format!("$SOCKET&{parameters}"));
    }
    for (parameters, cause) in [
        ("target_session_attrs=standby", "not a standby"),
        ("target_session_attrs=read-only", "not read-only"),
        ("target_session_attrs=first", "must be one of"),
        ("connect_timeout=soon", "connect_timeout"),
        ("colour=red", "colour"),
        ("requirepeer=somebody", "not supported"),
    ] {
        site.both_refuse("", &format!("$SOCKET&{parameters}")).says(cause);
    }
}

#[test]
fn a_silent_host_and_a_standby_are_passed_over_for_the_primary() {
    let rule = "host all all 127.0.0.1/32 trust";
    let (Some(mut site), Some(mut standby)) = (Site::new(rule), Site::new(rule)) else { return };
    site.start(&[]);
    standby.start(&[]);
    standby.server.crash();
    standby.server.install("standby.signal", b"");
    standby.start(&[]);
    // The kernel completes its connections, and nobody reads them.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (quiet, second) = (silent.local_addr().unwrap(), standby.port);
    let hosts = format!("postgres://exeunt@{quiet},127.0.0.1:{second},127.0.0.1:$PORT/postgres");
    site.both_accept("", &format!("{hosts}?connect_timeout=5&target_session_attrs=primary"));
    site.sql("SELECT FROM exeunt_dispatches");

    let neither = format!("postgres://exeunt@{quiet},127.0.0.1:{second}/postgres");
    let refused = site.both_refuse("PGCONNECT_TIMEOUT=5 PGTARGETSESSIONATTRS=primary", &neither);
    refused.says(&format!("{quiet}: it was silent for 5s")).says("it is a standby");
}

#[test]
fn a_database_that_publishes_all_its_tables_holds_a_ledger() {
    let Some(mut site) = Site::new("") else { return };
    site.start(&["wal_level=logical"]);
    site.sql("CREATE PUBLICATION p FOR ALL TABLES");
    let work = r#"export EXEUNT_LEDGER=$SOCKET; exeunt wait "$(exeunt dispatch true)" && exeunt recover --json"#;
    assert!(site.bash(work).passes().text().contains(r#""outcome":"settled""#));
}

#[test]
fn the_environment_cannot_turn_tls_off_for_another_machine() {
    let Some(mut site) = Site::new("host all all 127.0.0.1/32 trust") else { return };
    site.start(&[]);
    let far = "postgres://exeunt@db.invalid:$PORT/postgres?hostaddr=127.0.0.1";
    for mode in ["disable", "allow", "prefer"] {
        site.bash(&format!(r#"PGSSLMODE={mode} ours "{far}""#))
            .code(1)
            .says("does not support TLS");
        site.both_accept(&format!("PGSSLMODE={mode}"), URL);
    }
    site.both_accept("", &format!("{far}&sslmode=disable"));
    site.both_refuse("PGSSLMODE=require", URL).says("does not support TLS");
}

//! Dispatches, the sweep and the operator's commands.

mod certificates;
mod faults;
mod libpq;
mod operating;
#[path = "../../crates/recovery/tests/recovery/postgres.rs"]
mod postgres;
mod remote;
mod settling;

use serde_json::Value;

use self::postgres::Server;
use crate::support::Home;

/// Runs `check` with the default ledger, and then with one on a PostgreSQL server.
fn on_both(check: impl Fn(&Home)) {
    check(&Home::new());
    let Some(server) = server() else { return };
    check(&sharing(&server));
}

fn server() -> Option<Server> {
    postgres::installed().map(|()| Server::running(&["fsync=off"]))
}

fn sharing(server: &Server) -> Home {
    Home::with_settings(&format!("ledger = {:?}", server.url()))
}

/// Dispatches `sh -c SCRIPT`, and gives its id.
#[track_caller]
fn dispatch(home: &Home, options: &[&str], script: &str) -> String {
    home.run(&[&["dispatch"], options, &["--", "sh", "-c", script]].concat()).passes().line()
}

/// As [`dispatch`], and waits for the worker's end.
#[track_caller]
fn ended(home: &Home, options: &[&str], script: &str) -> String {
    let id = dispatch(home, options, script);
    assert_eq!(home.wait(&id)["verdict"], "exited");
    id
}

/// Requires that status, and gives each outcome as `NAME OUTCOME` and the reason or else the state.
#[track_caller]
fn recover(home: &Home, status: i32) -> Vec<String> {
    home.run(&["recover", "--json"]).code(status).json_lines().iter().map(gist).collect()
}

fn gist(line: &Value) -> String {
    let last = if line["reason"].is_null() { "state" } else { "reason" };
    ["name", "outcome", last].map(|field| line[field].as_str().unwrap()).join(" ")
}

#[track_caller]
fn show(home: &Home, id: &str) -> Value {
    home.run(&["ledger", "show", "--json", id]).json()
}

//! `exeunt api`, `exeunt mcp` and the SDKs.

mod api;
mod mcp;
mod sdks;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Finish, Running, wait_for};

/// A server, and what it has said.
struct Session {
    server: Running,
    last_id: u64,
}

impl Session {
    fn of(command: &mut Command) -> Self {
        Self { server: command.stdin(Stdio::piped()).begin(), last_id: 0 }
    }

    fn write(&mut self, line: impl AsRef<[u8]>) {
        let input = self.server.child.stdin.as_mut().unwrap();
        input.write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
                .to_string(),
        );
        self.last_id
    }

    /// Each whole line so far, all of which must be JSON-RPC.
    fn messages(&self) -> Vec<Value> {
        let said = self.server.stdout();
        let lines = said.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let messages =
            Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
        assert!(messages.iter().all(|it| it["jsonrpc"] == "2.0"), "{said}");
        messages
    }

    #[track_caller]
    fn response(&self, id: u64) -> Value {
        wait_for("a response", || self.messages().into_iter().find(|it| it["id"] == id))
    }

    #[track_caller]
    fn result(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response(id);
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].take()
    }

    /// Writes a line, and gives the code of the error that it gets.
    #[track_caller]
    fn refuses(&mut self, line: impl AsRef<[u8]>) -> i64 {
        let before = self.messages().len();
        self.write(line);
        let response = wait_for("an error", || self.messages().get(before).cloned());
        response["error"]["code"].as_i64().unwrap_or_else(|| panic!("{response}"))
    }

    /// What every server must refuse and outlive.
    #[track_caller]
    fn refuses_bad_lines(&mut self) {
        for (line, code) in
            [(&b"{"[..], -32700), (b"\"\xff\"", -32700), (b"[]", -32600), (b"{\"id\":0}", -32600)]
        {
            assert_eq!(self.refuses(line), code, "{}", line.escape_ascii());
        }
        assert_eq!(self.refuses("[".repeat(100_000)), -32700);
        assert_eq!(self.refuses("x".repeat(100 << 20)), -32600);
        let peak = self.server.process().field("VmHWM");
        assert!(peak.trim_end_matches(" kB").parse::<u64>().unwrap() < 90 << 10, "{peak}");
    }
}

#[test]
fn the_manual_for_agents_is_one_page_and_its_commands_work() {
    let home = crate::support::Home::new();
    let manual = home.run(&["help", "agents"]).passes().text();
    assert!(
        manual.lines().count() < 50 && manual.trim_end() == home.run(&["agents"]).text().trim_end()
    );
    let Some(_) = crate::support::program("python3") else { return };
    let for_workers = manual.split("Give work").next().unwrap().lines();
    let commands =
        for_workers.filter(|line| line.starts_with("  exeunt ") || line.starts_with("  at="));
    let script = Vec::from_iter(commands).join("\n");
    home.bash("mkdir bin; printf '#!/bin/sh\necho built\n' > bin/make; chmod +x bin/make").passes();
    let said = home.bash(&format!("set -e\n{script}")).passes().text();
    assert!(said.contains("built") && said.contains("42"), "{said}");
}

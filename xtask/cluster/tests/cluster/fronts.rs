//! The console, `attach`, the JSON-RPC server and MCP. What needs a terminal runs as a local worker.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::World;

fn on_a_terminal(world: &World, name: &str, verb: &[&str]) {
    let exeunt = world.cluster.exeunt.to_str().unwrap();
    world.ok(&format!("run -d --size 120x30 --name {name} --"), &[&[exeunt], verb].concat());
}

fn until_shown(world: &World, terminal: &str, words: &str) {
    let attempt = || {
        let screen = world.ok("screen", &[terminal]);
        anyhow::ensure!(screen.contains(words), "it shows\n{screen}");
        Ok(())
    };
    exeunt_testbed::Cluster::until(words, attempt).unwrap();
}

pub(crate) fn an_attach_restores_the_screen_and_types(world: &World) {
    world.ok("run -d --on pool --name shell -- sh -c", &["echo from before; read x; exit $x"]);
    world.ok("wait pool/shell --text before", &[]);
    on_a_terminal(world, "viewer", &["attach", "pool/shell"]);
    until_shown(world, "viewer", "from before");
    world.ok("keys viewer 5 Enter", &[]);
    world.run("wait viewer", &[]).exits(5);
}

pub(crate) fn the_console_follows_workers_and_tasks(world: &World) {
    on_a_terminal(world, "console", &["console"]);
    world.ok("run -d --on pool --name builder -- sh -c", &["read x; exit $x"]);
    until_shown(world, "console", "builder");
    world.ok("task run -q --on pool --name thinker -- true", &[]);
    until_shown(world, "console", "thinker");
    world.ok("keys pool/builder 6 Enter", &[]);
    until_shown(world, "console", "exit 6");
    world.ok("stop console", &[]);
}

/// Sends each request once the one before has been answered, and gives the last result.
fn converse(world: &World, verb: &str, requests: &[(&str, Value)]) -> Value {
    let mut command = world.command(verb, &[]);
    command.stdin(Stdio::piped());
    let mut server = world.spawn(command);
    let mut input = server.child.stdin.take().unwrap();
    for (id, (method, params)) in requests.iter().enumerate() {
        let id = format!("call-{id}");
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
        .unwrap();
        server.until_says(&format!(r#""id":"{id}","result""#));
    }
    drop(input);
    server.finish().lines().pop().unwrap()["result"].take()
}

pub(crate) fn both_servers_reach_a_pool(world: &World) {
    let run = ("run", json!({"on": "pool", "name": "w", "command": ["sh", "-c", "exit 4"]}));
    assert_eq!(
        converse(world, "api", &[run, ("wait", json!({"worker": "pool/w"}))])["exit"]["code"],
        4
    );

    let hello = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let call =
        |tool: &str, arguments| ("tools/call", json!({"name": tool, "arguments": arguments}));
    let start = call("run", json!({"host": "pool", "command": ["echo", "from a pod"]}));
    let ran = converse(world, "mcp", &[("initialize", hello), start]);
    assert_eq!(
        ran["structuredContent"]["output"].as_str().map(str::trim),
        Some("from a pod"),
        "{ran}"
    );
}

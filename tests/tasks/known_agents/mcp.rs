//! `--mcp FILE`

use super::*;

const FILE: &str = "\u{feff}{\r
  // As an editor saves it.\r
  \"mcpServers\": {\r
    \"db\": {\"command\": \"db\", \"args\": [\"--port\", 5432], \"env\": {\"KEY\": \"hunter2\"}, \"timeout\": 5},\r
    \"docs\": {\"url\": \"http://127.0.0.1:1/${AT:-mcp}\", \"headers\": {\"Authorization\": \"Bearer ${LANG}\"}},\r
    \"off\": {\"command\": \"off\", \"disabled\": true},\r
  },\r
}";

fn write(home: &Home, text: impl AsRef<[u8]>) {
    fs::write(home.dir().join("mcp.json"), text).unwrap();
}

#[test]
fn the_file_is_read_at_each_start_and_its_secrets_are_not_stored() {
    let home = replaying("reply");
    write(&home, FILE);
    let id = home.spawn_for("claude", &["--mcp=mcp.json"]);
    home.task(&["wait", &id, "--message=m0"]).passes();
    let expected = json!([
        {"name": "db", "command": "db", "args": ["--port", "5432"], "env": [{"name": "KEY", "value": "hunter2"}]},
        {"type": "http", "name": "docs", "url": "http://127.0.0.1:1/mcp",
         "headers": [{"name": "Authorization", "value": "Bearer C.UTF-8"}]},
    ]);
    assert_eq!(home.requests("session/new")[0]["mcpServers"], expected);

    fs::remove_file(home.dir().join("mcp.json")).unwrap();
    home.task(&["ask", &id, "two"]).code(1).says("mcp.json").says("stays resumable");
    let changed = FILE.replace("hunter2", "hunter3");
    write(&home, Vec::from_iter(changed.encode_utf16().flat_map(u16::to_le_bytes)));
    home.task(&["wait", &id]).passes();
    assert_eq!(home.requests("session/resume")[0]["mcpServers"][0]["env"][0]["value"], "hunter3");
    home.bash("grep -r hunter state").code(1);
}

#[test]
fn a_file_that_cannot_be_honoured_is_refused_without_its_secrets() {
    let home = replaying("reply");
    for (text, cause) in [
        (r#"{"mcpServers": {"a": {"env": hunter2}}}"#, "line 1"),
        (r#"{"a": {"command": "a"}}"#, "no `mcpServers`"),
        (r#"{"mcpServers": {"a": {"command": ""}}}"#, "has neither"),
        (r#"{"mcpServers": {"a": "hunter2"}}"#, r#"the server "a" has neither"#),
        (r#"{"mcpServers": {"a": {"command": "a", "args": "hunter2"}}}"#, "not a list"),
        (r#"{"mcpServers": {"a": {"command": "a", "excludeTools": ["rm"]}}}"#, "`excludeTools`"),
        (r#"{"servers": {"a": {"url": "hunter2/${UNSET}"}}}"#, "the variable UNSET"),
        (&"[".repeat(100_000), "not JSON"),
    ] {
        write(&home, text);
        let refused =
            home.task(&["spawn", "--agent=codex", "--mcp=mcp.json", "x"]).code(1).says(cause);
        assert!(!refused.stderr.contains("hunter2"));
    }
    home.task(&["spawn", "--agent=codex", "--mcp=/dev/stdin", "x"])
        .code(1)
        .says("not a regular file");

    write(&home, r#"{"mcpServers": {"a": {"type": "sse", "url": "http://127.0.0.1:1"}}}"#);
    let failed = home.outcome(&home.spawn_for("codex", &["--mcp=mcp.json"]), 1);
    assert_has(&failed["error"], "no MCP server over sse");
}

#[test]
fn gemini_runs_no_turn_where_it_would_drop_the_servers() {
    let spawn = |home: &Home| {
        write(home, r#"{"mcpServers": {"a": {"command": "a"}}}"#);
        home.spawn_for("gemini", &["--mcp=mcp.json", "--approve=always"])
    };
    let home = replaying("+untrusted reply");
    assert_has(&home.outcome(&spawn(&home), 1)["error"], "only in a folder that it trusts");
    assert_eq!(home.prompts(), [""; 0]);

    let home = replaying("reply");
    home.outcome(&spawn(&home), 0);
    let modes = home.requests("session/set_mode");
    assert_eq!(Vec::from_iter(modes.iter().map(|it| &it["modeId"])), ["autoEdit", "default"]);
}

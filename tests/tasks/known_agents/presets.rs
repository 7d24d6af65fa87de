//! `--agent NAME`, the settings that add to it, and the options that differ between agents.

use super::*;

#[test]
fn a_missing_agents_error_says_how_to_install_it() {
    let home = Home::new();
    let install = "to install it: npm install -g @agentclientprotocol/codex-acp";
    for how in [&["--agent=codex", "x"][..], &["--acp", "x", "--", "codex-acp"]] {
        let mut spawn = home.command(&[&["task", "spawn"], how].concat());
        spawn.env("PATH", home.dir()).finish().code(127).says(install);
    }
    let unknown = home.task(&["spawn", "--agent=cluade", "x"]).code(2);
    unknown.says(r#"no agent is called "cluade"; there are claude, codex, gemini, opencode"#);

    let home = replaying("reply");
    let id = home.spawn_for("codex", &[]);
    home.command(&["task", "wait", &id]).env("PATH", home.dir()).finish().code(1).says(install);
    assert_eq!(home.show(&id)["state"], "resumable");
}

#[test]
fn the_settings_override_a_field_or_add_an_agent_that_is_still_recognised() {
    let settings = "agents.claude.ask_mode = 'auto'\nagents.mine.acp = ['codex-acp', '-a']";
    let home = replaying_with(settings, "shell reply");
    let id = home.task(&["spawn", "--agent=mine", "one", "--", "-b"]).passes().line();
    let denied = home.outcome(&id, 1);
    assert_eq!(
        (&denied["command"], &denied["agent"]),
        (&json!(["codex-acp", "-a", "-b"]), &json!("mine"))
    );
    assert_eq!(home.lines("ran"), [""; 0]);
    home.spawn_for("claude", &["--wait"]);
    assert_eq!(home.lines("ran"), ["touch a"]);

    let misspelt = Home::with_settings("[agents.claude]\naskmode = 'x'");
    misspelt.task(&["ls"]).code(1).says("line 2: unknown field `askmode`");
}

#[test]
fn doctor_lists_the_agents_that_it_finds() {
    let home = replaying("reply");
    let mut doctor = home.command(&["doctor", "--json"]);
    let findings = doctor.env("PATH", home.dir().join("bin")).finish().passes().json_lines();
    let agents = Vec::from_iter(findings.iter().filter(|it| it["check"] == "agent"));
    assert_eq!(agents.len(), 5);
    assert_has(
        &agents[0]["message"],
        "claude: claude-agent-acp for tasks; no claude for its terminal UI (npm",
    );
    assert!(!home.dir().join("requests").exists());
}

#[test]
fn claude_takes_a_system_prompt_in_either_of_its_ways() {
    let home = replaying("reply");
    home.spawn_for("claude", &["--wait", "--system-prompt=be brief"]);
    let expected = json!({"mode": "append", "content": [{"type": "text", "text": "be brief"}]});
    assert_eq!(home.requests("session/new")[0]["systemPrompt"], expected);

    let home = replaying("+0.49 reply");
    home.spawn_for("claude", &["--wait", "--system-prompt=be brief"]);
    assert_eq!(
        home.requests("session/new")[0]["_meta"],
        json!({"systemPrompt": {"append": "be brief"}})
    );
}

#[test]
fn gemini_takes_a_model_that_it_lists() {
    let home = replaying("reply");
    home.spawn_for("gemini", &["--wait", "--model=gemini-2.5-pro"]);
    assert_eq!(home.requests("session/set_model")[0]["modelId"], "gemini-2.5-pro");
    let failed = home.outcome(&home.spawn_for("gemini", &["--model=huge"]), 1);
    assert_has(&failed["error"], r#"it has no model "huge"; it has auto, gemini-2.5-pro"#);
}

#[test]
fn a_key_tells_apart_requests_that_allow_different_calls() {
    let home = replaying("reply");
    let id = home.spawn_for("claude", &["--key=k", "--allow=ls"]);
    assert_eq!(home.spawn_for("claude", &["--key=k", "--allow=ls"]), id);
    let other = ["spawn", "--json", "--agent=claude", "--key=k", "--allow=rm *", "one"];
    assert_eq!(home.task(&other).code(1).json()["error"]["code"], "key_conflict");
}

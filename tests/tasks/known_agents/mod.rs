//! Claude Code, Codex, Gemini and opencode, played back from what each really sent.
//!
//! The recordings are cut down to the fields that the protocol needs. `other` is no real agent: it
//! does what the protocol allows, or what agents get wrong.

mod audit;
mod failures;
mod leniency;
mod logins;
mod mcp;
mod permissions;
mod presets;

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;

const KNOWN: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

/// Each recording, with the program that plays it.
const RECORDINGS: [(&str, &str, &str); 5] = [
    ("claude", "claude-agent-acp", include_str!("claude.json")),
    ("codex", "codex-acp", include_str!("codex.json")),
    ("gemini", "gemini", include_str!("gemini.json")),
    ("opencode", "opencode", include_str!("opencode.json")),
    ("other", "other", include_str!("other.json")),
];

/// A home in which every agent is installed, and answers each prompt with the next line of scenes.
pub(crate) fn replaying(scenes: &str) -> Home {
    replaying_with("agent_retry_delay = '1ms'", scenes)
}

fn replaying_with(settings: &str, scenes: &str) -> Home {
    let home = Home::with_settings(&format!("{settings}\n[agents.other]\nacp = ['other']"));
    let write = |name: &str, text: &str| fs::write(home.dir().join(name), text).unwrap();
    fs::create_dir(home.dir().join("bin")).unwrap();
    write("replay.py", include_str!("replay.py"));
    write("scenes", scenes);
    for (name, program, recording) in RECORDINGS {
        write(&format!("{name}.json"), recording);
        let program = format!("bin/{program}");
        write(&program, &format!("#!/bin/sh\nexec python3 replay.py {name}\n"));
        fs::set_permissions(home.dir().join(program), PermissionsExt::from_mode(0o755)).unwrap();
    }
    home
}

impl Home {
    /// Spawns a task for that agent, with the prompt `one`.
    #[track_caller]
    fn spawn_for(&self, agent: &str, options: &[&str]) -> String {
        self.task(&[&["spawn", "--agent", agent], options, &["one"]].concat()).passes().line()
    }

    /// The parameters of each request for that method.
    fn requests(&self, method: &str) -> Vec<Value> {
        let requests = self.lines("requests").into_iter().map(|it| it.parse::<Value>().unwrap());
        requests.filter(|it| it["method"] == method).map(|it| it["params"].clone()).collect()
    }

    fn prompts(&self) -> Vec<Value> {
        self.requests("session/prompt").iter().map(|it| it["prompt"][0]["text"].clone()).collect()
    }

    /// Waits for that question of the task, and gives it.
    fn question(&self, task: &str, id: &str) -> Value {
        wait_for(id, || Some(self.show(task)["questions"][0].clone()).filter(|it| it["id"] == id))
    }
}

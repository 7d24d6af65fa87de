//! Many pieces of work at once: projects, marks, worktrees and alerts.

use super::{ESC, User, lines, tasks};
use crate::support::{Home, Sshd, program, wait_until};
use crate::tasks::worktrees::NEW_REPOSITORY;

const BLOCKED: &str = r"printf '\033]7501;state=blocked\007'";

#[test]
fn rows_are_grouped_by_project_and_old_ones_are_folded() {
    let home = Home::new();
    let scene = "mkdir shop blog; cd shop
        for n in 1 2 3 4 5; do exeunt task run --name job$n -- true; done
        cd ../blog; exeunt task spawn --background --name busy -- sleep 600";
    home.bash(scene).passes();
    let mut user = User::at_overview(&home);
    for text in [" shop\n", " blog\n", "busy", "job5"] {
        user.wait_text(text);
    }
    assert!(!user.text().contains("job1") && !user.text().contains("executor-"));
    user.press("f", "job1");
    user.type_in(b"f");
    user.wait_gone("job1");
}

#[test]
fn marked_rows_are_stopped_together() {
    let home = Home::new();
    home.start(&["--name", "kept"], "sleep 600");
    home.start(&["--name", "doomed-a"], "sleep 600");
    home.run(&["task", "spawn", "--background", "--name", "doomed-b", "--", "sleep", "600"])
        .passes();
    let mut user = User::at_overview(&home);
    for text in ["doomed-a", "doomed-b"] {
        user.wait_text(text);
    }
    user.type_in(b"/doomed\r");
    user.wait_gone("kept");
    user.press("  s", "Stop 2 rows");
    user.type_in(b"y");
    home.run(&["task", "wait", "doomed-b"]).code(1).says("cancelled");
    home.wait("doomed-a");
    assert_eq!(home.status("kept")["verdict"], "live");
}

#[test]
fn it_rings_for_a_blocked_worker_which_can_be_typed_into_or_attached_to() {
    let home = Home::new();
    let script = format!("echo ready; {}; {BLOCKED}; exec cat > heard", home.gate("block"));
    home.start_ready(&["--name", "w"], &script);
    let mut user = User::at_overview(&home);
    user.wait_text("ready");
    assert!(!user.received.contains(&b'\x07'));
    home.open("block");
    user.until("the title and the bell", |it| {
        String::from_utf8_lossy(&it.received).contains("\x1b]2;(1) exeunt\x1b\\\x07")
    });
    user.press("i", "stop typing");
    user.type_in(b"quit\r");
    wait_until("the typing", || lines(&home, "heard") == ["quit"]);
    user.press("\x11", "Enter attach");
    user.type_in(b"\r");
    user.wait_gone("Enter attach");
    user.wait_text("quit");
    user.type_in(b"attached\r");
    wait_until("the typing", || lines(&home, "heard").len() == 2);
}

#[test]
fn a_worker_is_started_in_a_worktree_and_its_diff_is_shown() {
    let Some(_) = program("git") else { return };
    let home = Home::new();
    home.bash(NEW_REPOSITORY).passes();
    let mut user = User::in_chat(&home);
    user.press("/run --name w --worktree w -- sh -c 'echo novelty > a.txt'\r", "started w");
    home.wait("w");
    user.press("v", "+novelty");
}

#[test]
fn a_task_is_started_in_a_worktree_and_its_reply_is_markdown() {
    let Some(_) = program("git").and(program("python-acp")) else { return };
    let home = Home::new();
    home.bash(NEW_REPOSITORY).passes();
    let agent = home.dir().join("agent.py");
    std::fs::write(&agent, include_str!("../tasks/agent.py")).unwrap();
    let mut user = User::in_chat(&home);
    user.type_in(
        format!("/new --worktree fix --acp -- python-acp {}\r", agent.display()).as_bytes(),
    );
    user.wait_text("in the new worktree fix");
    user.press("say it is **very** `good`\r", "it is very good");
    assert!(tasks(&home)[0]["workspace"].as_str().unwrap().ends_with("/fix"));
    user.press(ESC, "n new");
}

#[test]
fn a_remote_tasks_question_is_answered() {
    let Some((sshd, python)) = Sshd::start().zip(program("python-acp")) else { return };
    std::fs::write(sshd.far.dir().join("agent.py"), include_str!("../tasks/agent.py")).unwrap();
    let home = sshd.client();
    let spawn = "task spawn --on box --name far --background --acp --approve prompt".split(' ');
    let agent = ["permit deploy", "--", python.to_str().unwrap(), "agent.py"];
    home.run(&Vec::from_iter(spawn.chain(agent))).passes();
    let mut user = User::at_overview(&home);
    user.wait_row(&["◆ asks", "far", "box"]);
    user.press("\r", "y allow");
    user.press("y", "allow_once");
}

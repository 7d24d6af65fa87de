//! Worktrees, through a real `git`.

use std::path::PathBuf;

use super::*;

/// Makes the current directory a repository with two commits.
pub(crate) const NEW_REPOSITORY: &str = r"set -e
    git config --global user.name test; git config --global user.email test@example.org
    git init -q -b main .
    printf '/*\n!/*.txt\n' > .git/info/exclude
    for n in 1 2; do echo $n > version.txt; git add version.txt; git commit -qm $n; done";

fn in_repository(settings: &str) -> Option<Home> {
    program("git")?;
    let home = Home::with_settings(settings);
    home.bash(NEW_REPOSITORY).passes();
    Some(home)
}

impl Home {
    /// Runs a script to its end as a task in a worktree of its name, and gives that directory.
    #[track_caller]
    fn in_worktree(&self, name: &str, args: &[&str], script: &str) -> PathBuf {
        self.spawn(&[&["--name", name, "--worktree", name], args].concat(), script);
        self.outcome(name, 0)["workspace"].as_str().unwrap().into()
    }

    #[track_caller]
    fn assert_no_worktree(&self) {
        assert_eq!(self.bash("git worktree list | wc -l").line(), "1");
        assert_eq!(self.task(&["ls", "--json"]).passes().text(), "");
    }

    fn branches(&self) -> String {
        self.bash("echo $(git branch --format '%(refname:short)')").passes().line()
    }
}

#[test]
fn a_diff_has_commits_changes_and_new_files_since_the_base() {
    let Some(home) = in_repository("") else { return };
    let script = "echo committed > a.txt; git add a.txt; git commit -qm a
        echo changed >> version.txt; echo new > b.txt";
    let dir = home.in_worktree("w", &["--base", "HEAD~"], script);
    let diff = home.run(&["diff", "w"]).passes().text();
    let changes =
        diff.lines().filter(|it| it.starts_with(['+', '-']) && !it[1..].starts_with(['+', '-']));
    assert_eq!(Vec::from_iter(changes), ["+committed", "+new", "+changed"]);
    let status = home.bash(&format!("git -C {dir:?} status --porcelain")).text();
    assert_eq!(status, " M version.txt\n?? b.txt\n", "the diff changed the index");
    assert_eq!(home.lines("version.txt"), ["2"]);
}

#[test]
fn listed_files_are_copied_and_only_the_users_set_up_runs() {
    let setup = r#"worktree_setup = ["sh", "-c", "cat .env > seen"]"#;
    let Some(home) = in_repository(setup) else { return };
    home.bash("echo KEY=1 > .env; echo x > other; echo .env > .worktreeinclude").passes();
    let dir = home.in_worktree("w", &[], "true");
    assert_eq!(fs::read_to_string(dir.join("seen")).unwrap(), "KEY=1\n");
    assert!(!dir.join("other").exists());
}

#[test]
fn unsaved_work_is_removed_only_with_force() {
    let Some(home) = in_repository("") else { return };
    // No two worktrees make the same commit.
    let commit = "pwd > a.txt; git add a.txt; git commit -qm a";
    let detached = format!("git checkout -q --detach; {commit}");
    let kinds = [
        ("changed", "echo x >> version.txt"),
        ("new", "echo x > new.txt"),
        ("committed", commit),
        ("detached", &detached),
    ];
    let dirs = kinds.map(|(name, script)| home.in_worktree(name, &[], script));
    let clean = home.in_worktree("clean", &[], "true");
    for (name, _) in kinds {
        let refused = home.task(&["rm", "--json", "--worktree", name]).code(1);
        assert_eq!(refused.json()["error"]["code"], "unsaved_work", "{name}");
    }
    home.run(&["prune"]).says("--force");
    assert!(!clean.exists() && dirs.iter().all(|dir| dir.join("version.txt").exists()));

    home.bash("git merge -q committed").passes();
    home.task(&["rm", "--worktree", "committed"]).passes();
    home.task(&["rm", "--worktree", "--force", "changed", "new", "detached"]).passes();
    home.assert_no_worktree();
    assert_eq!(home.branches(), "main");
}

#[test]
fn a_worker_has_a_worktree_too_which_stays_while_it_runs() {
    let Some(home) = in_repository("") else { return };
    home.start_ready(&["--name", "w", "--worktree", "w"], "echo x > a.txt; echo ready; sleep 600");
    assert!(home.run(&["diff", "w"]).passes().text().contains("+x"));
    home.run(&["rm", "--worktree", "--force", "w"]).code(1);
    home.run(&["stop", "w"]).passes();
    home.run(&["rm", "--worktree", "w"]).code(1).says("--force");
    home.run(&["rm", "--worktree", "--force", "w"]).passes();
    home.assert_no_worktree();
}

#[test]
fn eight_spawns_at_once_all_succeed() {
    let Some(home) = in_repository("") else { return };
    in_parallel(8, 8, |n| drop(home.in_worktree(&format!("w{n}"), &[], "test -e version.txt")));
    assert_eq!(home.branches(), "main w0 w1 w2 w3 w4 w5 w6 w7");
}

#[test]
fn a_spawn_that_is_refused_leaves_nothing() {
    let Some(home) = in_repository("") else { return };
    let spawn = |args: &[&str]| home.task(&[&["spawn"], args, &["--", "true"]].concat());
    home.bash("git branch taken").passes();
    spawn(&["--worktree", "taken"]).code(1).says("exists");
    spawn(&["--worktree", "w", "--base", "nope"]).code(1).says("nope");
    spawn(&["--worktree", "w", "--base=--orphan"]).code(1).says("--orphan");
    spawn(&["--worktree", "w", "--group", "nope"]).code(1).says("nope");
    spawn(&["--worktree", "w", "--cwd", "/proc"]).code(1).says("repository");
    for name in ["--worktree=../out", "--worktree=-f", "--worktree=/tmp/x"] {
        spawn(&[name]).code(2);
    }
    home.assert_no_worktree();
    assert_eq!(home.branches(), "main taken");
}

#[test]
fn a_hook_that_hangs_is_ended_and_leaves_nothing() {
    let hangs = "#!/bin/sh\\nexec sleep 600\\n";
    let hook =
        format!("printf '{hangs}' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout");
    for (setup, prepare) in [("worktree_setup = ['sleep', '600']", "true"), ("", &hook)] {
        let Some(home) =
            in_repository(&format!("worktree_timeout = '5s'\nhook_timeout = '5s'\n{setup}"))
        else {
            return;
        };
        home.bash(prepare).passes();
        home.task(&["spawn", "--worktree", "w", "--", "true"]).code(1).says("5s");
        home.wait_until_nothing_runs();
        home.assert_no_worktree();
        assert_eq!(home.branches(), "main");
    }
}

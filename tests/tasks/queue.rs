//! Groups, needs and retries.

use super::*;

impl Home {
    fn group(&self, args: &[&str]) -> Ran {
        self.run(&[&["group"], args].concat())
    }

    /// Spawns a named task that notes its start and its end in `runs`, and between them waits for the
    /// gate of its name. It fails if there is a file `NAME.fails`.
    #[track_caller]
    fn queue(&self, name: &str, args: &[&str]) -> String {
        let gate = self.gate(name);
        let script =
            format!("echo +{name} >> runs; {gate}; echo -{name} >> runs; ! test -e {name}.fails");
        self.spawn(&[&["--name", name], args].concat(), &script)
    }

    #[track_caller]
    fn wait_for_run(&self, line: &str) {
        wait_until(line, || self.lines("runs").iter().any(|it| it == line));
    }

    fn most_at_once(&self) -> i32 {
        let running = self.lines("runs").into_iter().scan(0, |running, line| {
            *running += if line.starts_with('+') { 1 } else { -1 };
            Some(*running)
        });
        running.max().unwrap_or(0)
    }

    /// Kills the processes that hold a queued task.
    #[track_caller]
    fn lose(&self, task: &str) {
        let locks = ["standby", "waiter"].map(|it| format!("{task}/{it}-lock"));
        wait_until("the task to be lost", || {
            let holds = |it: &Process| {
                it.descriptors().iter().any(|to| locks.iter().any(|lock| to.ends_with(lock)))
            };
            self.processes().into_iter().filter(holds).for_each(Process::kill);
            self.show(task)["lost"] == true
        });
    }
}

fn with_group(parallel: &str) -> Home {
    let home = Home::new();
    home.group(&["set", "g", "--parallel", parallel]).passes();
    home
}

#[test]
fn a_group_runs_no_more_than_its_limit() {
    let home = with_group("2");
    let names = ["a", "b", "c", "d", "e", "f"];
    in_parallel(6, 6, |n| drop(home.queue(names[n], &["--group", "g"])));
    for ended in 0..names.len() {
        let started = |runs: &[String]| runs.iter().filter(|it| it.starts_with('+')).count();
        wait_until("the slots to fill", || started(&home.lines("runs")) >= (ended + 2).min(6));
        let group = home.group(&["ls", "--json"]).passes().json();
        assert_eq!(group["queued"], 4_usize.saturating_sub(ended), "{group}");
        let next = home.lines("runs").into_iter().filter(|it| it.starts_with('+')).nth(ended);
        let next = &next.unwrap()[1..];
        home.open(next);
        home.outcome(next, 0);
    }
    assert_eq!((home.most_at_once(), home.lines("runs").len()), (2, 12));
    home.assert_tidy();
}

#[test]
fn a_paused_group_starts_nothing_and_then_goes_by_priority_and_age() {
    let home = with_group("1");
    home.group(&["pause", "g"]).passes();
    for (name, priority) in [("low", "-1"), ("old", "0"), ("high", "5"), ("new", "0")] {
        home.open(name);
        home.queue(name, &["--group", "g", &format!("--priority={priority}")]);
    }
    assert_eq!(home.show("high")["state"], "queued");
    home.group(&["rm", "g"]).code(1).says("unfinished");
    assert!(home.lines("runs").is_empty());
    home.group(&["resume", "g"]).passes();
    home.outcome("low", 0);
    assert_eq!(home.lines("runs").join(" "), "+high -high +old -old +new -new +low -low");
    home.group(&["rm", "g"]).passes();
}

#[test]
fn a_higher_limit_starts_more_and_a_cancel_frees_a_slot() {
    let home = with_group("1");
    for name in ["a", "b", "c", "d"] {
        home.queue(name, &["--group", "g"]);
    }
    home.group(&["set", "g", "--parallel", "2"]).passes();
    for line in ["+a", "+b"] {
        home.wait_for_run(line);
    }
    home.task(&["cancel", "c", "a"]).passes();
    home.wait_for_run("+d");
    assert!(!home.lines("runs").contains(&"+c".to_owned()));
}

#[test]
fn a_task_runs_only_when_all_of_its_needs_have_succeeded() {
    let home = Home::new();
    for name in ["a", "b"] {
        home.queue(name, &["--background"]);
    }
    home.open("both");
    home.queue("both", &["--needs", "a,b"]);
    home.open("a");
    home.outcome("a", 0);
    let both = home.show("both");
    assert_eq!((&both["state"], &both["waits_for"][0]), (&"queued".into(), &home.show("b")["id"]));
    home.task(&["rm", "a"]).code(1).says("is needed");
    home.open("b");
    home.outcome("both", 0);
    assert_eq!(home.lines("runs")[4..], ["+both", "-both"]);
    home.assert_tidy();
}

#[test]
fn a_task_fails_without_running_when_a_need_fails() {
    let home = Home::new();
    for it in ["build.fails", "test", "ship"] {
        home.open(it);
    }
    let build = home.queue("build", &["--background"]);
    home.queue("test", &["--needs", "build"]);
    let ship = home.queue("ship", &["--needs", "test"]);
    home.open("build");
    assert_has(&home.outcome("ship", 1)["error"], "test");
    assert_has(&home.outcome("test", 1)["error"], "build");
    assert_eq!(home.lines("runs"), ["+build", "-build"]);

    fs::remove_file(home.dir().join("build.fails")).unwrap();
    assert_eq!(home.task(&["retry", "build"]).passes().text().lines().count(), 3);
    assert_eq!(home.outcome("ship", 0)["retry_of"], ship);
    assert_eq!(home.lines("runs")[2..].join(" "), "+build -build +test -test +ship -ship");
    assert_eq!(home.show(&build)["state"], "failed");
    home.task(&["retry", "build"]).code(1).says("succeeded");
    home.assert_tidy();
}

#[test]
fn a_need_may_build_the_program() {
    let home = Home::new();
    let build = format!("{}; printf '#!/bin/sh\\necho built' > app; chmod +x app", home.gate("go"));
    home.spawn(&["--name", "build", "--background"], &build);
    home.task(&["spawn", "--needs", "build", "--", "no-such-program"]).code(127);
    home.task(&["spawn", "--name", "app", "--needs", "build", "--", "./app"]).passes();
    home.open("go");
    assert_eq!(home.outcome("app", 0)["result"], "built\n");
}

#[test]
fn a_need_that_is_cancelled_fails_the_task_too() {
    let home = Home::new();
    home.queue("a", &["--background"]);
    home.queue("b", &["--needs", "a"]);
    home.task(&["cancel", "a"]).passes();
    assert_has(&home.outcome("b", 1)["error"], "cancelled");
    home.queue("late", &["--needs", "a"]);
    home.outcome("late", 1);
    assert!(home.lines("runs").iter().all(|it| it == "+a"));
}

#[test]
fn attempts_come_before_the_terminal_record_and_their_output_is_kept() {
    let home = Home::new();
    let script = "echo >> tries; n=$(wc -l < tries); echo try $n; echo noise $n >&2; test $n = 2";
    let task = home.spawn(&["--retry", "1", "--background"], script);
    assert_eq!(home.outcome(&task, 0)["retried"], 1);
    home.assert_tidy();
    let logs = home.task(&["logs", &task]).passes();
    assert_eq!((&*logs.text(), &*logs.stderr), ("try 1\ntry 2\n", "noise 1\nnoise 2\n"));
    let hopeless = home.spawn(&["--retry", "1"], "echo >> more; false");
    home.outcome(&hopeless, 1);
    assert_eq!(home.lines("more").len(), 2);
}

#[test]
fn a_slot_outlives_the_death_of_any_process() {
    let home = with_group("1");
    let [first, second, _] = ["a", "b", "c"].map(|name| home.queue(name, &["--group", "g"]));
    home.wait_for_run("+a");
    home.lose(&second);
    home.executor(&first).kill();
    // The turn of `a` runs on with no executor, so it keeps its slot.
    assert_eq!(home.show("c")["state"], "queued");
    for gate in ["a", "b", "c"] {
        home.open(gate);
    }
    home.outcome("c", 0);
    assert_eq!(home.lines("runs").join(" "), "+a -a +c -c");
    assert_eq!(home.show("a")["state"], "succeeded");

    assert_eq!(home.show("b")["lost"], true);
    home.run(&["resume"]).passes().says("environment");
    home.outcome("b", 0);
    assert_eq!((home.most_at_once(), home.lines("runs").len()), (1, 6));
}

#[test]
fn a_parent_that_waits_lends_its_slot() {
    let home = with_group("1");
    let child = "exeunt task run --group g -- echo";
    let parent = home.spawn(&["--group", "g"], &format!("{child} one && {child} two"));
    assert_eq!(home.outcome(&parent, 0)["result"], "one\ntwo\n");
    let leaving = home.spawn(&["--group", "g"], "exeunt task spawn --group g -- touch late");
    home.outcome(&leaving, 0);
    assert!(home.dir().join("late").exists());
    home.assert_tidy();
}

#[test]
fn a_queued_task_has_the_environment_of_its_spawn_which_is_not_on_disk() {
    let home = with_group("1");
    let spawn = |name: &str| {
        let script = format!("echo $SECRET > {name}");
        let args = ["task", "spawn", "--name", name, "--group", "g", "--", "sh", "-c", &script];
        home.command(&args).env("SECRET", format!("hunter-{name}")).finish().passes().line()
    };
    home.group(&["pause", "g"]).passes();
    let [.., lost] = ["a", "b", "c"].map(spawn);
    home.lose(&lost);
    home.command(&["task", "resume", "c"]).env("SECRET", "hunter-2").finish().passes();
    let waiter = home.command(&["task", "wait", "a"]).env("SECRET", "the waiter's").begin();
    home.bash("! grep -r -D skip hunter- state").passes();
    home.group(&["resume", "g"]).passes();
    waiter.finish().passes();
    home.task(&["wait", "b", "c"]).passes();
    assert_eq!(
        ["a", "b", "c"].map(|it| home.lines(it).concat()),
        ["hunter-a", "hunter-b", "hunter-2"]
    );
    home.bash("! grep -r -D skip hunter- state").passes();
}

#[test]
fn a_queued_task_ends_at_its_deadline() {
    let home = with_group("1");
    home.group(&["pause", "g"]).passes();
    home.queue("late", &["--group", "g", "--deadline", "1s"]);
    wait_until("it to fail with nobody waiting", || home.show("late")["state"] == "failed");
    assert!(home.lines("runs").is_empty());
}

#[test]
fn an_unknown_need_or_group_makes_nothing() {
    let home = with_group("1");
    let spawn = |args: &[&str]| home.task(&[&["spawn"], args, &["--", "true"]].concat());
    spawn(&["--group", "nope"]).code(1).says("nope");
    spawn(&["--group", "g", "--needs", "nope"]).code(1).says("nope");
    spawn(&["--name", "../x"]).code(2);
    home.group(&["set", "../x", "--parallel", "1"]).code(2);
    assert_eq!(home.task(&["ls", "--json"]).passes().text(), "");
    home.assert_tidy();
}

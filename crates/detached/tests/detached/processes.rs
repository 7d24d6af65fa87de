//! What only a whole process shows: its stderr, its panic hook, its log file and its status.

use std::process::{self, Command};
use std::{env, fs, thread};

use exeunt_detached::{Handlers, Owner, Root, ignore, install_panic_hook, report};
use exeunt_error_boundary::Sink;
use tempfile::TempDir;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::hostile::Fault;
use crate::runtimes::runtime;
use crate::support::{Fallible, LONG, join};

const IS_CHILD: &str = "DETACHED_TEST_CHILD";

struct Ran {
    status: i32,
    stderr: Vec<String>,
    directory: TempDir,
}

/// Runs the calling test again as a process, in which this runs `main` and exits with its status.
fn run(main: impl Future<Output = u8>) -> Ran {
    if env::var_os(IS_CHILD).is_some() {
        process::exit(runtime().block_on(main).into());
    }
    let directory = TempDir::new().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
    command.env(IS_CHILD, "1").env_remove("RUST_BACKTRACE").current_dir(&directory);
    command.env("QUIET_LOG_LEVEL", "off");
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap().lines().map(str::to_owned).collect();
    Ran { status: output.status.code().unwrap(), stderr, directory }
}

#[test]
fn with_no_subscriber_failures_go_to_stderr() {
    let ran = run(async {
        let (root, owner) = (Root::start("app"), Owner::new("server"));
        let runner = owner.runner().with_context("worker\n7");
        runner.run_detached("stopped", |_| Fault::Cancellation.later());
        runner.run_detached("save\nit", |_| Fault::Plain.later());
        join(&owner).await;
        ignore(Fault::Plain.trigger::<()>(), "it does not matter");
        report(Fault::Plain.trigger::<()>(), "tidying");
        root.exit(9).await.status()
    });
    let failed = r#"ERROR save\nit failed: boom owner="server" context="worker\n7""#;
    assert_eq!(ran.stderr, [failed, "WARN tidying failed: boom"]);
    assert_eq!(ran.status, 9);
}

#[test]
fn a_failure_that_a_filter_drops_goes_to_stderr() {
    struct Printer;
    impl<S: Subscriber> Layer<S> for Printer {
        fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
            event.record(&mut |_: &_, value: &dyn std::fmt::Debug| eprintln!("taken: {value:?}"));
        }
    }
    async fn fail_under(subscriber: impl Subscriber + Send + Sync, label: &'static str) {
        let _default = tracing::subscriber::set_default(subscriber);
        let owner = Owner::new("app");
        owner.runner().run_detached(label, |_| Fault::Plain.later()).finished().await;
    }
    let ran = run(async {
        let registry = tracing_subscriber::registry;
        let only = |target| Targets::new().with_target(target, Level::INFO);
        fail_under(registry().with(Printer).with(only("myapp")), "global").await;
        fail_under(registry().with(Printer.with_filter(only("myapp"))), "per layer").await;
        fail_under(registry(), "no layer").await;
        fail_under(registry().with(Printer).with(only("exeunt_detached")), "wanted").await;
        0
    });
    let printed = ["global", "per layer", "no layer"];
    let printed = printed.map(|label| format!(r#"ERROR {label} failed: boom owner="app""#));
    assert_eq!(ran.stderr[..3], printed);
    assert_eq!(ran.stderr[3..], ["taken: wanted failed: boom", r#"taken: "app""#]);
}

#[test]
fn a_sink_that_is_turned_off_keeps_failures_off_stderr() {
    let ran = run(async {
        Sink::new("quiet").install().unwrap();
        report(Fault::Plain.trigger::<()>(), "tidying");
        5
    });
    assert_eq!((ran.status, ran.stderr), (5, vec![]));
}

#[test]
fn a_subscriber_that_panics_loses_neither_the_line_nor_the_handler() {
    struct Broken;
    impl<S: Subscriber> Layer<S> for Broken {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            Fault::Panic.trigger().unwrap()
        }
    }
    let ran = run(async {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Broken))
            .unwrap();
        let owner = Owner::new("app");
        let handlers = Handlers::on_result(|()| ()).on_error(|_| eprintln!("on_error"));
        owner.runner().run_owned("job", |_| Fault::Plain.later(), handlers).finished().await;
        0
    });
    assert_eq!(ran.stderr, [r#"ERROR job failed: boom owner="app""#, "on_error"]);
}

#[test]
fn with_the_hook_a_panic_outside_any_work_is_one_line_too() {
    let ran = run(async {
        install_panic_hook();
        thread::scope(|scope| scope.spawn(|| panic!("stray")).join().is_err().into())
    });
    let [line] = &ran.stderr[..] else { panic!("{:?}", ran.stderr) };
    assert!(line.starts_with(concat!("ERROR unguarded code panicked at ", file!())), "{line}");
    assert!(line.ends_with(": stray") && ran.status == 1);
}

#[test]
fn a_pump_that_panics_is_one_labelled_diagnostic_and_the_exit_is_still_recorded() {
    async fn pump() -> Fallible {
        panic!("injected")
    }
    let ran = run(async {
        Sink::new("keeper").directory("logs").install().unwrap();
        install_panic_hook();
        let (root, owner) = (Root::start("keeper"), Owner::new("worker"));
        owner.runner().run_detached("output pump", |_| pump());
        root.on_exit("drain", LONG, async move { owner.join(LONG).await });
        root.on_flush("receipt", LONG, async { fs::write("receipt", "7") });
        root.exit(7).await.status()
    });
    assert_eq!(ran.status, 7);
    assert_eq!(fs::read_to_string(ran.directory.path().join("receipt")).unwrap(), "7");
    let [shown] = &ran.stderr[..] else { panic!("{:?}", ran.stderr) };
    let failed = shown.strip_prefix("keeper: error: ").unwrap();
    assert!(failed.starts_with(concat!("output pump failed: panicked at ", file!())), "{failed}");
    assert!(failed.ends_with(r#": injected owner="worker""#), "{failed}");

    let mut files = fs::read_dir(ran.directory.path().join("logs")).unwrap().flatten();
    let log = files.find(|file| file.path().extension().is_some_and(|end| end == "log")).unwrap();
    let log = fs::read_to_string(log.path()).unwrap();
    let bodies: Vec<_> = log.lines().map(|line| line.split_once(": ").unwrap().1).collect();
    assert_eq!(bodies, ["keeper started", failed, "keeper exited with status 7"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_cannot_start_is_an_error_for_the_caller_and_leaves_no_work() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let ran = run(async {
        let (owner, before) = (Owner::new("app"), getrlimit(Resource::As));
        setrlimit(Resource::As, Rlimit { current: Some(0), ..before }).unwrap();
        let started = owner.runner().run_thread("job", |_| Fault::Plain.trigger());
        let waited_for = exeunt_detached::on_thread("job", || Fallible::Ok(())).await;
        setrlimit(Resource::As, before).unwrap();
        assert!(started.is_err() && waited_for.is_err() && owner.list().is_empty());
        3
    });
    assert_eq!((ran.status, ran.stderr), (3, vec![]));
}

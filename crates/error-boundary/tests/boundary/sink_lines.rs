//! What the sink writes, and where. Its subscriber is global, so each test is a process.

use std::error::Error;
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;
use std::{env, fs, mem};

use exeunt_error_boundary::{Sink, SinkError, SinkHandle};
use tracing::{debug, error, info, trace, warn};
use tracing_subscriber::layer::SubscriberExt;

use crate::hostile;
use crate::program::{Program, entries, listing};

pub(crate) fn sink() -> Sink {
    Sink::new("my-app").directory("logs")
}

pub(crate) fn install() -> SinkHandle {
    sink().install().unwrap()
}

fn one_of_each_level() {
    trace!("t");
    debug!("d");
    info!("i");
    warn!("w");
    error!("e");
}

#[test]
fn the_file_gets_info_and_above_and_stderr_gets_warn_and_above() {
    let ran = Program::of(|| {
        install();
        one_of_each_level();
    })
    .run();
    assert_eq!(entries(ran.log()), ["INFO i", "WARN w", "ERROR e"]);
    assert_eq!(ran.stderr, "my-app: warning: w\nmy-app: error: e\n");
}

#[test]
fn a_line_has_its_time_level_pid_target_message_and_fields() {
    let ran = Program::of(|| {
        install();
        tracing::info_span!("unseen", secret = 1).in_scope(|| {
            info!(target: "net", port = 80, host = "a b", "listening on {}", "all");
        });
        info!(target: "net", only = true);
    })
    .run();
    let log = fs::read_to_string(ran.log()).unwrap();
    let (times, lines): (Vec<_>, Vec<_>) = log.lines().map(|l| l.split_once(' ').unwrap()).unzip();
    let heading = format!(" INFO {} net:", ran.pid);
    let listening = format!(r#"{heading} listening on all port=80 host="a b""#);
    assert_eq!(lines, [listening, format!("{heading} only=true")]);
    let age = SystemTime::now().duration_since(humantime::parse_rfc3339(times[0]).unwrap());
    assert!(age.unwrap_or_default().as_secs() < 24 * 60 * 60);
}

#[test]
fn the_level_variable_sets_what_is_written() {
    let both = "my-app: warning: w\nmy-app: error: e\n";
    let cases: [(_, &[_], _); 4] = [
        ("debug", &["DEBUG d", "INFO i", "WARN w", "ERROR e"], both),
        ("", &["INFO i", "WARN w", "ERROR e"], both),
        ("ERROR", &["ERROR e"], "my-app: error: e\n"),
        ("off", &[], ""),
    ];
    for (level, in_file, on_stderr) in cases {
        let program = Program::of(|| {
            install();
            one_of_each_level();
        });
        let ran = program.env("MY_APP_LOG_LEVEL", level).run();
        assert_eq!(if ran.log().exists() { entries(ran.log()) } else { vec![] }, in_file);
        assert_eq!(ran.stderr, on_stderr);
    }
}

#[test]
fn a_bad_level_is_refused_by_the_name_of_its_variable() {
    let program = Program::of(|| eprint!("{}", sink().install().unwrap_err()));
    let refusal = program.env("MY_APP_LOG_LEVEL", "loud").run().stderr;
    assert_eq!(refusal, "MY_APP_LOG_LEVEL must be one of off, error, warn, info, debug and trace");
}

#[test]
fn the_log_variable_names_another_file_or_none() {
    for (setting, files) in [("mine.txt", &["mine.txt"][..]), ("off", &[]), ("", &["logs"])] {
        let program = Program::of(|| {
            let sink = install();
            info!("i");
            warn!("w");
            sink.flush().unwrap();
        });
        let ran = program.env("MY_APP_LOG", setting).run();
        assert_eq!(listing(ran.path(".")), files);
        assert_eq!(ran.stderr, "my-app: warning: w\n");
        if setting == "mine.txt" {
            assert_eq!(entries(ran.path(setting)), ["INFO i", "WARN w"]);
        }
    }
}

#[test]
fn nothing_is_made_before_the_first_line() {
    let ran = Program::of(|| {
        let sink = install();
        debug!("below the level");
        sink.flush().unwrap();
    })
    .run();
    assert!(listing(ran.path(".")).is_empty());
}

#[test]
fn files_and_directories_are_private_whatever_the_umask() {
    let ran = Program::of(|| {
        rustix::process::umask(rustix::fs::Mode::empty());
        Sink::new("my-app").directory("state/logs").install().unwrap();
        warn!("w");
    })
    .run();
    let mode = |path: &str| fs::metadata(ran.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["state", "state/logs"].map(mode), [0o700; 2]);
    let files = listing(ran.path("state/logs"));
    let modes: Vec<_> = files.iter().map(|file| mode(&format!("state/logs/{file}"))).collect();
    assert_eq!(modes, [0o600; 3], "{files:?}");
}

#[test]
fn the_file_does_not_move_with_the_working_directory() {
    let ran = Program::of(|| {
        install();
        fs::create_dir("elsewhere").unwrap();
        env::set_current_dir("elsewhere").unwrap();
        info!("i");
    })
    .run();
    assert_eq!(entries(ran.log()), ["INFO i"]);
}

#[test]
fn no_value_can_forge_a_line() {
    const FORGERY: &str = "x\r\n2030-01-01T00:00:00.000Z ERROR 1 app: forged\x1b[2J\u{2028}";
    let ran = Program::of(|| {
        install();
        let error = std::io::Error::other(FORGERY);
        warn!("{FORGERY}");
        warn!(target: FORGERY, "target");
        warn!({ FORGERY } = 1, "name");
        warn!(text = FORGERY, shown = %FORGERY, error = &error as &dyn Error, "values");
    })
    .run();
    for text in [fs::read_to_string(ran.log()).unwrap(), ran.stderr] {
        assert_eq!(text.lines().count(), 4, "{text}");
        assert!(!text.contains(['\r', '\x1b', '\u{2028}']), "{text}");
    }
}

#[test]
fn every_hostile_value_in_every_position_gives_one_bounded_line() {
    let ran = Program::of(|| {
        install();
        for (value, _) in hostile::errors() {
            warn!("{value}");
            warn!(%value, "shown");
            warn!(?value, "debugged");
            warn!(error = &value as &dyn Error, "described");
            warn!(a = %value, b = ?value, c = %value, "{value}");
            mem::forget(value);
        }
    })
    .run();
    let log = fs::read_to_string(ran.log()).unwrap();
    let values = hostile::errors().into_iter().map(mem::forget).count();
    assert_eq!(log.lines().count(), 5 * values);
    assert!(log.lines().all(|line| line.len() < 8192 && !line.contains(char::is_control)));
    assert!(log.contains(r#"described error="bad: <source panicked>""#));
    assert!(log.contains("debugged value=<formatter panicked>"));
}

#[test]
fn a_huge_message_does_not_crowd_out_the_fields() {
    let ran = Program::of(|| {
        install();
        let huge = "x".repeat(1 << 20);
        info!(id = 7, first = %huge, second = %huge, "{huge}");
    })
    .run();
    let (message, field) = ("x".repeat(5120), "x".repeat(2048 - " id=7 first=".len()));
    assert_eq!(
        entries(ran.log()),
        [format!("INFO {message}<truncated> id=7 first={field}<truncated>")]
    );
}

#[test]
fn a_value_may_log_while_it_is_being_formatted() {
    let ran = Program::of(|| {
        install();
        let chatty = std::fmt::from_fn(|f| {
            info!("inner");
            f.write_str("outer")
        });
        info!("{chatty}");
    })
    .run();
    assert_eq!(entries(ran.log()), ["INFO inner", "INFO outer"]);
}

#[test]
fn stderr_can_be_muted_for_a_while() {
    let ran = Program::of(|| {
        let sink = install();
        sink.mute_stderr(true);
        warn!("while drawing");
        sink.mute_stderr(false);
        warn!("afterwards");
    })
    .run();
    assert_eq!(entries(ran.log()), ["WARN while drawing", "WARN afterwards"]);
    assert_eq!(ran.stderr, "my-app: warning: afterwards\n");
}

#[test]
fn stderr_can_be_left_out() {
    let ran = Program::of(|| {
        sink().stderr(false).install().unwrap();
        error!("e");
    })
    .run();
    assert_eq!((entries(ran.log()), &*ran.stderr), (vec!["ERROR e".to_owned()], ""));
}

#[test]
fn as_a_layer_it_keeps_its_level_to_itself() {
    let ran = Program::of(|| {
        let (quiet, _) = sink().into_layer().unwrap();
        let (verbose, _) = Sink::new("other").stderr(false).into_layer().unwrap();
        let subscriber = tracing_subscriber::registry().with(verbose).with(quiet);
        tracing::subscriber::set_global_default(subscriber).unwrap();
        debug!("d");
        info!("i");
        assert!(matches!(sink().install(), Err(SinkError::AlreadyInstalled)));
    });
    let ran = ran.env("OTHER_LOG", "other.log").env("OTHER_LOG_LEVEL", "debug").run();
    assert_eq!(entries(ran.log()), ["INFO i"]);
    assert_eq!(entries(ran.path("other.log")), ["DEBUG d", "INFO i"]);
}

#[test]
fn once_installed_what_nobody_wants_is_not_even_evaluated() {
    Program::of(|| {
        Sink::new("my-app").install().unwrap();
        assert!(tracing::enabled!(tracing::Level::WARN));
        assert!(!tracing::event_enabled!(tracing::Level::INFO));
        assert!(tracing::error_span!("unseen").is_disabled());
    })
    .run();
}

#[cfg(target_os = "linux")]
#[test]
fn the_sink_has_no_thread_and_holds_no_descriptor() {
    Program::of(|| {
        let held = || ["/proc/self/task", "/proc/self/fd"].map(listing);
        let before = held();
        install();
        one_of_each_level();
        assert_eq!(held(), before);
    })
    .run();
}

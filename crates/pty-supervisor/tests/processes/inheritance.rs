//! A process starts clean, whatever state its caller is in.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use exeunt_pty_supervisor::*;

use crate::fixture::*;

fn on_both(spec: Spec) -> [Spec; 2] {
    [spec.clone().pty(Size::default(), Mode::Canonical), spec]
}

#[tokio::test]
async fn no_signal_is_ignored_or_blocked() {
    let set_up = "$SIG{$_} = 'IGNORE' for qw(INT PIPE HUP RTMAX); \
                  sigprocmask(SIG_BLOCK, POSIX::SigSet->new(SIGTERM))";
    if alone("inheritance::no_signal_is_ignored_or_blocked", set_up) {
        for spec in on_both(Spec::new("grep").args(["-E", "Sig(Ign|Blk)", "/proc/self/status"])) {
            let zero = "0".repeat(16);
            assert_eq!(output_of(spec).await, format!("SigBlk:\t{zero}\nSigIgn:\t{zero}\n"));
        }
    }
}

#[tokio::test]
async fn only_three_descriptors_are_open_with_or_without_close_range() {
    let name = "inheritance::only_three_descriptors_are_open_with_or_without_close_range";
    if alone(name, "dup2(1, 9); dup2(1, 900)") {
        for forbidden in [libc::SYS_acct, libc::SYS_close_range] {
            forbid(&[forbidden], libc::ENOSYS);
            for spec in on_both(sh("ls -1 /proc/$$/fd; :")) {
                assert_eq!(output_of(spec).await, "0\n1\n2\n");
            }
        }
    }
}

#[tokio::test]
async fn variables_arguments_and_the_umask_arrive_as_given() {
    let script = r#"printf '%s|' "$1" "$NEW" "${HOME-unset}" "${PATH:+inherited}" "$(umask)""#;
    let spec = sh(script).args(["sh", "it's $HOME"]).env("NEW", OsStr::from_bytes(b"\xff="));
    let mut run = Run::start(spec.env_remove("HOME").umask(0o27));
    run.exit().await;
    assert_eq!(run.output, b"it's $HOME|\xff=|unset|inherited|0027|");
}

#[test]
fn the_values_of_variables_are_never_shown() {
    let shown = format!("{:?}", sh(":").env("TOKEN", "hunter2"));
    assert!(shown.contains("TOKEN") && !shown.contains("hunter2"));
}

#[tokio::test]
async fn an_unusable_term_gets_a_working_default() {
    if is_alone() {
        assert_eq!(output_of(sh_on_pty("tput colors; stty size")).await, "256\n24 80\n");
        assert_eq!(output_of(sh_on_pty("echo $TERM").env("TERM", "mine")).await, "mine\n");
        return;
    }
    for set_up in ["delete $ENV{TERM}", "$ENV{TERM} = 'dumb'", "$ENV{TERM} = 'no-such-terminal'"] {
        alone("inheritance::an_unusable_term_gets_a_working_default", set_up);
    }
}

#[tokio::test]
async fn a_term_that_works_is_kept() {
    if alone("inheritance::a_term_that_works_is_kept", "$ENV{TERM} = 'vt100'") {
        assert_eq!(output_of(sh_on_pty("echo $TERM")).await, "vt100\n");
    }
}

#[tokio::test]
async fn each_grouping_puts_it_where_it_says() {
    let me = std::process::id();
    for (grouping, own) in [
        (Grouping::OwnSession, [true, true]),
        (Grouping::OwnGroup, [true, false]),
        (Grouping::CallersGroup, [false, false]),
    ] {
        let run = Run::start(Spec::new("cat").pipes(Stdin::Piped, grouping));
        let pid = run.process.pid();
        for (field, own) in ["NSpgid", "NSsid"].into_iter().zip(own) {
            let expected = if own { pid.to_string() } else { status_field(me, field) };
            assert_eq!(status_field(pid, field), expected, "{grouping:?}");
        }
    }
}

#[tokio::test]
async fn a_terminal_is_controlling_and_speaks_utf8_in_either_mode() {
    for (mode, flag) in [(Mode::Canonical, "icanon"), (Mode::Raw, "-icanon")] {
        let settings = output_of(sh("stty -a </dev/tty").pty(Size::default(), mode)).await;
        let has = |flag| settings.split_whitespace().any(|word| word == flag);
        assert!(has(flag) && has("iutf8"), "{settings}");
    }
}

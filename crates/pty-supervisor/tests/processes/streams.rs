//! Every byte, and then exactly one exit.

use std::io::{ErrorKind, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::task::{Context, Poll, Waker};

use exeunt_pty_supervisor::*;
use tokio::io::AsyncWriteExt;

use crate::fixture::*;

#[tokio::test]
async fn the_tail_of_the_output_is_never_lost() {
    let script = r"head -c 200000 /dev/zero | tr '\0' x; printf END";
    for spec in [sh(script), sh_on_pty(script)].iter().cycle().take(200) {
        let output = output_of(spec.clone()).await;
        assert_eq!((output.len(), &output[199_999..]), (200_003, "xEND"));
    }
}

#[tokio::test]
async fn what_descendants_write_after_the_exit_can_be_read_to_its_end() {
    let script = "exec 3<&0; (read line <&3; echo late) & echo early";
    let mut run = Run::start(sh(script).pipes(Stdin::Piped, Grouping::OwnSession));
    run.exit().await;
    assert_eq!((run.text().as_str(), run.process.output_is_held()), ("early\n", true));
    // This closes the input, for which the descendant waits.
    within_deadline(run.process.reap_leader()).await.unwrap();
    let (mut buffer, mut late) = ([0; 64], Vec::new());
    while let Some(event) = within_deadline(run.process.next_after_exit(&mut buffer)).await.unwrap()
    {
        let Event::Output { len, .. } = event else { panic!("a second exit") };
        late.extend_from_slice(&buffer[..len]);
    }
    assert_eq!((&late[..], run.process.output_is_held()), (&b"late\n"[..], false));
}

#[tokio::test]
async fn every_code_and_each_fatal_signal_come_back_exactly() {
    for code in 0..=255 {
        let status = Run::start(sh(&format!("exit {code}"))).exit().await.status;
        assert_eq!((status.code(), status.signal()), (Some(code), None));
    }
    let harmless = ["CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "WINCH"];
    let harmless = harmless.map(|name| name.parse::<Signal>().unwrap());
    for signal in (1..).map_while(Signal::new).filter(|signal| !harmless.contains(signal)) {
        let mut run = Run::start(sh_on_pty("ulimit -c 0; echo; exec cat"));
        run.line().await;
        until_running(run.process.id(), "cat").await;
        run.control.signal(signal).unwrap();
        assert_killed_by(&run.exit().await, signal);
    }
}

#[tokio::test]
async fn waiting_for_the_exit_neither_reads_nor_reaps() {
    let mut run = Run::start(sh("echo out; echo err >&2; exit 7"));
    let exit = within_deadline(run.process.wait()).await.unwrap();
    assert_eq!(run.process.next(&mut []).await, Err(ProcessError::EmptyBuffer));
    assert_eq!(run.exit().await, exit);
    assert_eq!((&run.output[..], &run.errors[..]), (&b"out\n"[..], &b"err\n"[..]));
    assert!(!is_reaped(run.control.id()));
    assert_eq!(run.process.reap().await.unwrap().code(), Some(7));
    assert!(is_reaped(run.control.id()));
}

#[tokio::test]
async fn a_descendant_that_holds_the_streams_does_not_delay_the_exit() {
    for holder in ["sleep 600", "yes"] {
        let script = format!("trap '' HUP; echo bye; {holder} & exit 4");
        for spec in [sh(&script), sh_on_pty(&script)] {
            let mut run = Run::start(spec);
            assert_eq!(run.exit().await.status.code(), Some(4));
            let survivors = run.process.survivors(|_| false).unwrap();
            let survivors: Vec<_> = survivors.into_iter().map(Leftover).collect();
            assert!(run.text().starts_with("bye\n"));
            assert_eq!(survivors.len(), 1);
            assert_untouched(survivors[0].0);
        }
    }
}

#[tokio::test]
async fn a_terminal_that_is_closed_and_opened_again_is_still_read() {
    let script = "exec <&- >&- 2>&-; kill -STOP $$; echo back >/dev/tty";
    let mut run = Run::start(sh_on_pty(script));
    until_state(run.process.id(), 'T').await;
    let mut buffer = [0; 8];
    tokio::select! {
        event = run.process.next(&mut buffer) => panic!("{event:?}"),
        () = tokio::task::yield_now() => {}
    }
    run.control.signal(Signal::CONT).unwrap();
    assert_eq!(run.line().await, "back");
}

#[tokio::test]
async fn cancelling_a_read_loses_nothing() {
    let mut process = sh("seq 50000").spawn(&runner()).unwrap();
    let (mut buffer, mut output) = ([0; 1000], Vec::<u8>::new());
    loop {
        let once =
            std::pin::pin!(process.next(&mut buffer)).poll(&mut Context::from_waker(Waker::noop()));
        match once {
            Poll::Pending => tokio::task::yield_now().await,
            Poll::Ready(Ok(Some(Event::Output { len, .. }))) => output.extend(&buffer[..len]),
            Poll::Ready(event) => {
                break assert!(matches!(event, Ok(Some(Event::Exited(_)))));
            }
        }
    }
    let expected: String = (1..=50_000).map(|number| format!("{number}\n")).collect();
    assert!(output == expected.as_bytes());
}

#[tokio::test]
async fn a_mebibyte_passes_through_unchanged() {
    let bytes: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    let head = sh("exec head -c 1048576");
    for spec in [head.clone().pty(Size::default(), Mode::Raw), head] {
        let mut run = Run::start(spec);
        let mut input = run.process.take_input().unwrap();
        let (written, _) = tokio::join!(input.write_all(&bytes), run.exit());
        written.unwrap();
        assert!(run.output == bytes);
    }
}

#[tokio::test]
async fn dropping_the_input_ends_a_pipe_and_types_nothing_on_a_terminal() {
    let mut run = Run::start(sh("cat"));
    run.process.take_input().unwrap().write_all(b"half").await.unwrap();
    run.exit().await;
    assert_eq!(run.text(), "half");

    let mut run = Run::start(sh("exec sleep 600").pty(Size::default(), Mode::Raw));
    let mut input = run.process.take_input().unwrap();
    input.write_all(b"half").await.unwrap();
    input.shutdown().await.unwrap();
    drop(input);
    assert_eq!(run.control.unread_input(), Ok(4));
}

#[tokio::test]
async fn a_blocked_write_is_woken_when_the_process_is_dropped() {
    for spec in [sh("exec sleep 600"), sh("exec sleep 600").pty(Size::default(), Mode::Raw)] {
        let mut process = spec.spawn(&runner()).unwrap();
        let (mut input, control) = (process.take_input().unwrap(), process.control());
        let flood = vec![b'x'; 1 << 22];
        let drop_it = async {
            until(|| control.unread_input().unwrap() > 0).await;
            drop(process);
        };
        let (written, ()) = tokio::join!(within_deadline(input.write_all(&flood)), drop_it);
        assert_eq!(written.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}

#[tokio::test]
async fn input_can_be_empty_or_a_file() {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"from a file").and_then(|()| file.rewind()).unwrap();
    assert_eq!(output_of(Spec::new("cat").pipes(file, Grouping::OwnGroup)).await, "from a file");
    let mut run = Run::start(Spec::new("cat"));
    assert!(run.process.take_input().is_none());
    assert_eq!(run.control.unread_input(), Err(ControlError::NoInput));
    assert!(run.exit().await.status.success());
}

#[tokio::test]
async fn closing_an_output_breaks_the_pipe_or_hangs_up() {
    let mut run = Run::start(Spec::new("yes"));
    run.process.close_output(Stream::Stdout);
    assert_killed_by(&run.exit().await, "PIPE".parse().unwrap());

    let mut run = Run::start(sh_on_pty("exec sleep 600"));
    run.process.close_output(Stream::Terminal);
    assert_killed_by(&run.exit().await, Signal::HUP);
}

#[tokio::test]
async fn the_size_and_the_mode_can_be_changed_and_seen() {
    let mut run = Run::start(sh_on_pty("read go; stty -icanon; stty size; read never"));
    assert_eq!(run.control.mode(), Ok(Mode::Canonical));
    run.control.resize(Size { cols: 132, rows: 43 }).unwrap();
    run.process.take_input().unwrap().write_all(b"\n").await.unwrap();
    assert_eq!([run.line().await, run.line().await], ["", "43 132"]);
    assert_eq!(run.control.mode(), Ok(Mode::Raw));
    assert_eq!(Run::start(sh(":")).control.resize(Size::default()), Err(ControlError::NoTerminal));
}

#[test]
fn exits_and_stops_work_on_a_kernel_without_pidfds() {
    on_own_thread(async || {
        forbid(&[libc::SYS_pidfd_open], libc::ENOSYS);
        let mut run = Run::start(sh("trap '' TERM; setsid sleep 600 & echo $!; wait"));
        let sleeper = run.announced().await;
        let (exit, report) = run.stop(short_grace()).await;
        assert_killed_by(&exit, Signal::KILL);
        assert!(report.is_complete() && is_gone(sleeper));
    });
}

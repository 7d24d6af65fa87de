//! Processes on one thread that has no runtime.

use std::io::ErrorKind;
use std::time::Duration;

use exeunt_pty_supervisor::sync::{MAX_OUTPUT_PER_TURN, Process};
use exeunt_pty_supervisor::*;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use crate::fixture::*;

fn is_readable(process: &Process, tv_sec: i64) -> bool {
    let mut watched = [PollFd::new(process, PollFlags::IN)];
    let timeout = Timespec { tv_sec, tv_nsec: 0 };
    rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout))).unwrap() == 1
}

/// A loop with no ticks, so a wake-up that is lost fails the test.
fn wait(process: &Process) {
    assert!(is_readable(process, 60), "the descriptor never became readable");
}

/// Reads until there is nothing more for now.
fn turn(process: &mut Process, output: &mut Vec<u8>) -> Option<Exit> {
    let mut buffer = [0; 16 * 1024];
    loop {
        match process.try_next(&mut buffer).unwrap()? {
            Event::Output { len, .. } => output.extend(&buffer[..len]),
            Event::Exited(exit) => return Some(exit),
        }
    }
}

fn line(process: &mut Process) -> String {
    let mut output = Vec::new();
    while !output.ends_with(b"\n") {
        wait(process);
        assert_eq!(turn(process, &mut output), None);
    }
    String::from_utf8(output).unwrap().trim().to_owned()
}

fn finish(process: &mut Process) -> (Exit, String) {
    let mut output = Vec::new();
    loop {
        wait(process);
        if let Some(exit) = turn(process, &mut output) {
            return (exit, String::from_utf8(output).unwrap());
        }
    }
}

/// Gives a function that waits for the descriptor's next edge, as mio does.
fn edges_of(process: &Process) -> impl Fn() + use<> {
    let edges = epoll::create(epoll::CreateFlags::CLOEXEC).unwrap();
    let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
    epoll::add(&edges, process, epoll::EventData::new_u64(0), flags).unwrap();
    move || {
        let (mut events, timeout) = (Vec::with_capacity(1), Timespec { tv_sec: 60, tv_nsec: 0 });
        let wait = || epoll::wait(&edges, spare_capacity(&mut events), Some(&timeout));
        assert_eq!(rustix::io::retry_on_intr(wait), Ok(1), "no edge came");
    }
}

fn send_two_megabytes_through_cat(is_edge_triggered: bool) {
    let sent = Vec::from_iter((0..2 << 20).map(|index: u32| (index % 251) as u8));
    let cat = Spec::new("cat").pipes(Stdin::Piped, Grouping::OwnSession);
    for spec in [cat.clone(), cat.pty(Size::default(), Mode::Raw)] {
        let (mut process, mut unsent) = (spec.spawn_sync().unwrap(), &sent[..]);
        let (mut received, wait_for_edge) = (Vec::new(), edges_of(&process));
        while received.len() < sent.len() {
            if is_edge_triggered {
                wait_for_edge()
            } else {
                wait(&process)
            }
            assert_eq!(turn(&mut process, &mut received), None);
            match process.try_write(unsent) {
                Ok(len) => unsent = &unsent[len..],
                Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            }
        }
        assert!(received == sent);
    }
}

#[test]
fn one_thread_sends_two_megabytes_through_cat() {
    send_two_megabytes_through_cat(false);
    send_two_megabytes_through_cat(true);
}

#[tokio::test]
async fn so_does_one_that_is_blocking_a_runtime() {
    send_two_megabytes_through_cat(false);
}

#[test]
fn room_for_input_keeps_the_descriptor_readable_until_the_next_write() {
    let script = "$SIG{USR1} = sub { 1 while <STDIN> }; print qq(\\n); sleep 1 while 1";
    let spec = perl(script).pipes(Stdin::Piped, Grouping::OwnSession);
    let mut process = spec.spawn_sync().unwrap();
    line(&mut process);
    let much = vec![b'\n'; 4 << 20];
    assert!(process.try_write(&much).unwrap() < much.len());
    assert_eq!(process.try_write(&much).unwrap_err().kind(), ErrorKind::WouldBlock);
    process.signal(Signal::USR1).unwrap();
    wait(&process);
    while !(turn(&mut process, &mut Vec::new()).is_none() && is_readable(&process, 0)) {
        wait(&process);
    }
    assert_eq!(turn(&mut process, &mut Vec::new()), None);
    assert!(is_readable(&process, 0));
    assert_eq!(process.try_write(b"\n").unwrap(), 1);
    assert!(!is_readable(&process, 0));
}

#[test]
fn the_first_write_has_room_and_the_input_can_be_ended() {
    for spec in [sh("printf =$(wc -c)"), sh_on_pty("printf =$(wc -c)")] {
        let mut process = spec.spawn_sync().unwrap();
        assert_eq!(process.try_write(b"half a line").unwrap(), 11);
        process.try_send_eof().unwrap();
        let (exit, output) = finish(&mut process);
        assert!(exit.status.success() && output.ends_with("=11"), "{output:?}");
        assert_eq!(process.try_next(&mut [0]), Ok(None));
        assert_eq!(process.try_write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
        let id = process.id();
        drop(process);
        assert!(is_reaped(id));
    }
}

#[test]
fn a_quiet_process_leaves_its_descriptor_unreadable() {
    let mut process = Spec::new("sleep").arg("600").spawn_sync().unwrap();
    assert!(is_readable(&process, 0));
    assert_eq!(process.try_next(&mut [0]), Ok(None));
    process.wait_until_ready(Duration::from_millis(1)).unwrap();
    assert!(!is_readable(&process, 0));
}

#[test]
fn a_flood_leaves_time_for_the_rest_of_a_tick() {
    let mut process = Spec::new("cat").arg("/dev/zero").spawn_sync().unwrap();
    let (mut total, mut buffer) = (0, [0; 512]);
    let wait_for_edge = edges_of(&process);
    while total < 3 * MAX_OUTPUT_PER_TURN {
        wait_for_edge();
        let before = total;
        while let Some(Event::Output { len, .. }) = process.try_next(&mut buffer).unwrap() {
            total += len;
            assert!(total - before < MAX_OUTPUT_PER_TURN + buffer.len());
        }
    }
}

#[test]
fn it_is_resized_and_signalled() {
    let script = "trap 'stty size' WINCH; echo; while :; do sleep 0.01; done";
    let mut process = sh_on_pty(script).spawn_sync().unwrap();
    line(&mut process);
    process.resize(Size { cols: 132, rows: 43 }).unwrap();
    assert_eq!(line(&mut process), "43 132");
    process.signal(Signal::KILL).unwrap();
    assert_killed_by(&finish(&mut process).0, Signal::KILL);
}

#[test]
fn a_stop_ends_the_tree_and_its_report_comes_with_the_exit() {
    let mut process = sh("trap '' TERM; sleep 600 & echo $!; wait").spawn_sync().unwrap();
    let sleeper = id_of(line(&mut process).parse().unwrap());
    process.stop(short_grace()).unwrap();
    let report = finish(&mut process).0.stop.unwrap();
    assert!(report.escalated && report.is_complete() && is_gone(sleeper), "{report}");
}

#[test]
fn a_program_that_never_ran_is_an_error() {
    let error = Spec::new("/no/such/program").spawn_sync().unwrap_err();
    assert!(matches!(error, LaunchError::NotFound { .. }), "{error}");
}

#[test]
fn an_exit_is_seen_without_pidfds() {
    if alone("synchronous::an_exit_is_seen_without_pidfds", "1") {
        forbid(&[libc::SYS_pidfd_open], libc::ENOSYS);
        let mut process = sh("echo; read go; exit 5").spawn_sync().unwrap();
        line(&mut process);
        process.try_write(b"\n").unwrap();
        assert_eq!(finish(&mut process).0.status.code(), Some(5));
    }
}

//! Many children, their restarts, their input, and the shutdown.

use std::collections::HashMap;
use std::time::Duration;

use exeunt_pty_supervisor::supervisor::*;
use exeunt_pty_supervisor::*;

use crate::fixture::*;

const MILLISECOND: Duration = Duration::from_millis(1);
const HOUR: Duration = Duration::from_secs(3600);

fn describe(Notice { generation, news, .. }: Notice) -> String {
    let news = match news {
        News::Started(_) => "started".to_owned(),
        News::Output { bytes, .. } => String::from_utf8(bytes).unwrap(),
        News::Exited(exit) => exit.status.to_string(),
        News::LaunchFailed(error) => error.errno().name(),
        other => format!("{other:?}"),
    };
    format!("{generation} {news}")
}

/// Reads the notices that are expected, shuts down, and checks that there were no more.
async fn check(spec: Spec, restart: Restart, expected: &[&str]) {
    let (supervisor, mut notices) = Supervisor::new(runner());
    supervisor.start(spec, restart).unwrap();
    for expected in expected {
        assert_eq!(describe(next_notice(&mut notices).await), *expected);
    }
    within_deadline(supervisor.shutdown(long_grace())).await.unwrap();
    assert_eq!(within_deadline(notices.next()).await, None);
}

/// All that is written before the next exit.
async fn output_until_exit(notices: &mut Notices) -> Vec<u8> {
    let mut output = Vec::new();
    loop {
        match next_notice(notices).await.news {
            News::Started(_) => {}
            News::Output { bytes, .. } => output.extend(bytes),
            News::Exited(_) => return output,
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_of_many_children_has_its_notices_in_order() {
    let (supervisor, mut notices) = Supervisor::new(runner());
    let start = |n| supervisor.start(sh(&format!("printf {n}; exit {n}")), Restart::NEVER).unwrap();
    let children: Vec<_> = (0..100).map(start).collect();
    let mut heard: HashMap<_, Vec<_>> = HashMap::new();
    for _ in 0..300 {
        let notice = next_notice(&mut notices).await;
        heard.entry(notice.child).or_default().push(describe(notice));
    }
    for (n, child) in children.iter().enumerate() {
        assert_eq!(
            heard[&child.id()],
            ["0 started".into(), format!("0 {n}"), format!("0 exit status: {n}")]
        );
    }
}

#[tokio::test]
async fn each_restart_is_a_new_generation_until_they_run_out() {
    let restart = Restart::ALWAYS.backoff(MILLISECOND, HOUR).at_most(2);
    let expected = [
        ["0 started", "0 exit status: 0", "0 Restarting(1ms)"],
        ["1 started", "1 exit status: 0", "1 Restarting(2ms)"],
        ["2 started", "2 exit status: 0", "2 RestartsExhausted"],
    ];
    check(sh(":"), restart, expected.as_flattened()).await;
}

#[tokio::test]
async fn success_ends_the_restarts_on_failure() {
    let directory = tempfile::tempdir().unwrap();
    let spec = sh("test -e again || { : >again; exit 3; }").cwd(directory.path());
    let expected =
        ["0 started", "0 exit status: 3", "0 Restarting(1ms)", "1 started", "1 exit status: 0"];
    check(spec, Restart::ON_FAILURE.backoff(MILLISECOND, HOUR), &expected).await;
}

#[tokio::test]
async fn a_restart_that_cannot_launch_is_a_failure_and_no_exit() {
    let directory = tempfile::tempdir().unwrap();
    let spec = sh(r#"rmdir "$PWD""#).cwd(directory.path());
    let expected =
        ["0 started", "0 exit status: 0", "0 Restarting(1ms)", "1 ENOENT", "1 RestartsExhausted"];
    check(spec, Restart::ALWAYS.backoff(MILLISECOND, HOUR).at_most(1), &expected).await;
}

#[tokio::test]
async fn a_stop_cancels_a_pending_restart_and_causes_none() {
    let (supervisor, mut notices) = Supervisor::new(runner());
    let restart = Restart::ALWAYS.backoff(Duration::from_millis(500), HOUR);
    let pending = supervisor.start(sh(":"), restart.backoff(HOUR, HOUR)).unwrap();
    find_news(&mut notices, |news| (news == News::Restarting(HOUR)).then_some(())).await;
    assert_eq!(pending.write(b"x").await, Err(InputError::NotRunning));
    let running = supervisor.start(sh("read never"), restart).unwrap();
    let leader = running.control().unwrap().id();
    for child in [pending, running] {
        within_deadline(child.stop(long_grace())).await.unwrap();
    }
    assert!(is_reaped(leader));
    for expected in ["0 started", "0 signal: 15 (SIGTERM)"] {
        assert_eq!(describe(next_notice(&mut notices).await), expected);
    }
    drop(supervisor);
    assert_eq!(within_deadline(notices.next()).await, None);
}

#[tokio::test]
async fn closing_the_input_delivers_an_end_of_file_after_the_queued_bytes() {
    let (supervisor, mut notices) = Supervisor::new(runner());
    let child = supervisor.start(sh("exec wc -c"), Restart::NEVER).unwrap();
    child.write(&vec![0; MAX_QUEUED_INPUT]).await.unwrap();
    child.close_input().unwrap();
    assert_eq!(child.write(b"x").await, Err(InputError::Closed));
    assert_eq!(output_until_exit(&mut notices).await, format!("{MAX_QUEUED_INPUT}\n").as_bytes());

    for typed in ["abc\n", "abcd"] {
        let child = supervisor.start(sh_on_pty("exec wc -c"), Restart::NEVER).unwrap();
        child.write(typed.as_bytes()).await.unwrap();
        child.close_input().unwrap();
        assert!(output_until_exit(&mut notices).await.ends_with(b"4\r\n"));
    }
    let raw = supervisor.start(sh("cat").pty(Size::default(), Mode::Raw), Restart::NEVER).unwrap();
    assert_eq!(raw.close_input(), Err(InputError::RawTerminal));
}

#[tokio::test]
async fn input_that_is_never_read_holds_the_writer_back_and_is_reported_lost() {
    let (supervisor, mut notices) = Supervisor::new(runner());
    let child = supervisor.start(sh("exec sleep 600"), Restart::NEVER).unwrap();
    let (control, flood) = (child.control().unwrap(), vec![0; 64 * MAX_QUEUED_INPUT]);
    let stop = async {
        until(|| control.unread_input().unwrap() > 0).await;
        child.stop(long_grace()).await.unwrap();
    };
    assert_eq!(tokio::join!(within_deadline(child.write(&flood)), stop).0, Err(InputError::Closed));
    let lost =
        find_news(
            &mut notices,
            |news| if let News::InputLost(bytes) = news { Some(bytes) } else { None },
        );
    assert!((1..=MAX_QUEUED_INPUT + 4096).contains(&lost.await));
}

#[tokio::test]
async fn a_consumer_that_does_not_read_blocks_the_child_but_not_the_shutdown() {
    let (supervisor, mut notices) = Supervisor::new(runner());
    let leader =
        supervisor.start(Spec::new("yes"), Restart::ALWAYS).unwrap().control().unwrap().id();
    // It has had ample turns to overrun the queue when it is found asleep this often.
    for _ in 0..4 * MAX_QUEUED_NOTICES {
        until_state(leader, 'S').await;
        tokio::task::yield_now().await;
    }
    within_deadline(supervisor.shutdown(long_grace())).await.unwrap();
    assert!(is_reaped(leader));
    let a_pipe = 16 * rustix::param::page_size();
    let bound = (MAX_QUEUED_NOTICES + 1) * MAX_OUTPUT_CHUNK + a_pipe;
    assert!(output_until_exit(&mut notices).await.len() <= bound);
}

#[tokio::test]
async fn dropping_the_notices_blocks_no_child() {
    let (supervisor, _) = Supervisor::new(runner());
    let control =
        supervisor.start(sh("head -c 9000000 /dev/zero"), Restart::NEVER).unwrap().control();
    assert!(within_deadline(control.unwrap().wait()).await.unwrap().status.success());
}

#[tokio::test]
async fn a_shutdown_is_idempotent_and_does_not_wait_for_pipes_to_close() {
    let (supervisor, mut notices) = Supervisor::new(runner());
    supervisor.start(sh("trap '' TERM; sleep 600 & echo $!; wait"), Restart::ALWAYS).unwrap();
    let holder = Leftover(announced(&mut notices).await);
    let id = holder.0;
    let first = supervisor.shutdown(short_grace().spare(move |other| other == id));
    assert_eq!(supervisor.start(sh(":"), Restart::NEVER).unwrap_err(), StartError::ShutDown);
    assert_eq!(within_deadline(supervisor.shutdown(long_grace())).await, Ok(()));
    assert_eq!(within_deadline(first).await, Ok(()));
    assert_eq!(within_deadline(supervisor.shutdown(long_grace())).await, Ok(()));
    assert_eq!(describe(next_notice(&mut notices).await), "0 signal: 9 (SIGKILL)");
    assert_eq!(within_deadline(notices.next()).await, None);
    assert_untouched(holder.0);
}

#[tokio::test]
async fn a_shutdown_returns_each_failure_and_ends_the_rest() {
    let (supervisor, _notices) = Supervisor::new(runner());
    let children = [(); 3].map(|()| supervisor.start(sh("read never"), Restart::ALWAYS).unwrap());
    let controls = children.each_ref().map(|child| child.control().unwrap());
    controls[0].fail_kill(0, Errno::PERM);
    controls[2].fail_kill(0, Errno::SRCH);
    let error = within_deadline(supervisor.shutdown(long_grace())).await.unwrap_err();
    let refused = error.failures().iter().map(|failure| match failure {
        StopFailure::Refused { child, error, .. } => (*child, error.errno),
        other => panic!("{other}"),
    });
    let expected = [(children[0].id(), Errno::PERM), (children[2].id(), Errno::SRCH)];
    assert_eq!(refused.collect::<Vec<_>>(), expected);
    assert_eq!(controls.each_ref().map(|control| is_reaped(control.id())), [false, true, false]);
    assert_eq!(within_deadline(supervisor.shutdown(long_grace())).await, Ok(()));
}

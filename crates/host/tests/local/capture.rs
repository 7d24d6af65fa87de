//! Standard output that is kept apart from the log.

use exeunt_host::{Host, Piece};

use crate::{check, pieces, run, sh};

#[test]
fn stderr_cannot_push_out_a_captured_stdout() {
    check(async |host| {
        let start = sh("echo ANSWER; head -c 300000 /dev/zero >&2").log_limit(4096);
        let id = run(host, start.capture_stdout(100)).await;
        assert!(matches!(pieces(host, &id).await[0], Piece::Gap { .. }));
        assert_eq!(host.captured_stdout(&id).await.unwrap().unwrap(), b"ANSWER\n");
        assert_eq!(host.status(&id).await.unwrap().run.unwrap().notes.stdout_len, Some(7));
    });
}

#[test]
fn a_capture_keeps_the_start_and_counts_the_rest() {
    check(async |host| {
        let id = run(host, sh("printf abcd; head -c 100000 /dev/zero").capture_stdout(3)).await;
        assert_eq!(host.captured_stdout(&id).await.unwrap().unwrap(), b"abc");
        assert_eq!(host.status(&id).await.unwrap().run.unwrap().notes.stdout_len, Some(100_004));
        host.remove(&id, false).await.unwrap();
        assert_eq!(host.captured_stdout(&id).await.unwrap(), None);
    });
}

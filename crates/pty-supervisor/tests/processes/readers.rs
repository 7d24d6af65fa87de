//! Streams as `AsyncRead` and `AsyncWrite`, and the end of an input.

use exeunt_pty_supervisor::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::fixture::*;

async fn rest_of(mut output: Output) -> String {
    let mut text = String::new();
    within_deadline(output.read_to_string(&mut text)).await.unwrap();
    text
}

#[tokio::test]
async fn a_taken_stream_is_read_apart_and_the_rest_still_comes_from_next() {
    let mut run = Run::start(sh("read line; echo got $line; echo complaint >&2; exit 3"));
    let mut lines = BufReader::new(run.process.take_output(Stream::Stdout).unwrap()).lines();
    assert!(run.process.take_output(Stream::Stdout).is_none());
    assert!(run.process.take_output(Stream::Terminal).is_none());
    run.process.take_input().unwrap().write_all(b"request\n").await.unwrap();
    assert_eq!(run.exit().await.status.code(), Some(3));
    assert_eq!((&run.output[..], &run.errors[..]), (&b""[..], &b"complaint\n"[..]));
    assert_eq!(lines.next_line().await.unwrap().as_deref(), Some("got request"));
    assert_eq!(within_deadline(lines.next_line()).await.unwrap(), None);
}

#[tokio::test]
async fn a_reap_loses_nothing_of_a_taken_stream() {
    for (spec, stream) in
        [(sh("printf unread"), Stream::Stdout), (sh_on_pty("printf unread"), Stream::Terminal)]
    {
        let mut process = spec.spawn(&runner()).unwrap();
        let output = process.take_output(stream).unwrap();
        assert!(within_deadline(process.reap()).await.unwrap().success());
        assert_eq!(rest_of(output).await, "unread");
    }
}

#[tokio::test]
async fn a_taken_pipe_has_what_a_descendant_writes_after_the_exit() {
    let mut process = sh("exec 3<&0; (read go <&3; echo late) &").spawn(&runner()).unwrap();
    let output = process.take_output(Stream::Stdout).unwrap();
    within_deadline(process.wait()).await.unwrap();
    process.take_input().unwrap().write_all(b"go\n").await.unwrap();
    assert_eq!(rest_of(output).await, "late\n");
}

#[tokio::test]
async fn a_terminal_that_is_closed_and_opened_again_has_not_ended() {
    let script = "exec <&- >&- 2>&-; sleep 0.05; printf again >/dev/tty";
    let mut process = sh_on_pty(script).spawn(&runner()).unwrap();
    assert_eq!(rest_of(process.take_output(Stream::Terminal).unwrap()).await, "again");
}

#[tokio::test]
async fn closing_a_taken_stream_wakes_its_reader_and_dropping_one_closes_it() {
    let mut process = sh("exec sleep 600").spawn(&runner()).unwrap();
    let mut read = runner().run_awaitable("read", |_| {
        let output = process.take_output(Stream::Stdout).unwrap();
        async { std::io::Result::Ok(rest_of(output).await) }
    });
    tokio::select! {
        _ = &mut read => panic!("the stream is open"),
        () = tokio::task::yield_now() => process.close_output(Stream::Stdout),
    }
    assert_eq!(read.await.unwrap(), "");

    let mut run = Run::start(Spec::new("yes"));
    drop(run.process.take_output(Stream::Stdout));
    assert_killed_by(&run.exit().await, Signal::PIPE);
}

#[tokio::test]
async fn an_end_of_input_is_typed_on_a_terminal_and_closes_a_pipe() {
    let count = "printf =$(wc -c)";
    for (spec, typed) in [sh(count), sh_on_pty(count)]
        .into_iter()
        .flat_map(|spec| ["", "abc\n", "abc\nde"].map(|typed| (spec.clone(), typed)))
    {
        let mut run = Run::start(spec);
        let mut input = run.process.take_input().unwrap();
        input.write_all(typed.as_bytes()).await.unwrap();
        input.send_eof().await.unwrap();
        assert!(run.exit().await.status.success());
        assert!(run.text().ends_with(&format!("={}", typed.len())), "{:?}", run.text());
    }
}

#[tokio::test]
async fn one_end_of_input_ends_one_reader() {
    let mut run = Run::start(sh_on_pty("stty -echo; echo; wc -c; wc -c"));
    run.line().await;
    let mut input = run.process.take_input().unwrap();
    for typed in ["line\n", "half"] {
        input.write_all(typed.as_bytes()).await.unwrap();
        input.send_eof().await.unwrap();
        assert_eq!(run.line().await, typed.len().to_string());
    }
}

#[tokio::test]
async fn a_raw_terminal_gets_the_key_once_and_one_without_a_key_refuses() {
    let mut run = Run::start(sh("head -c 3 | od -An -tx1").pty(Size::default(), Mode::Raw));
    let mut input = run.process.take_input().unwrap();
    input.write_all(b"a").await.unwrap();
    input.send_eof().await.unwrap();
    input.write_all(b"b").await.unwrap();
    assert_eq!(run.line().await, " 61 04 62");

    let mut run = Run::start(sh_on_pty("stty eof undef; echo; exec cat"));
    run.line().await;
    let refusal = run.process.take_input().unwrap().send_eof().await.unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::Unsupported);
}

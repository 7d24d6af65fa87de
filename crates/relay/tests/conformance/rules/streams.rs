//! Output, input, terminals and events.

use exeunt_exit_evidence::Ending;
use exeunt_host::{
    Attachment, Awaited, Change, Condition, Event, Feed, Host, Input, LogQuery, Piece, Shown,
    Stream, Typed, View,
};
use exeunt_screen::Size;
use futures_util::{SinkExt, TryStreamExt};

use super::{ending, output, sh, signal, start, start_ready};

/// What an attachment shows of each stream, and how its worker ends.
async fn watch(mut shown: Feed<Shown>) -> ([Vec<u8>; 2], Ending) {
    let mut streams = [Vec::new(), Vec::new()];
    loop {
        match shown.try_next().await.unwrap().unwrap() {
            Shown::Output(stream, bytes) => streams[stream as usize].extend(bytes),
            Shown::Ended(worker) => {
                assert_eq!(shown.try_next().await, Ok(None));
                return (streams, worker.verdict.ending().unwrap());
            }
            other => assert_eq!(other, Shown::Repaint),
        }
    }
}

fn noise(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at * 7 + at / 251) as u8).collect()
}

pub(crate) async fn the_whole_log_is_there_with_the_verdict(host: &dyn Host) {
    let id = start(host, sh("head -c 6000000 /dev/zero; printf END").pipes()).await;
    let followed = output(host, &id, LogQuery::default().follow(true));
    let read = async {
        ending(host, &id).await;
        output(host, &id, LogQuery::default()).await
    };
    let (followed, read) = tokio::join!(followed, read);
    assert!(followed == read && read.len() == 6_000_003 && read.ends_with(b"\0END"));
}

pub(crate) async fn a_log_is_read_by_offset_tail_and_stream(host: &dyn Host) {
    let script = "echo ready >&2; read x; echo a; echo b; echo c";
    let id = start_ready(host, sh(script).pipes_with_input()).await;
    host.send(&id, Input::text("").eof(true)).await.unwrap();
    ending(host, &id).await;
    let all = LogQuery::default;
    for (query, expected) in [
        (all().from_offset(8), "b\nc\n"),
        (all().from_offset(99), ""),
        (all().tail(2), "b\nc\n"),
        (all().tail(0), ""),
        (all().tail(9).from_offset(10), "c\n"),
        (all().only(Stream::Stderr), "ready\n"),
        (all().only(Stream::Stderr).tail(1), "ready\n"),
        (all().only(Stream::Stderr).tail(0), ""),
    ] {
        assert_eq!(output(host, &id, query.clone()).await, expected.as_bytes(), "{query:?}");
    }
}

pub(crate) async fn a_reader_is_told_what_the_limit_dropped(host: &dyn Host) {
    let id = start(host, sh("head -c 3000000 /dev/zero").pipes().log_limit(100_000)).await;
    ending(host, &id).await;
    let log = host.log(&id, LogQuery::default()).await.unwrap();
    let pieces: Vec<_> = log.try_collect().await.unwrap();
    assert!(matches!(&pieces[0], Piece::Gap { range, past_limit: true } if range.start == 0));
    assert!(pieces.windows(2).all(|pair| pair[0].range().end == pair[1].range().start));
    assert_eq!(pieces.last().unwrap().range().end, 3_000_000);
}

pub(crate) async fn input_arrives_byte_for_byte(host: &dyn Host) {
    let (id, text) = (start(host, sh("exec cat").pipes_with_input()).await, noise(1 << 20));
    let input = Input::text(text.clone()).eof(true).patience(super::DEADLINE);
    assert_eq!(host.send(&id, input).await.unwrap().written, text.len());
    assert!(output(host, &id, LogQuery::default().follow(true)).await == text);
}

pub(crate) async fn an_input_past_the_limit_is_refused(host: &dyn Host) {
    let id = start(host, sh("exec wc -c").pipes_with_input()).await;
    let input = |len| Input::text(vec![0; len]).eof(true).patience(super::DEADLINE);
    assert_eq!(host.send(&id, input(Input::MAX_LEN + 1)).await.unwrap_err().code(), "over_limit");
    host.send(&id, input(Input::MAX_LEN)).await.unwrap();
    let count = output(host, &id, LogQuery::default().follow(true)).await;
    assert_eq!(count.trim_ascii(), Input::MAX_LEN.to_string().as_bytes());
}

pub(crate) async fn a_viewer_is_painted_types_and_sees_the_end(host: &dyn Host) {
    let id = start_ready(host, sh("echo ready; read x; stty size; exit $x")).await;
    let Attachment { output, mut input } = host.attach(&id, View::default()).await.unwrap();
    input.send(Typed::Resized(Size::clamped(70, 11))).await.unwrap();
    input.send(Typed::Keys(b"9\r".to_vec())).await.unwrap();
    let ([shown, _], end) = watch(output).await;
    let shown = String::from_utf8(shown).unwrap();
    assert!(shown.contains("ready") && shown.contains("11 70"), "{shown:?}");
    assert_eq!(end, Ending::Code(9));
}

pub(crate) async fn a_read_only_viewer_types_nothing(host: &dyn Host) {
    let id = start_ready(host, sh("echo ready; read x; exit $x")).await;
    let view = View::default().read_only(true).size(Size::MIN);
    let Attachment { output, mut input } = host.attach(&id, view).await.unwrap();
    input.send(Typed::Keys(b"1\r".to_vec())).await.unwrap();
    assert_eq!(host.screen(&id).await.unwrap().size, Size::default());
    host.send(&id, Input::text("2").submit(true)).await.unwrap();
    assert_eq!(watch(output).await.1, Ending::Code(2));
}

pub(crate) async fn pipes_are_attached_from_the_first_byte(host: &dyn Host) {
    let it = sh("echo oh >&2; cat; exit 4").pipes_with_input().attached(View::default());
    let Attachment { output, mut input } = host.start(it).await.unwrap().attachment.unwrap();
    let text = noise(3 << 20);
    let feed = async {
        for chunk in text.chunks(100_000) {
            input.send(Typed::Keys(chunk.to_vec())).await.unwrap();
        }
        input.send(Typed::Eof).await.unwrap();
    };
    let ((), ([stdout, stderr], end)) = tokio::join!(feed, watch(output));
    assert!(stdout == text);
    assert_eq!((&stderr[..], end), (&b"oh\n"[..], Ending::Code(4)));
}

pub(crate) async fn a_screen_is_read_and_resized(host: &dyn Host) {
    let id = start_ready(host, sh("echo ready; read x; stty size")).await;
    host.resize(&id, Size::clamped(33, 5)).await.unwrap();
    assert_eq!(host.screen(&id).await.unwrap().text(), "ready\n");
    let offset = host.send(&id, Input::text("\n")).await.unwrap().offset;
    let never = Condition::text("ready").unwrap().after(offset);
    assert!(matches!(host.wait_for(&id, never).await, Ok(Awaited::Ended(_))));
    assert_eq!(host.screen(&id).await.unwrap().text(), "ready\n\n5 33\n");
}

pub(crate) async fn a_terminals_log_has_each_size_and_checkpoints(host: &dyn Host) {
    let id = start_ready(host, sh("stty -echo; printf ready; read x; seq 100000")).await;
    let narrow = Size::clamped(33, 5);
    host.resize(&id, narrow).await.unwrap();
    host.send(&id, Input::text("\n")).await.unwrap();
    ending(host, &id).await;
    let sizes = host.sizes(&id, 0..u64::MAX).await.unwrap();
    assert_eq!(
        Vec::from_iter(sizes.iter().map(|it| (it.offset, it.size))),
        [(0, Size::default()), (5, narrow)]
    );
    assert_eq!(host.sizes(&id, 1..5).await.unwrap(), []);

    let last = host.checkpoint(&id, u64::MAX).await.unwrap().unwrap();
    assert_eq!((last.size, host.checkpoint(&id, last.offset - 1).await.unwrap()), (narrow, None));
}

pub(crate) async fn a_closed_output_breaks_the_pipe(host: &dyn Host) {
    let id = start(host, sh("while :; do echo y; sleep 0.01; done").pipes()).await;
    host.close_output(&id, Stream::Stdout).await.unwrap();
    assert_eq!(ending(host, &id).await, signal(13));
}

pub(crate) async fn events_come_in_order_and_resume_at_a_cursor(host: &dyn Host) {
    let mut following = host.events(None, true).await.unwrap();
    let id = start(host, sh("exit 5")).await;
    ending(host, &id).await;
    host.consume(&id).await.unwrap();

    let mut events = Vec::new();
    for change in [Change::Started, Change::Exited(Ending::Code(5)), Change::Removed] {
        let event = following.try_next().await.unwrap().unwrap();
        let entry = event.entry.clone().unwrap();
        assert_eq!((&entry.id, entry.change), (&id, change));
        events.push(event);
    }
    let rest = host.events(Some(events[0].cursor), false).await.unwrap();
    assert_eq!(rest.try_collect::<Vec<Event>>().await.unwrap(), events[1..]);
    let identity = host.identity().await.unwrap();
    assert!(events[0].cursor.to_string().starts_with(&identity.to_string()));
}

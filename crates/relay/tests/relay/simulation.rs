//! A whole session, with its stream cut at each frame in turn and then healed.

use std::time::Duration;

use exeunt_exit_evidence::{Ending, ExitSource, Reason, Verdict};
use exeunt_host::{Change, Event, Host, HostError, LogQuery, Start, View};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::{Machine, Viewed, ending, soon, text_of};
use crate::wire::{Cut, Net};

const SEED: [u8; 32] = [6; 32];
const AT_ONCE: usize = 8;

/// The query is the keeper's to answer, so a terminal's viewer must never be shown it.
const SCRIPT: &str = r"echo >>runs; stty -echo 2>/dev/null
    seq 300; printf 'half\033[c'; gate second; seq 301 600; printf '\033[1mend'; exit 255";

#[tokio::test]
async fn a_cut_at_any_frame_loses_and_repeats_nothing() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &SEED);
    for on_pty in [false, true] {
        // Timing moves the frames about, so this goes on until sessions end before their cut.
        for first in (0..).step_by(AT_ONCE) {
            let mut cuts = Vec::new();
            for at in first..first + AT_ONCE {
                let mut cut_kinds =
                    [Cut::Torn(random.next_u32() as u8), Cut::Arrives, Cut::Delayed];
                cut_kinds.rotate_left(random.next_u32() as usize % 3);
                // The frames of the start meet every fate, and each later one meets one.
                let tried = if first == 0 { cut_kinds.len() } else { 1 };
                cuts.extend(
                    cut_kinds.into_iter().take(tried).map(|cut_kind| session(on_pty, at, cut_kind)),
                );
            }
            if !join_all(cuts).await.contains(&true) {
                assert!(first > 24, "a session had only {first} frames");
                break;
            }
        }
    }
}

/// Whether it lasted until its cut.
async fn session(on_pty: bool, at: usize, cut_kind: Cut) -> bool {
    let case = format!("frame {at} {cut_kind:?}, on a terminal: {on_pty}");
    let machine = Machine::new();
    let net = Net::to(&machine);
    net.traffic.lock().cut_at = Some((at, cut_kind));
    let host = net.builder().patience(Duration::from_secs(10)).build();

    let wire = |it: Start| if on_pty { it } else { it.pipes() };
    let started = loop {
        match soon(host.start(wire(machine.sh(SCRIPT)).attached(View::default()))).await {
            Ok(started) => break started,
            // This claims that nothing ran, which the count of runs puts to the test.
            Err(HostError::Unreachable { .. }) => {}
            Err(other) => panic!("{case}: {other}"),
        }
    };
    net.deliver().await;
    let (id, mut attachment) = (started.worker.id, started.attachment.unwrap());
    let following = soon(host.log(&id, LogQuery::default().follow(true))).await.unwrap();

    let mut viewed = Viewed::default();
    viewed.read(&mut attachment.output, Some("half")).await;
    let early = with_retries(async || host.inspect(&id).await).await;
    assert!(matches!(early, Verdict::Live { .. }), "{case}: {early:?}");
    machine.open("second");
    viewed.read(&mut attachment.output, None).await;

    let lines = |range: std::ops::Range<u32>| String::from_iter(range.map(|n| format!("{n}\n")));
    let mut written = format!("{}half\x1b[c{}\x1b[1mend", lines(1..301), lines(301..601));
    if on_pty {
        written = written.replace('\n', "\r\n");
    }
    let shown = if on_pty { written.replace("\x1b[c", "") } else { written.clone() };
    assert_eq!((viewed.text, viewed.repaints), (shown, 0), "{case}");
    assert_eq!(text_of(following).await, written, "{case}");
    let end = Ending::Code(255);
    assert_eq!((viewed.ending, ending(&host, &id).await), (Some(end), Some(end)), "{case}");

    with_retries(async || host.consume(&id).await).await;
    net.deliver().await;
    let gone = with_retries(async || host.inspect(&id).await).await;
    assert_eq!(gone, Verdict::Unverifiable(Reason::NoRecord), "{case}");
    let events = host.events(None, true).await.unwrap();
    let events = events.take(3).try_collect::<Vec<Event>>();
    let events = soon(events).await.unwrap().into_iter().map(|event| event.entry.unwrap().change);
    assert!(events.eq([Change::Started, Change::Exited(end), Change::Removed]), "{case}");
    assert_eq!(std::fs::read_to_string(machine.path("runs")).unwrap(), "\n", "{case}");
    net.traffic.lock().frames > at
}

/// A question that is cut off has no answer, and is simply asked again.
async fn with_retries<T>(ask: impl AsyncFn() -> Result<T, HostError>) -> T {
    loop {
        match soon(ask()).await {
            Ok(answer) => return answer,
            Err(error) => assert_eq!(error.reason(), Some(Reason::HostUnreachable), "{error}"),
        }
    }
}

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Reader, Writer};
use crate::{Piece, Stream};

type Writes = Vec<(Stream, Vec<u8>)>;

fn writes() -> impl Strategy<Value = Writes> {
    let stream = prop_oneof![Just(Stream::Stdout), Just(Stream::Stderr)];
    let bytes = prop::collection::vec(prop_oneof![1 => Just(b'\n'), 40 => any::<u8>()], 1..900);
    prop::collection::vec((stream, bytes), 0..60)
}

fn written(writes: &Writes, limit: u64) -> (tempfile::TempDir, Vec<(Stream, u8)>) {
    let dir = tempfile::tempdir().unwrap();
    let mut log = Writer::create(dir.path(), limit, None).unwrap();
    for (stream, bytes) in writes {
        if bytes.len() % 5 == 0 {
            log = Writer::resume(dir.path(), limit, false, false).unwrap();
        }
        log.append(*stream, bytes);
    }
    let all = writes.iter().flat_map(|(stream, bytes)| bytes.iter().map(|&byte| (*stream, byte)));
    (dir, all.collect())
}

/// One item for each offset from the reader's position on, which is `None` in a gap.
fn read(reader: &mut Reader, end: u64) -> Vec<Option<(Stream, u8)>> {
    let (from, mut all) = (reader.position(), Vec::new());
    while let Some(piece) = reader.next(end).unwrap() {
        let at = from + all.len() as u64;
        match piece {
            Piece::Output { offset, stream, bytes } => {
                assert_eq!(offset, at);
                all.extend(bytes.into_iter().map(|byte| Some((stream, byte))));
            }
            Piece::Gap { range: gap, .. } => {
                assert_eq!(gap.start, at);
                all.extend(gap.map(|_| None));
            }
        }
    }
    all
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn exactly_the_newest_bytes_are_read_back(writes in writes(), limit in 1..30_000u64, from in 0..20_000u64) {
        let (dir, all) = written(&writes, limit);
        let (mut reader, end) = Reader::open(dir.path()).unwrap();
        prop_assert_eq!(end, all.len() as u64);
        reader.seek(from);
        let kept = |at: u64| (at + limit >= end).then(|| all[at as usize]);
        prop_assert_eq!(read(&mut reader, end), (from..end).map(kept).collect::<Vec<_>>());
    }

    #[test]
    fn a_tail_counts_the_lines_of_its_own_stream(writes in writes(), lines in 0..200usize) {
        let (dir, all) = written(&writes, u64::MAX);
        let stderr = |(stream, byte)| (stream == Stream::Stderr).then_some(byte);
        let whole: Vec<u8> = all.into_iter().filter_map(stderr).collect();
        let whole: Vec<_> = whole.split_inclusive(|&byte| byte == b'\n').collect();

        let (mut reader, end) = Reader::open(dir.path()).unwrap();
        reader.skip_to_tail(lines as u64, Some(Stream::Stderr), end).unwrap();
        let tail: Vec<u8> = read(&mut reader, end).into_iter().flatten().filter_map(stderr).collect();
        prop_assert_eq!(tail, whole[whole.len().saturating_sub(lines)..].concat());
    }
}

#[test]
fn what_is_skipped_is_a_gap_at_once_and_later_offsets_stay_true() {
    let dir = tempfile::tempdir().unwrap();
    let all = || {
        let (mut reader, end) = Reader::open(dir.path()).unwrap();
        let bytes = read(&mut reader, end).into_iter();
        String::from_iter(bytes.map(|it| it.map_or('?', |(_, byte)| byte.into())))
    };
    let mut log = Writer::create(dir.path(), 8192, None).unwrap();
    log.append(Stream::Stderr, b"ab");
    log.skip_to(2);
    assert!(!log.is_incomplete());
    // Skips in a row must not push out the segments that hold something.
    (3..=100).for_each(|end| log.skip_to(end));
    assert_eq!(all(), format!("ab{:?<98}", ""));
    log.append(Stream::Stdout, b"cd");
    assert_eq!((all(), log.is_incomplete()), (format!("ab{:?<98}cd", ""), true));
}

#[test]
fn a_reader_that_is_overtaken_is_told_the_range_and_goes_on() {
    let dir = tempfile::tempdir().unwrap();
    let mut log = Writer::create(dir.path(), 8192, None).unwrap();
    log.append(Stream::Stdout, b"first");
    let (mut reader, end) = Reader::open(dir.path()).unwrap();
    assert_eq!(read(&mut reader, end).len(), 5);

    (0..100).for_each(|_| log.append(Stream::Stderr, &[b'x'; 1000]));
    let rest = read(&mut reader, log.end());
    assert_eq!((rest.len(), rest[0]), (100_000, None));
    assert!(rest[100_000 - 8192..].iter().all(|&it| it == Some((Stream::Stderr, b'x'))));
    let on_disk: u64 = std::fs::read_dir(dir.path())
        .unwrap()
        .map(|it| it.unwrap().metadata().unwrap().len())
        .sum();
    assert!(on_disk < 8192 + 2 * 5000, "{on_disk}");
}

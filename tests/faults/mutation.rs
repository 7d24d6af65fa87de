//! Makes garbage that is close enough to the real thing to get past a parser's first check.

use std::env;

use fastrand::Rng;

/// Numbers at which arithmetic, a cast or an allocation goes wrong.
const NUMBERS: &[&str] = &[
    "0",
    "1",
    "-1",
    "255",
    "65535",
    "2147483647",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
    "1e400",
];
const WORDS: &[&str] = &[
    "null",
    "\"\"",
    "[]",
    "{}",
    "\n",
    "\r\n",
    "\0",
    "é",
    "\u{1f980}",
    "\x1b[",
    "\\",
    "#",
    ",",
    ".",
];

/// One generator for each case. `FUZZ=N` makes it N times as many.
pub(super) fn cases(usual: u64) -> impl Iterator<Item = Rng> {
    let times = env::var("FUZZ").map_or(1, |times| times.parse().unwrap());
    (0..usual * times).map(Rng::with_seed)
}

pub(super) fn mutated(sound: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..[1, 1, 1, 2, 4][rng.usize(..5)] {
        let at = rng.usize(..=bytes.len());
        let end = bytes.len().min(at + rng.usize(..12));
        let (range, new) = match rng.u8(..8) {
            0 => (at..bytes.len(), Vec::new()),
            1 => (at..end, Vec::new()),
            2 => (at..end, (at..end).map(|_| rng.u8(..)).collect()),
            3 => (at..at, bytes[rng.usize(..=at)..at].to_vec()),
            4 => (at..at, WORDS[rng.usize(..WORDS.len())].into()),
            _ => {
                let is_start = |&at: &usize| {
                    bytes[at].is_ascii_digit()
                        && (at == 0 || !bytes[at - 1].is_ascii_alphanumeric())
                };
                let start =
                    rng.choice(Vec::from_iter((0..bytes.len()).filter(is_start))).unwrap_or(at);
                let digits = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                (start..start + digits, NUMBERS[rng.usize(..NUMBERS.len())].into())
            }
        };
        bytes.splice(range, new);
    }
    bytes
}

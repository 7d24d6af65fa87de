//! Whether a log tells the truth about what a worker wrote.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Two pipes have no order between them, so a log may take from these in any turns.
#[derive(Debug)]
pub(super) struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub(super) fn len(&self) -> usize {
        self.stdout.len() + self.stderr.len()
    }

    /// Requires that each piece is true and follows the one before. Gives where the last one ends.
    pub(super) fn account_for(&self, pieces: &[Value]) -> Result<usize> {
        // How much of the log so far may have been stdout. A gap does not say.
        let (mut at, mut shares) = (0, vec![0]);
        for piece in pieces.iter().filter(|piece| piece["error"].is_null()) {
            let text = piece["text"].as_str();
            let (start, end) = match text {
                Some(_) => (&piece["offset"], &piece["end"]),
                None => (&piece["gap"]["start"], &piece["gap"]["end"]),
            };
            ensure!(*start == at, "unannounced gap: at {at} comes {piece}");
            let end = end.as_u64().context("a piece has no end")? as usize;
            match text {
                None => shares = Vec::from_iter(shares[0]..=shares[shares.len() - 1] + end - at),
                Some(text) if piece["stream"] == "stderr" => {
                    shares.retain(|share| has(&self.stderr, at - share, text));
                }
                Some(text) => {
                    shares.retain(|&share| has(&self.stdout, share, text));
                    shares.iter_mut().for_each(|share| *share += text.len());
                }
            }
            shares.retain(|&share| share <= self.stdout.len() && end <= share + self.stderr.len());
            ensure!(!shares.is_empty(), "the log is wrong at {at}: {piece}");
            at = end;
        }
        Ok(at)
    }
}

fn has(stream: &str, at: usize, text: &str) -> bool {
    stream.get(at..).is_some_and(|rest| rest.starts_with(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each piece is a stream and its text, or a gap and as many characters as it lost.
    fn audit(log: &[(&str, &str)]) -> Result<usize> {
        let mut end = 0;
        let pieces = log.iter().map(|&(stream, text)| {
            let start = end;
            end += text.len();
            match stream {
                "gap" => json!({"gap": {"start": start, "end": end}}),
                _ => json!({"offset": start, "end": end, "stream": stream, "text": text}),
            }
        });
        Output { stdout: "abcd".into(), stderr: "wxyz".into() }.account_for(&Vec::from_iter(pieces))
    }

    #[test]
    fn the_streams_may_take_turns_and_share_a_gap() {
        assert_eq!(audit(&[("stdout", "a"), ("stderr", "wxyz"), ("stdout", "bcd")]).unwrap(), 8);
        assert_eq!(audit(&[("gap", "..."), ("stderr", "xyz"), ("stdout", "cd")]).unwrap(), 8);
    }

    #[test]
    fn a_byte_that_is_skipped_repeated_or_on_the_wrong_stream_is_found() {
        assert!(audit(&[("stdout", "a"), ("stdout", "cd")]).is_err());
        assert!(audit(&[("stdout", "ab"), ("stderr", "w"), ("stdout", "bc")]).is_err());
        assert!(audit(&[("stderr", "ab")]).is_err());
        assert!(audit(&[("gap", ".."), ("stdout", "cd"), ("stderr", "xyz")]).is_err());
    }
}

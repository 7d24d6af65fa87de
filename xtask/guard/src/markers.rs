//! Finds the comments that exempt one statement: `// guard-exempt(PLACE): REASON`.

use std::ops::Range;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;

use crate::finding::Position;

const OPENING: &str = "// guard-exempt";

#[derive(Debug)]
pub(crate) struct Marker {
    pub(crate) position: Position,
    /// The line that it exempts: its own, or the next if it stands alone.
    pub(crate) covers: usize,
    /// `None` unless it has both a place and a reason.
    pub(crate) place: Option<String>,
}

pub(crate) fn find(text: &str, tree: &syn::File) -> Vec<Marker> {
    if !text.contains(OPENING) {
        return Vec::new();
    }
    // The parser drops comments, so a marker is that text anywhere outside a literal. To the
    // parser, documentation is a literal too.
    let literals = literals(tree.to_token_stream());
    let markers = (1..).zip(text.lines()).filter_map(|(line, text)| {
        text.match_indices(OPENING).find_map(|(offset, _)| {
            let (before, rest) = (&text[..offset], &text[offset + OPENING.len()..]);
            let position = Position { line, column: before.chars().count() + 1 };
            let covers = if before.trim().is_empty() { line + 1 } else { line };
            let quoted = literals.iter().any(|literal| literal.contains(&position));
            (!quoted).then(|| Marker { position, covers, place: place_with_reason(rest) })
        })
    });
    markers.collect()
}

fn place_with_reason(rest: &str) -> Option<String> {
    let (place, reason) = rest.strip_prefix('(')?.split_once("):")?;
    (!place.is_empty() && !reason.trim().is_empty()).then(|| place.to_owned())
}

fn literals(tokens: TokenStream) -> Vec<Range<Position>> {
    let within = |token| match token {
        TokenTree::Literal(literal) => {
            vec![Position::start_of(literal.span())..Position::end_of(literal.span())]
        }
        TokenTree::Group(group) => literals(group.stream()),
        TokenTree::Ident(_) | TokenTree::Punct(_) => Vec::new(),
    };
    tokens.into_iter().flat_map(within).collect()
}

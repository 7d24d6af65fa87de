//! Where a statement starts, and how to name it.

use proc_macro2::{Delimiter, TokenTree};
use quote::ToTokens;

use crate::finding::Position;

/// A statement's tokens, without its leading attributes.
pub(super) struct Statement(Vec<TokenTree>);

impl Statement {
    pub(super) fn new(node: &impl ToTokens) -> Self {
        let mut tokens: Vec<_> = node.to_token_stream().into_iter().collect();
        while matches!(&tokens[..], [TokenTree::Punct(mark), _, ..] if mark.as_char() == '#') {
            tokens.drain(..2);
        }
        Self(tokens)
    }

    pub(super) fn position(&self) -> Position {
        self.0.first().map_or(Position::TOP, |token| Position::start_of(token.span()))
    }

    /// Such as `let _ = file.write_all(..);`. Baselines hold these, so the form must not change.
    pub(super) fn outline(&self) -> String {
        let mut outline = String::new();
        for token in &self.0 {
            let text = match token {
                TokenTree::Group(group) => match group.delimiter() {
                    Delimiter::Parenthesis if outline == "let" => " (..)".to_owned(),
                    Delimiter::Parenthesis if group.stream().is_empty() => "()".to_owned(),
                    Delimiter::Parenthesis | Delimiter::None => "(..)".to_owned(),
                    Delimiter::Bracket => "[..]".to_owned(),
                    Delimiter::Brace => " {..}".to_owned(),
                },
                TokenTree::Punct(mark) if mark.as_char() == '=' => " = ".to_owned(),
                TokenTree::Punct(mark) => mark.to_string(),
                TokenTree::Ident(_) | TokenTree::Literal(_) => {
                    if outline.ends_with(|last: char| last.is_alphanumeric() || "_}".contains(last))
                    {
                        outline.push(' ');
                    }
                    token.to_string().escape_debug().to_string()
                }
            };
            outline.push_str(&text);
        }
        outline.trim().replace("=  =", "==").replace("! =", " !=")
    }
}

//! Where a statement starts, and how to name it.

use proc_macro2::{Delimiter, TokenTree};
use quote::ToTokens;

use crate::finding::Position;
use crate::test_code;

/// A statement's tokens, without its leading attributes.
pub(super) struct Statement {
    tokens: Vec<TokenTree>,
    /// Whether one of those attributes keeps it to tests.
    pub(super) is_test: bool,
}

impl Statement {
    pub(super) fn new(node: &impl ToTokens) -> Self {
        let mut tokens: Vec<_> = node.to_token_stream().into_iter().collect();
        let mut is_test = false;
        while let [TokenTree::Punct(mark), attribute, ..] = &tokens[..]
            && mark.as_char() == '#'
        {
            if let TokenTree::Group(attribute) = attribute {
                is_test |= syn::parse2(attribute.stream()).is_ok_and(|it| test_code::marks(&it));
            }
            tokens.drain(..2);
        }
        Self { tokens, is_test }
    }

    pub(super) fn position(&self) -> Position {
        self.tokens.first().map_or(Position::TOP, |token| Position::start_of(token.span()))
    }

    /// Whether it is a `let` with any pattern but `_`.
    pub(super) fn binds(&self) -> bool {
        let is = |token: &TokenTree, word| matches!(token, TokenTree::Ident(name) if name == word);
        matches!(&self.tokens[..], [first, second, ..] if is(first, "let") && !is(second, "_"))
    }

    /// Such as `let _ = file.write_all(..);`. Baselines hold these, so the form must not change.
    pub(super) fn outline(&self) -> String {
        let mut outline = String::new();
        for token in &self.tokens {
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

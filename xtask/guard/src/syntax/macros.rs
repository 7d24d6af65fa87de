//! Digs the Rust out of a macro's arguments, without knowing the macro.

use proc_macro2::{Group, TokenStream, TokenTree};
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Block, Expr, Macro, Stmt, Token};

use super::shapes::last_name;

/// To these, code is data.
const QUOTERS: &[&str] = &["stringify", "quote", "quote_spanned", "parse_quote"];

/// Statements that share a scope.
type Fragment = Vec<Stmt>;

/// The largest pieces of `call`'s arguments that parse.
pub(super) fn fragments(call: &Macro) -> Vec<Fragment> {
    if QUOTERS.contains(&last_name(&call.path).as_str()) {
        return Vec::new();
    }
    within(without_dollars(call.tokens.clone()))
}

/// Whether `call` is a standard assertion or print, whose arguments are plain expressions.
pub(super) fn is_plain(call: &Macro) -> bool {
    ["assert", "assert_eq", "assert_ne", "eprintln", "format", "println"]
        .contains(&last_name(&call.path).as_str())
}

/// The arguments of `call`, if they are a list of expressions.
pub(super) fn arguments(call: &Macro) -> Vec<Expr> {
    let list = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
    list.into_iter().flatten().collect()
}

/// Every identifier in `tokens`, at any depth.
pub(crate) fn words(tokens: TokenStream) -> Vec<String> {
    let within = |token| match token {
        TokenTree::Ident(name) => vec![name.to_string()],
        TokenTree::Group(group) => words(group.stream()),
        TokenTree::Punct(_) | TokenTree::Literal(_) => Vec::new(),
    };
    tokens.into_iter().flat_map(within).collect()
}

fn within(tokens: TokenStream) -> Vec<Fragment> {
    if let Ok(statements) = Block::parse_within.parse2(tokens.clone()) {
        vec![statements]
    } else if let Ok(list) = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens.clone())
    {
        list.into_iter().map(fragment).collect()
    } else {
        // `sift` accepts every token.
        sift.parse2(tokens).unwrap_or_default()
    }
}

/// Looks inside each bracket and after each `=>` of a syntax that is the macro's own.
///
/// So in `select!` the handlers are read, while `_ = future` is rightly not taken for a statement.
fn sift(input: ParseStream<'_>) -> syn::Result<Vec<Fragment>> {
    let mut found = Vec::new();
    while !input.is_empty() {
        if input.parse::<Option<Token![=>]>>()?.is_some() {
            let ahead = input.fork();
            if !input.peek(syn::token::Brace)
                && let Ok(handler) = ahead.parse()
            {
                input.advance_to(&ahead);
                found.push(fragment(handler));
            }
        } else if let TokenTree::Group(group) = input.parse()? {
            found.extend(within(group.stream()));
        }
    }
    Ok(found)
}

fn fragment(value: Expr) -> Fragment {
    vec![Stmt::Expr(value, None)]
}

/// Makes each `$name` of a `macro_rules!` an ordinary name, so that its rules parse.
fn without_dollars(tokens: TokenStream) -> TokenStream {
    let mut dollar = None;
    let plain = |token| match (dollar.take(), token) {
        (_, TokenTree::Punct(mark)) if mark.as_char() == '$' => {
            dollar = Some(mark.span());
            None
        }
        // A statement that starts with this name starts at its `$`.
        (Some(start), TokenTree::Ident(mut name)) => {
            name.set_span(start);
            Some(name.into())
        }
        (_, TokenTree::Group(group)) => {
            let mut plain = Group::new(group.delimiter(), without_dollars(group.stream()));
            plain.set_span(group.span());
            Some(plain.into())
        }
        (_, other) => Some(other),
    };
    tokens.into_iter().filter_map(plain).collect()
}

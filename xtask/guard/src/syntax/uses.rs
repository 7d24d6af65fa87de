//! What becomes of a variable in the statements after its `let`.

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Expr, Ident, Pat, Stmt};

use super::names::Names;
use super::{macros, shapes};

/// The most that is ever done with a variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Uses {
    None,
    /// It is dropped, aborted or asked about. That joins no handle.
    Incidental,
    /// It is awaited, joined or passed on.
    Real,
}

impl Uses {
    pub(super) fn of(variable: &Ident, statements: &[Stmt], names: &Names) -> Self {
        let mut search = Search { variable, names, found: Uses::None };
        search.statements(statements);
        search.found
    }
}

struct Search<'a> {
    variable: &'a Ident,
    names: &'a Names,
    found: Uses,
}

impl Search<'_> {
    /// Stops where a `let` gives the name to something else.
    fn statements(&mut self, statements: &[Stmt]) {
        for statement in statements {
            self.visit_stmt(statement);
            if let Stmt::Local(local) = statement
                && let (Pat::Ident(binding), _) = shapes::untyped(&local.pat)
                && binding.ident == *self.variable
            {
                break;
            }
        }
    }

    fn is_variable(&self, value: &Expr) -> bool {
        matches!(value, Expr::Path(name) if name.path.is_ident(self.variable))
    }

    fn mentioned_in(&self, tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(name) => name == *self.variable,
            TokenTree::Group(group) => self.mentioned_in(group.stream()),
            TokenTree::Punct(_) | TokenTree::Literal(_) => false,
        })
    }

    fn note(&mut self, uses: Uses) {
        self.found = self.found.max(uses);
    }
}

impl Visit<'_> for Search<'_> {
    fn visit_block(&mut self, block: &syn::Block) {
        self.statements(&block.stmts);
    }

    fn visit_local(&mut self, local: &syn::Local) {
        match (shapes::untyped(&local.pat), &local.init) {
            ((Pat::Wild(_), _), Some(init)) if self.is_variable(&init.expr) => {
                self.note(Uses::Incidental);
            }
            _ => visit::visit_local(self, local),
        }
    }

    fn visit_expr(&mut self, value: &Expr) {
        let incidental = match value {
            Expr::Call(call) => self.names.dropped_by(call),
            Expr::MethodCall(call) if shapes::leaves_unjoined(call) => Some(&*call.receiver),
            Expr::Assign(to) if matches!(*to.left, Expr::Infer(_)) => Some(&*to.right),
            _ => None,
        };
        if incidental.is_some_and(|subject| self.is_variable(subject)) {
            self.note(Uses::Incidental);
        } else if self.is_variable(value) {
            self.note(Uses::Real);
        } else {
            visit::visit_expr(self, value);
        }
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if macros::is_assertion(call) {
            macros::fragments(call).iter().for_each(|fragment| self.statements(fragment));
        } else if self.mentioned_in(call.tokens.clone()) {
            // Any other macro may do anything with it.
            self.note(Uses::Real);
        }
    }
}

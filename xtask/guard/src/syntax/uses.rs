//! What becomes of a variable in the statements after its `let`, and of a field anywhere.

use std::collections::HashSet;
use std::ptr;

use syn::visit::{self, Visit};
use syn::{Expr, Ident, Member, Pat, Stmt};

use super::macros;
use super::names::Names;
use super::shapes::{self, among};

/// Methods of a collection or a `JoinSet` that give none of its handles to the caller.
const NOT_DRAINS: &[&str] = &[
    "abort_all",
    "clear",
    "contains_key",
    "detach_all",
    "extend",
    "insert",
    "is_empty",
    "len",
    "push",
    "push_back",
    "push_front",
    "reserve",
    "retain",
    "spawn",
    "spawn_blocking",
    "spawn_local",
];

const ITERATORS: &[&str] = &["drain", "into_iter", "into_values", "iter", "iter_mut", "values"];

/// The most that is ever done with a variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Uses {
    None,
    /// It is dropped, aborted, added to or asked about. That joins no handle.
    Incidental,
    /// It is awaited, joined or passed on.
    Real,
}

impl Uses {
    pub(super) fn of(variable: &Ident, statements: &[Stmt], names: &Names) -> Self {
        Search::run(variable, names, |search| search.statements(statements))
    }
}

/// The names of the fields with which `file` does something that could join a handle.
pub(crate) fn drained_fields(file: &syn::File) -> HashSet<String> {
    let mut search = FieldSearch::default();
    search.visit_file(file);
    search.found
}

/// The part of `value` that it acts on without joining it, or any handle in it.
fn left_unjoined<'a>(value: &'a Expr, names: &Names) -> Option<&'a Expr> {
    match value {
        Expr::Call(call) => names.dropped_by(call),
        Expr::Assign(to) if matches!(*to.left, Expr::Infer(_)) => Some(&to.right),
        Expr::MethodCall(call)
            if shapes::leaves_unjoined(call) || among(&call.method, NOT_DRAINS) =>
        {
            Some(&call.receiver)
        }
        Expr::MethodCall(call) if among(&call.method, &["for_each", "all", "any"]) => {
            let collection = iterated(&call.receiver)?;
            let joins = match call.args.first()? {
                Expr::Closure(closure) => closure
                    .inputs
                    .iter()
                    .any(|item| is_used(item, names, |search| search.visit_expr(&closure.body))),
                Expr::Path(function) => {
                    !["abort", "drop"].contains(&shapes::last_name(&function.path).as_str())
                }
                _ => true,
            };
            (!joins).then_some(collection)
        }
        Expr::ForLoop(each) => iterated(&each.expr)
            .filter(|_| !is_used(&each.pat, names, |search| search.visit_block(&each.body))),
        _ => None,
    }
}

/// The variable or field whose items `value` gives.
fn iterated(value: &Expr) -> Option<&Expr> {
    match value {
        Expr::Reference(inner) => iterated(&inner.expr),
        Expr::MethodCall(call) if among(&call.method, ITERATORS) => iterated(&call.receiver),
        _ => shapes::place_name(value).map(|_| value),
    }
}

/// Whether `body` makes real use of a variable that `pattern` binds.
fn is_used(pattern: &Pat, names: &Names, body: impl Fn(&mut Search<'_>)) -> bool {
    struct Bindings<'a>(Vec<&'a Ident>);
    impl<'a> Visit<'a> for Bindings<'a> {
        fn visit_pat_ident(&mut self, binding: &'a syn::PatIdent) {
            self.0.push(&binding.ident);
        }
    }
    let mut bindings = Bindings(Vec::new());
    bindings.visit_pat(pattern);
    bindings.0.into_iter().any(|variable| Search::run(variable, names, &body) == Uses::Real)
}

struct Search<'a> {
    variable: &'a Ident,
    names: &'a Names,
    /// What the expressions around the present one leave unjoined, by address.
    unjoined: Vec<Option<*const Expr>>,
    found: Uses,
}

impl Search<'_> {
    fn run(variable: &Ident, names: &Names, visit: impl FnOnce(&mut Search<'_>)) -> Uses {
        let mut search = Search { variable, names, unjoined: Vec::new(), found: Uses::None };
        visit(&mut search);
        search.found
    }

    /// Stops where a `let` gives the name to something else.
    fn statements(&mut self, statements: &[Stmt]) {
        for statement in statements {
            if self.found == Uses::Real {
                break;
            }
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
        if !self.is_variable(value) {
            self.unjoined.push(left_unjoined(value, self.names).map(ptr::from_ref));
            visit::visit_expr(self, value);
            self.unjoined.pop();
        } else if self.unjoined.contains(&Some(ptr::from_ref(value))) {
            self.note(Uses::Incidental);
        } else {
            self.note(Uses::Real);
        }
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let (name, text) = (self.variable.to_string(), call.tokens.to_string());
        if text.contains(&format!("{{{name}}}")) || text.contains(&format!("{{{name}:")) {
            // A format string names it.
            self.note(Uses::Incidental);
        }
        if macros::is_plain(call) {
            macros::fragments(call).iter().for_each(|fragment| self.statements(fragment));
        } else if macros::words(call.tokens.clone()).contains(&name) {
            // Any other macro may do anything with it.
            self.note(Uses::Real);
        }
    }
}

#[derive(Default)]
struct FieldSearch {
    names: Names,
    /// As in [`Search`].
    unjoined: Vec<Option<*const Expr>>,
    found: HashSet<String>,
}

impl Visit<'_> for FieldSearch {
    fn visit_expr(&mut self, value: &Expr) {
        if let Expr::Field(syn::ExprField { member: Member::Named(name), .. }) = value
            && !self.unjoined.contains(&Some(ptr::from_ref(value)))
        {
            self.found.insert(name.to_string());
        }
        self.unjoined.push(left_unjoined(value, &self.names).map(ptr::from_ref));
        visit::visit_expr(self, value);
        self.unjoined.pop();
    }

    fn visit_field_pat(&mut self, field: &syn::FieldPat) {
        if let Member::Named(name) = &field.member {
            self.found.insert(name.to_string());
        }
        visit::visit_field_pat(self, field);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let tokens = call.tokens.to_string();
        let after_dots = tokens.split('.').skip(1).filter_map(|rest| {
            rest.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next()
        });
        self.found.extend(after_dots.map(str::to_owned));
    }
}

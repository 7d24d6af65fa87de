//! Finds the offending statements in one parsed file.
//!
//! The visitor here knows the places where a value is lost. [`names`] and [`shapes`] say what the
//! value was, [`uses`] whether a binding is ever read, and [`macros`] what code a macro holds.

mod macros;
mod names;
mod shapes;
mod statement;
mod uses;

use syn::visit::{self, Visit};
use syn::{Block, Expr, Ident, Pat, Signature, Stmt, Type};

use self::names::Names;
use self::statement::Statement;
use self::uses::Uses;
use crate::finding::{Position, Rule};

#[derive(Debug)]
pub(crate) struct Offence {
    pub(crate) position: Position,
    pub(crate) rule: Rule,
    /// The innermost named function around it, or `-`.
    pub(crate) function: String,
    /// The statement without what is in its brackets.
    pub(crate) outline: String,
}

impl Offence {
    pub(crate) fn message(&self) -> String {
        let loss = match self.rule {
            Rule::UnjoinedSpawn => "spawns work that is never joined",
            Rule::UnreadResult => "binds a result that is never read",
            _ => "throws away a result",
        };
        format!("`{}` {loss}", self.outline)
    }
}

/// At most one for each statement, in the order of the source.
pub(crate) fn offences(file: &syn::File) -> Vec<Offence> {
    let mut finder = Finder::default();
    finder.visit_file(file);
    // A lost handle is also a lost result. It sorts first, and is the one to keep.
    finder.offences.sort_by_key(|offence| (offence.position, offence.rule));
    finder.offences.dedup_by_key(|offence| offence.position);
    finder.offences
}

#[derive(Default)]
struct Finder {
    names: Names,
    /// Those that are being visited, innermost last.
    functions: Vec<String>,
    statements: Vec<Statement>,
    offences: Vec<Offence>,
}

impl Finder {
    fn report(&mut self, rule: Rule) {
        let Some(statement) = self.statements.last() else { return };
        let function = self.functions.last().map_or("-", String::as_str).to_owned();
        let (position, outline) = (statement.position(), statement.outline());
        self.offences.push(Offence { position, rule, function, outline });
    }

    /// `value` is evaluated, and then dropped.
    fn dropped(&mut self, value: &Expr) {
        for value in shapes::outcomes(value) {
            if self.names.is_spawn(value) {
                self.report(Rule::UnjoinedSpawn);
            } else if shapes::is_silenced(value) {
                self.report(Rule::DiscardedResult);
            }
        }
    }

    /// `value` is matched against `_`.
    fn discarded(&mut self, value: &Expr) {
        self.dropped(value);
        if shapes::outcomes(value).into_iter().any(shapes::is_call) {
            self.report(Rule::DiscardedResult);
        }
    }

    /// `value` is matched against the pattern of a `let`, whose bindings only `rest` can use.
    fn matched(&mut self, pattern: &Pat, value: &Expr, rest: &[Stmt]) {
        match (shapes::untyped(pattern), value) {
            ((Pat::Wild(_), _), _) => self.discarded(value),
            ((Pat::Ident(binding), ty), _) => self.bound(&binding.ident, ty, value, rest),
            ((Pat::Tuple(patterns), None), Expr::Tuple(values))
                if patterns.elems.len() == values.elems.len() =>
            {
                for (pattern, value) in patterns.elems.iter().zip(&values.elems) {
                    self.matched(pattern, value, rest);
                }
            }
            _ => {}
        }
    }

    fn bound(&mut self, variable: &Ident, ty: Option<&Type>, value: &Expr, rest: &[Stmt]) {
        let name = variable.to_string();
        let uses = || Uses::of(variable, rest, &self.names);
        let values = shapes::outcomes(value);
        let may_fail =
            |value: &&Expr| shapes::is_call(value) && !shapes::is_guard(&name, ty, value);
        if values.iter().any(|value| self.names.is_spawn(value)) {
            if uses() < Uses::Real {
                self.report(Rule::UnjoinedSpawn);
            }
        } else if name.starts_with('_') && values.iter().any(may_fail) && uses() == Uses::None {
            // The compiler warns of any other name that is never read.
            self.report(Rule::UnreadResult);
        }
    }

    fn statements(&mut self, statements: &[Stmt]) {
        self.names.enter(statements.iter().filter_map(|statement| match statement {
            Stmt::Item(item) => Some(item),
            Stmt::Local(_) | Stmt::Expr(..) | Stmt::Macro(_) => None,
        }));
        for (index, statement) in statements.iter().enumerate() {
            self.statements.push(Statement::new(statement));
            visit::visit_stmt(self, statement);
            match statement {
                Stmt::Local(local) => {
                    let value = local.init.as_ref().map(|init| &*init.expr);
                    if let Some(value) = value {
                        self.matched(&local.pat, value, &statements[index + 1..]);
                    }
                    self.names.bind(&local.pat, value);
                }
                Stmt::Expr(value, Some(_semicolon)) => self.dropped(value),
                Stmt::Expr(_, None) | Stmt::Item(_) | Stmt::Macro(_) => {}
            }
            self.statements.pop();
        }
        self.names.leave();
    }

    /// The body of an arm or a closure is reported as a statement of its own.
    fn body(&mut self, body: &Expr) {
        self.statements.push(Statement::new(body));
        self.visit_expr(body);
        self.statements.pop();
    }

    fn function(&mut self, signature: &Signature, body: &Block) {
        self.functions.push(signature.ident.to_string());
        self.names.enter([]);
        for input in &signature.inputs {
            if let syn::FnArg::Typed(parameter) = input {
                self.names.bind(&Pat::Type(parameter.clone()), None);
            }
        }
        self.visit_block(body);
        self.names.leave();
        self.functions.pop();
    }
}

impl Visit<'_> for Finder {
    fn visit_file(&mut self, file: &syn::File) {
        self.names.enter(&file.items);
        visit::visit_file(self, file);
        self.names.leave();
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.names.enter(module.content.iter().flat_map(|(_, items)| items));
        visit::visit_item_mod(self, module);
        self.names.leave();
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.function(&function.sig, &function.block);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.function(&function.sig, &function.block);
    }

    fn visit_trait_item_fn(&mut self, function: &syn::TraitItemFn) {
        if let Some(body) = &function.default {
            self.function(&function.sig, body);
        }
    }

    fn visit_block(&mut self, block: &Block) {
        self.statements(&block.stmts);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        for fragment in macros::fragments(call) {
            self.statements(&fragment);
        }
    }

    fn visit_arm(&mut self, arm: &syn::Arm) {
        self.visit_pat(&arm.pat);
        self.body(&arm.body);
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        self.names.enter([]);
        for input in &closure.inputs {
            self.names.bind(input, None);
        }
        self.body(&closure.body);
        self.names.leave();
    }

    fn visit_expr_assign(&mut self, assignment: &syn::ExprAssign) {
        if let Expr::Infer(_) = *assignment.left {
            self.discarded(&assignment.right);
        }
        visit::visit_expr_assign(self, assignment);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Some(value) = self.names.dropped_by(call) {
            self.dropped(value);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if shapes::leaves_unjoined(call) && self.names.is_spawn(&call.receiver) {
            self.report(Rule::UnjoinedSpawn);
        }
        visit::visit_expr_method_call(self, call);
    }
}

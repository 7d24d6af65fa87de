//! Finds the statements in one parsed file that have an offending form.
//!
//! The visitor here knows the places where a value is lost. [`spawns`] and [`origins`] say what the
//! value was, [`uses`] whether a binding is ever read, and [`macros`] what code a macro holds.

mod macros;
mod names;
mod origins;
mod shapes;
mod spawns;
mod statement;
mod uses;

use std::mem;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, Ident, Pat, Signature, Stmt, Type};

pub(crate) use self::macros::words;
use self::names::Names;
use self::origins::IS_RESULT;
pub(crate) use self::shapes::{core_of, last_name};
pub(crate) use self::spawns::OwnSpawn;
use self::statement::Statement;
use self::uses::Uses;
pub(crate) use self::uses::drained_fields;
use crate::finding::{Position, Rule};
use crate::index::{Chance, Evidence};
use crate::test_code;

/// A word that, in a binding's name, says that its value is a result.
const RESULT_WORDS: &[&str] = &["err", "error", "ignore", "ignored", "res", "result"];

/// What a statement does wrong.
#[derive(Debug, Clone, Copy)]
enum Loss {
    Handle,
    CollectedHandles,
    Result,
    UnreadResult,
}

#[derive(Debug, Clone)]
pub(crate) struct Offence {
    pub(crate) position: Position,
    pub(crate) rule: Rule,
    loss: Loss,
    /// The innermost named function around it, or `-`.
    pub(crate) function: String,
    /// The statement without what is in its brackets.
    pub(crate) outline: String,
    pub(crate) in_test: bool,
    /// It only counts if the index confirms one of these.
    pub(crate) evidence: Vec<Evidence>,
}

impl Offence {
    pub(crate) fn message(&self) -> String {
        let loss = match self.loss {
            Loss::Handle => "spawns work that is never joined",
            Loss::CollectedHandles => "collects handles that are never joined",
            Loss::Result => "throws away a result",
            Loss::UnreadResult => "binds a result that is never read",
        };
        format!("`{}` {loss}", self.outline)
    }
}

/// There may be several for one statement.
pub(crate) fn offences(file: &syn::File, path: &Path, own_spawns: &[OwnSpawn]) -> Vec<Offence> {
    let names = Names::new(module_name(path), own_spawns.to_vec());
    let mut finder = Finder { names, ..Finder::default() };
    finder.visit_file(file);
    finder.offences
}

/// The name by which other files know the module in this one.
fn module_name(file: &Path) -> String {
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    match name(file).as_str() {
        "lib" | "main" => "crate".to_owned(),
        "mod" => file.parent().map(name).unwrap_or_default(),
        stem => stem.to_owned(),
    }
}

#[derive(Default)]
struct Finder {
    names: Names,
    /// Those that are being visited, innermost last.
    functions: Vec<String>,
    statements: Vec<Statement>,
    /// Whether an item around the present one is only for tests.
    in_test: bool,
    offences: Vec<Offence>,
}

impl Finder {
    /// An offence by the innermost statement.
    fn offence(&self, loss: Loss, evidence: Vec<Evidence>) -> Option<Offence> {
        let statement = self.statements.last()?;
        Some(Offence {
            position: statement.position(),
            rule: match loss {
                Loss::Handle | Loss::CollectedHandles => Rule::UnjoinedSpawn,
                Loss::Result => Rule::DiscardedResult,
                Loss::UnreadResult => Rule::UnreadResult,
            },
            loss,
            function: self.functions.last().map_or("-", String::as_str).to_owned(),
            outline: statement.outline(),
            in_test: self.in_test || self.statements.iter().any(|statement| statement.is_test),
            evidence,
        })
    }

    fn report(&mut self, loss: Loss, evidence: Vec<Evidence>) {
        self.offences.extend(self.offence(loss, evidence));
    }

    /// `value` is evaluated, and then dropped.
    fn dropped(&mut self, value: &Expr) {
        for value in shapes::outcomes(value) {
            if self.names.is_spawn(value) {
                self.report(Loss::Handle, vec![Evidence::Plain]);
            } else if shapes::is_silenced(value) {
                self.report(Loss::Result, self.names.origins(value, Chance::Mixed));
            }
        }
    }

    /// `value` is matched against `_`, which is seldom written for anything but a result.
    fn discarded(&mut self, ty: Option<&Type>, value: &Expr) {
        self.dropped(value);
        if shapes::outcomes(value).into_iter().any(shapes::is_call) {
            self.report(Loss::Result, self.typed_origins(ty, value, Chance::Mixed));
        }
    }

    /// `value` is given to `drop`, which is as often written to release something.
    fn given_to_drop(&mut self, value: &Expr) {
        for value in shapes::outcomes(value) {
            let least = if shapes::makes_guard(value) { Chance::Certain } else { Chance::Unknown };
            let evidence = self.names.origins(value, least);
            if !evidence.is_empty() {
                self.report(Loss::Result, evidence);
            }
        }
    }

    /// As [`Names::origins`], but an annotation settles whether `value` is a result.
    fn typed_origins(&self, ty: Option<&Type>, value: &Expr, least: Chance) -> Vec<Evidence> {
        match ty {
            Some(Type::Infer(_)) | None => self.names.origins(value, least),
            Some(ty) if core_of(ty).is_some_and(|ty| last_name(ty).ends_with("Result")) => {
                self.names.origins(value, IS_RESULT)
            }
            Some(_) => Vec::new(),
        }
    }

    /// `value` is matched against the pattern of a `let`, whose bindings only `rest` can use.
    fn matched(&mut self, pattern: &Pat, value: &Expr, rest: &[Stmt]) {
        match (shapes::untyped(pattern), value) {
            ((Pat::Wild(_), ty), _) => self.discarded(ty, value),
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
                self.report(Loss::Handle, vec![Evidence::Plain]);
            }
        } else if name.starts_with('_') && values.iter().any(may_fail) && uses() == Uses::None {
            // The compiler warns of any other name that is never read. Most of these keep a value
            // alive, so it takes the name or a declaration to show a result.
            let is_named = shapes::has_word(&name, RESULT_WORDS);
            let least = if is_named { Chance::Mixed } else { Chance::Certain };
            self.report(Loss::UnreadResult, self.typed_origins(ty, value, least));
        }
    }

    /// The offence that this `let` will be if it makes a collection, and a handle goes into that.
    fn undrained(&self, pattern: &Pat, value: &Expr, rest: &[Stmt]) -> Option<Offence> {
        let (Pat::Ident(binding), _) = shapes::untyped(pattern) else { return None };
        if shapes::is_new_collection(value)
            && Uses::of(&binding.ident, rest, &self.names) == Uses::Incidental
        {
            return self.offence(Loss::CollectedHandles, vec![Evidence::Plain]);
        }
        None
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
                    let rest = &statements[index + 1..];
                    if let Some(value) = value {
                        self.matched(&local.pat, value, rest);
                    }
                    let undrained = value.and_then(|value| self.undrained(&local.pat, value, rest));
                    self.names.bind(&local.pat, value, undrained);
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
                self.names.bind(&Pat::Type(parameter.clone()), None, None);
            }
        }
        self.visit_block(body);
        self.names.leave();
        self.functions.pop();
    }

    /// Visits an item that has these attributes.
    fn item(&mut self, attributes: &[Attribute], visit: impl FnOnce(&mut Self)) {
        let outer = self.in_test;
        self.in_test |= test_code::is_marked(attributes);
        visit(self);
        self.in_test = outer;
    }

    /// Visits an `impl` or a trait.
    fn with_self(&mut self, ty: Option<String>, visit: impl FnOnce(&mut Self)) {
        let outer = mem::replace(&mut self.names.self_type, ty);
        visit(self);
        self.names.self_type = outer;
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
        let outer = mem::replace(&mut self.names.module, module.ident.to_string());
        self.item(&module.attrs, |this| visit::visit_item_mod(this, module));
        self.names.module = outer;
        self.names.leave();
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        self.with_self(core_of(&item.self_ty).map(last_name), |this| {
            this.item(&item.attrs, |this| visit::visit_item_impl(this, item));
        });
    }

    fn visit_item_trait(&mut self, item: &syn::ItemTrait) {
        self.with_self(Some(item.ident.to_string()), |this| {
            this.item(&item.attrs, |this| visit::visit_item_trait(this, item));
        });
    }

    fn visit_item_static(&mut self, item: &syn::ItemStatic) {
        self.item(&item.attrs, |this| this.visit_expr(&item.expr));
    }

    fn visit_item_macro(&mut self, item: &syn::ItemMacro) {
        self.item(&item.attrs, |this| this.visit_macro(&item.mac));
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.item(&function.attrs, |this| this.function(&function.sig, &function.block));
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.item(&function.attrs, |this| this.function(&function.sig, &function.block));
    }

    fn visit_trait_item_fn(&mut self, function: &syn::TraitItemFn) {
        if let Some(body) = &function.default {
            self.item(&function.attrs, |this| this.function(&function.sig, body));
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
            self.names.bind(input, None, None);
        }
        self.body(&closure.body);
        self.names.leave();
    }

    fn visit_expr_assign(&mut self, assignment: &syn::ExprAssign) {
        if let Expr::Infer(_) = *assignment.left {
            self.discarded(None, &assignment.right);
        }
        visit::visit_expr_assign(self, assignment);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Some(value) = self.names.dropped_by(call) {
            self.dropped(value);
            // `forget` is written to leak a value, and not to lose its failure.
            if !self.names.paths_of(&call.func).iter().any(|path| path.ends_with("::forget")) {
                self.given_to_drop(value);
            }
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        // Some executors' `detach` gives a handle that can still be joined.
        let is_kept = self.statements.last().is_some_and(Statement::binds);
        if shapes::leaves_unjoined(call) && self.names.is_spawn(&call.receiver)
            || !is_kept && self.names.detaches_task(call)
        {
            self.report(Loss::Handle, vec![Evidence::Plain]);
        } else if self.names.collects_handle(call) {
            if let Some(collection) = self.names.variable(&call.receiver) {
                self.offences.extend(collection.undrained.clone());
            } else if let Expr::Field(_) = *call.receiver {
                let field = self.names.type_of(&call.receiver);
                self.report(Loss::CollectedHandles, vec![Evidence::Collected(field)]);
            }
        }
        visit::visit_expr_method_call(self, call);
    }
}

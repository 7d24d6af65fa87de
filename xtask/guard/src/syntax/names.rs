//! What the names in a file stand for, as far as that file tells.

use std::collections::HashMap;

use syn::{Expr, ExprCall, Ident, Item, Member, Pat, Path, UseTree};

use super::Offence;
use super::shapes::{self, among, last_name};
use super::spawns::{self, OwnSpawn};
use crate::index::Receiver;
use crate::index::known::WRAPPERS;

const DROPS: &[&str] =
    &["drop", "std::mem::drop", "core::mem::drop", "std::mem::forget", "core::mem::forget"];

/// Given no argument, each of these methods gives its receiver, or what that wraps.
const ACCESSORS: &[&str] =
    &["as_mut", "as_ref", "borrow", "borrow_mut", "clone", "lock", "read", "write"];

/// Imports can refer to each other in a circle, if only in code that does not compile.
const MAX_ALIASES: usize = 16;

/// What is in scope at a point in the file.
#[derive(Debug, Default)]
pub(super) struct Names {
    /// Outermost first.
    scopes: Vec<Scope>,
    /// The name of the innermost module.
    pub(super) module: String,
    /// The type or trait that `Self` stands for.
    pub(super) self_type: Option<String>,
    pub(super) own_spawns: Vec<OwnSpawn>,
}

#[derive(Debug, Default)]
struct Scope {
    /// Modules and types, which begin longer paths.
    prefixes: HashMap<String, Meaning>,
    /// Functions and variables.
    values: HashMap<String, Meaning>,
    /// The type of each field of the structs here, as written and without wrappers.
    fields: HashMap<String, String>,
    imports: Vec<String>,
    globs: Vec<String>,
}

#[derive(Debug)]
enum Meaning {
    /// Another name for this path, as written.
    Alias(String),
    Variable(Box<Variable>),
    /// A module or a function of the file's own.
    Local,
}

#[derive(Debug)]
pub(super) struct Variable {
    pub(super) ty: Receiver,
    /// It is a runtime or the like, whose `spawn` returns a join handle.
    pub(super) is_spawner: bool,
    /// It is bound to a spawn.
    pub(super) is_handle: bool,
    /// It is bound to some other call that is named like a spawn.
    pub(super) is_task: bool,
    /// It is a collection that is never drained. This is the offence if a handle goes into it.
    pub(super) undrained: Option<Offence>,
}

impl Names {
    pub(super) fn new(module: String, own_spawns: Vec<OwnSpawn>) -> Self {
        Self { module, own_spawns, ..Self::default() }
    }

    pub(super) fn enter<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) {
        let mut scope = Scope::default();
        for item in items {
            let (names, name, meaning) = match item {
                Item::Use(import) => {
                    scope.import("", &import.tree);
                    continue;
                }
                Item::Struct(item) => {
                    scope.fields.extend(item.fields.iter().filter_map(|field| {
                        let ty = written(shapes::core_of(&field.ty)?);
                        Some((field.ident.as_ref()?.to_string(), ty))
                    }));
                    continue;
                }
                Item::ExternCrate(syn::ItemExternCrate {
                    ident, rename: Some((_, name)), ..
                }) => (&mut scope.prefixes, name, Meaning::Alias(ident.to_string())),
                Item::Mod(module) => (&mut scope.prefixes, &module.ident, Meaning::Local),
                Item::Fn(function) => (&mut scope.values, &function.sig.ident, Meaning::Local),
                _ => continue,
            };
            names.insert(name.to_string(), meaning);
        }
        self.scopes.push(scope);
    }

    pub(super) fn leave(&mut self) {
        self.scopes.pop();
    }

    /// Declares the variable of a `let` or a parameter in the innermost scope.
    pub(super) fn bind(&mut self, pattern: &Pat, value: Option<&Expr>, undrained: Option<Offence>) {
        let (Pat::Ident(binding), ty) = shapes::untyped(pattern) else { return };
        let variable = Variable {
            ty: match (ty.and_then(shapes::core_of), value) {
                (Some(ty), _) => self.named_type(last_name(ty)),
                (None, Some(value)) => self.type_of(value),
                (None, None) => Receiver::Unknown,
            },
            is_spawner: self.binds_spawner(&binding.ident, ty, value),
            is_handle: value.is_some_and(|value| self.is_spawn(value)),
            is_task: value.is_some_and(spawns::is_named_like_spawn),
            undrained,
        };
        if let Some(scope) = self.scopes.last_mut() {
            scope.values.insert(binding.ident.to_string(), Meaning::Variable(variable.into()));
        }
    }

    fn meaning(&self, name: &Ident) -> Option<&Meaning> {
        let name = name.to_string();
        self.scopes.iter().rev().find_map(|scope| scope.values.get(&name))
    }

    /// Whether the file declares or imports a value of this name.
    pub(super) fn knows(&self, name: &Ident) -> bool {
        self.meaning(name).is_some()
    }

    /// The variable that `value` names.
    pub(super) fn variable(&self, value: &Expr) -> Option<&Variable> {
        let Expr::Path(name) = value else { return None };
        match self.meaning(name.path.get_ident()?)? {
            Meaning::Variable(variable) => Some(variable),
            Meaning::Alias(_) | Meaning::Local => None,
        }
    }

    /// The type, as written, of a field of one of this file's structs.
    pub(super) fn field_type(&self, name: &str) -> Option<&str> {
        self.scopes.iter().rev().find_map(|scope| scope.fields.get(name)).map(String::as_str)
    }

    /// Whether something in scope is imported from a path that ends so.
    pub(super) fn imports(&self, ending: &str) -> bool {
        self.scopes.iter().flat_map(|scope| &scope.imports).any(|path| path.ends_with(ending))
    }

    /// What the file shows of the type of `value`, without its wrappers.
    pub(super) fn type_of(&self, value: &Expr) -> Receiver {
        if let Some(result) = shapes::unwrapped_from(value) {
            return self.type_of(result);
        }
        match value {
            Expr::Paren(inner) => self.type_of(&inner.expr),
            Expr::Reference(inner) => self.type_of(&inner.expr),
            Expr::Unary(inner) => self.type_of(&inner.expr),
            Expr::Await(inner) => self.type_of(&inner.base),
            Expr::Struct(literal) => self.named_type(last_name(&literal.path)),
            Expr::Path(name) if name.path.is_ident("self") => self.named_type("Self".into()),
            Expr::Path(_) => self.variable(value).map_or(Receiver::Unknown, |it| it.ty.clone()),
            Expr::Field(syn::ExprField { base, member: Member::Named(name), .. }) => {
                Receiver::Field { of: self.type_of(base).into(), name: name.to_string() }
            }
            Expr::Macro(call) => match last_name(&call.mac.path).as_str() {
                "format" => Receiver::Type("String".into()),
                "vec" => Receiver::Type("Vec".into()),
                _ => Receiver::Unknown,
            },
            Expr::MethodCall(call) if call.method == "to_string" => Receiver::Type("String".into()),
            Expr::MethodCall(call) if call.args.is_empty() && among(&call.method, ACCESSORS) => {
                self.type_of(&call.receiver)
            }
            Expr::Call(call) => {
                let Expr::Path(function) = &*call.func else { return Receiver::Unknown };
                match (shapes::owning_type(&function.path), call.args.first()) {
                    (Some(ty), Some(inner)) if WRAPPERS.contains(&ty.as_str()) => {
                        self.type_of(inner)
                    }
                    // Most functions of a type that take no `self` make one.
                    (Some(ty), _) => self.named_type(ty),
                    (None, _) => Receiver::Unknown,
                }
            }
            _ => Receiver::Unknown,
        }
    }

    pub(super) fn named_type(&self, name: String) -> Receiver {
        let name = if name == "Self" { self.self_type.clone() } else { Some(name) };
        name.map_or(Receiver::Unknown, Receiver::Type)
    }

    /// The argument, if `call` is one of `drop` or `forget`.
    pub(super) fn dropped_by<'a>(&self, call: &'a ExprCall) -> Option<&'a Expr> {
        let drops = self.paths_of(&call.func).iter().any(|path| DROPS.contains(&path.as_str()));
        call.args.first().filter(|_| drops)
    }

    /// What [`expand`](Self::expand) makes of `function`, if it is a path.
    pub(super) fn paths_of(&self, function: &Expr) -> Vec<String> {
        match function {
            Expr::Path(function) => self.expand(written(&function.path)),
            _ => Vec::new(),
        }
    }

    /// The full paths that `path` may stand for: none if it is local, and otherwise one through
    /// each glob, and last the one through none.
    pub(super) fn expand(&self, path: String) -> Vec<String> {
        let Some(path) = unalias(&self.scopes, path) else { return Vec::new() };
        let globs = self.scopes.iter().flat_map(|scope| &scope.globs);
        let through_globs =
            globs.filter_map(|glob| unalias(&self.scopes, format!("{glob}::{path}")));
        through_globs.chain([path.clone()]).collect()
    }
}

/// `path` without its generic arguments.
pub(super) fn written(path: &Path) -> String {
    path.segments.iter().map(|part| part.ident.to_string()).collect::<Vec<_>>().join("::")
}

/// Rewrites the head of `path` until no import matches it. `None` if it is the file's own.
fn unalias(mut scopes: &[Scope], mut path: String) -> Option<String> {
    for _ in 0..MAX_ALIASES {
        let (head, rest) = path.split_at(path.find("::").unwrap_or(path.len()));
        if let ("super", Some(rest), [outer @ .., _]) = (head, rest.strip_prefix("::"), scopes)
            && !outer.is_empty()
        {
            (scopes, path) = (outer, rest.to_owned());
            continue;
        }
        let found = scopes.iter().enumerate().rev().find_map(|(depth, scope)| {
            let names = if rest.is_empty() { &scope.values } else { &scope.prefixes };
            Some((depth, names.get(head)?))
        });
        match found {
            Some((depth, Meaning::Alias(target))) if target != head => {
                (scopes, path) = (&scopes[..=depth], format!("{target}{rest}"));
            }
            Some((_, Meaning::Alias(_))) | None => return Some(path),
            Some((_, Meaning::Variable(_) | Meaning::Local)) => return None,
        }
    }
    None
}

impl Scope {
    /// `prefix` is empty or ends in `::`.
    fn import(&mut self, prefix: &str, tree: &UseTree) {
        let parent = prefix.trim_end_matches(':');
        let (original, alias) = match tree {
            UseTree::Path(path) => {
                return self.import(&format!("{prefix}{}::", path.ident), &path.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(prefix, tree));
            }
            UseTree::Glob(_) => return self.globs.push(parent.to_owned()),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path =
            if original == "self" { parent.to_owned() } else { format!("{prefix}{original}") };
        let name = alias.unwrap_or_else(|| path.rsplit(':').next().unwrap_or_default().to_owned());
        self.imports.push(path.clone());
        self.prefixes.insert(name.clone(), Meaning::Alias(path.clone()));
        self.values.insert(name, Meaning::Alias(path));
    }
}

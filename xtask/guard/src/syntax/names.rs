//! What the names in a file stand for, as far as that file tells, and so which calls spawn.

use std::collections::HashMap;

use syn::{Expr, ExprCall, Ident, Item, Member, Pat, Path, Type, UseTree};

use super::shapes::{self, among};

/// The last part of the name of whatever spawns.
const SPAWNS: &[&str] = &["spawn", "spawn_blocking", "spawn_local"];

/// The modules whose [`SPAWNS`] return a join handle. The last two are for a glob import from
/// another file, which leaves the path cut short.
const MODULES: &[&str] = &[
    "std::thread",
    "tokio",
    "tokio::task",
    "async_std::task",
    "actix_rt",
    "smol",
    "thread",
    "task",
];

/// Where the types come from whose [`SPAWNS`] return a join handle. A `JoinSet` or a thread scope
/// keeps the handle itself, and a `Command` starts no task.
const SPAWNERS: &[&str] = &["std::thread::Builder", "tokio::runtime", "tokio::task::Builder"];

/// How a field, or a variable of unknown origin, ends if it is taken for a runtime.
const SPAWNER_NAMES: &[&str] = &["runtime", "rt", "handle"];

const DROPS: &[&str] =
    &["drop", "std::mem::drop", "core::mem::drop", "std::mem::forget", "core::mem::forget"];

/// Imports can refer to each other in a circle, if only in code that does not compile.
const MAX_ALIASES: usize = 16;

/// The scopes around a point in the file, outermost first.
#[derive(Debug, Default)]
pub(super) struct Names(Vec<Scope>);

#[derive(Debug, Default)]
struct Scope {
    /// Modules and types, which begin longer paths.
    prefixes: HashMap<String, Meaning>,
    /// Functions and variables.
    values: HashMap<String, Meaning>,
    globs: Vec<String>,
}

#[derive(Debug, Clone)]
enum Meaning {
    /// Another name for this path, as written.
    Alias(String),
    /// A variable of one of the [`SPAWNERS`].
    Spawner,
    /// Something of the file's own.
    Local,
}

impl Names {
    pub(super) fn enter<'a>(&mut self, items: impl IntoIterator<Item = &'a Item>) {
        let mut scope = Scope::default();
        for item in items {
            let (names, name, meaning) = match item {
                Item::Use(import) => {
                    scope.import("", &import.tree);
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
        self.0.push(scope);
    }

    pub(super) fn leave(&mut self) {
        self.0.pop();
    }

    /// Declares the variable of a `let` or a parameter in the innermost scope.
    pub(super) fn bind(&mut self, pattern: &Pat, value: Option<&Expr>) {
        let (Pat::Ident(binding), ty) = shapes::untyped(pattern) else { return };
        let spawner = match ty {
            Some(ty) => self.is_spawner_type(ty),
            None => {
                named_like_spawner(&binding.ident) || value.is_some_and(|it| self.is_spawner(it))
            }
        };
        let meaning = if spawner { Meaning::Spawner } else { Meaning::Local };
        if let Some(scope) = self.0.last_mut() {
            scope.values.insert(binding.ident.to_string(), meaning);
        }
    }

    /// Whether `value` is the handle of a task or thread that it has just spawned.
    pub(super) fn is_spawn(&self, value: &Expr) -> bool {
        match (value, shapes::unwrapped_from(value)) {
            (_, Some(result)) => self.is_spawn(result),
            (Expr::Paren(inner), _) => self.is_spawn(&inner.expr),
            (Expr::MethodCall(call), _) if among(&call.method, SPAWNS) => {
                call.args.len() == 1 && self.is_spawner(&call.receiver)
            }
            // A thread builder's `Result`, on its way to a `?`.
            (Expr::MethodCall(call), _) => {
                among(&call.method, &["map_err", "context", "with_context", "ok"])
                    && self.is_spawn(&call.receiver)
            }
            (Expr::Call(call), _) => self.callees(call).iter().any(|path| {
                path.rsplit_once("::").is_some_and(|(owner, name)| {
                    SPAWNS.contains(&name) && (MODULES.contains(&owner) || under_spawners(owner))
                })
            }),
            _ => false,
        }
    }

    /// The argument, if `call` is one of `drop` or `forget`.
    pub(super) fn dropped_by<'a>(&self, call: &'a ExprCall) -> Option<&'a Expr> {
        let drops = self.callees(call).iter().any(|path| DROPS.contains(&path.as_str()));
        call.args.first().filter(|_| drops)
    }

    fn is_spawner(&self, value: &Expr) -> bool {
        match value {
            Expr::Paren(inner) => self.is_spawner(&inner.expr),
            Expr::Reference(inner) => self.is_spawner(&inner.expr),
            Expr::Try(inner) => self.is_spawner(&inner.expr),
            Expr::Call(call) => self.callees(call).iter().any(|path| under_spawners(path)),
            Expr::MethodCall(call) => {
                call.method != "block_on"
                    && (named_like_spawner(&call.method) || self.is_spawner(&call.receiver))
            }
            Expr::Field(field) => {
                matches!(&field.member, Member::Named(name) if named_like_spawner(name))
            }
            Expr::Path(variable) => variable.path.get_ident().is_some_and(|name| {
                let key = name.to_string();
                match self.0.iter().rev().find_map(|scope| scope.values.get(&key)) {
                    Some(meaning) => matches!(meaning, Meaning::Spawner),
                    None => named_like_spawner(name),
                }
            }),
            _ => false,
        }
    }

    fn is_spawner_type(&self, ty: &Type) -> bool {
        match ty {
            Type::Reference(inner) => self.is_spawner_type(&inner.elem),
            Type::Path(ty) => self.expand(&ty.path).iter().any(|path| under_spawners(path)),
            _ => false,
        }
    }

    fn callees(&self, call: &ExprCall) -> Vec<String> {
        match &*call.func {
            Expr::Path(function) => self.expand(&function.path),
            _ => Vec::new(),
        }
    }

    /// The full paths that `path` may stand for: several if there are globs, none if it is local.
    fn expand(&self, path: &Path) -> Vec<String> {
        let segments: Vec<_> = path.segments.iter().map(|part| part.ident.to_string()).collect();
        let Some(path) = unalias(&self.0, segments.join("::")) else { return Vec::new() };
        let globs = self.0.iter().flat_map(|scope| &scope.globs);
        let through_globs = globs.filter_map(|glob| unalias(&self.0, format!("{glob}::{path}")));
        through_globs.chain([path.clone()]).collect()
    }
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
            Some((_, Meaning::Spawner | Meaning::Local)) => return None,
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
        self.prefixes.insert(name.clone(), Meaning::Alias(path.clone()));
        self.values.insert(name, Meaning::Alias(path));
    }
}

fn under_spawners(path: &str) -> bool {
    SPAWNERS.iter().any(|spawner| path.starts_with(spawner))
}

fn named_like_spawner(name: &Ident) -> bool {
    let name = name.to_string().to_lowercase();
    name.rsplit('_').next().is_some_and(|word| SPAWNER_NAMES.contains(&word))
}

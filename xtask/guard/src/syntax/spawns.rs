//! Which expressions start a task or a thread, and give its handle.

use serde::Deserialize;
use syn::{Expr, ExprMethodCall, Ident, Type};

use super::macros;
use super::names::{Names, written};
use super::shapes::{self, among, has_word, last_name};
use crate::index::Receiver;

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
    "actix_web::rt",
    "smol",
    "thread",
    "task",
];

/// Where the types come from whose [`SPAWNS`] return a join handle. A `JoinSet` or a thread scope
/// keeps the handle itself, and a `Command` starts no task.
const SPAWNERS: &[&str] = &[
    "std::thread::Builder",
    "tokio::runtime",
    "tokio::task::Builder",
    "tokio::task::LocalSet",
    "task::LocalSet",
    "LocalSet",
];

/// How a field, or a variable of unknown origin, ends if it is taken for a runtime.
const SPAWNER_NAMES: &[&str] = &["runtime", "rt", "handle"];

/// The methods that put their arguments into a collection.
const ADDERS: &[&str] = &["extend", "insert", "push", "push_back", "push_front"];

/// A project's own function that returns a handle.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct OwnSpawn {
    /// The module or type just before the name, if one was given.
    owner: Option<String>,
    name: String,
}

impl TryFrom<String> for OwnSpawn {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path: syn::Path = syn::parse_str(&text)
            .map_err(|_| format!("`{text}` is not a name or a path, such as `jobs::start`"))?;
        let owner = path.segments.iter().rev().nth(1).map(|part| part.ident.to_string());
        Ok(Self { owner, name: last_name(&path) })
    }
}

impl Names {
    /// Whether `value` is the handle of work that it has just spawned, or a collection of such.
    pub(super) fn is_spawn(&self, value: &Expr) -> bool {
        if let Some(result) = shapes::unwrapped_from(value) {
            return self.is_spawn(result);
        }
        match value {
            Expr::Paren(inner) => self.is_spawn(&inner.expr),
            Expr::Call(call) => self.is_spawn_function(&call.func),
            Expr::Macro(list) if last_name(&list.mac.path) == "vec" => {
                macros::arguments(&list.mac).iter().any(|item| self.gives_spawn(item))
            }
            Expr::MethodCall(call) if self.is_own_spawn_method(call) => true,
            Expr::MethodCall(call) if among(&call.method, SPAWNS) => {
                call.args.len() == 1 && self.is_spawner(&call.receiver)
            }
            Expr::MethodCall(call) if call.method == "collect" => {
                self.maps_to_spawns(&call.receiver)
            }
            // A thread builder's `Result`, on its way to a `?`.
            Expr::MethodCall(call) => {
                among(&call.method, &["map_err", "context", "with_context", "ok"])
                    && self.is_spawn(&call.receiver)
            }
            _ => false,
        }
    }

    /// Whether `call` puts a handle into its receiver, if that is a collection or a `JoinSet`.
    pub(super) fn collects_handle(&self, call: &ExprMethodCall) -> bool {
        let is_handle = |value: &Expr| {
            self.is_spawn(value)
                || self.maps_to_spawns(value)
                || self.variable(value).is_some_and(|variable| variable.is_handle)
        };
        among(&call.method, SPAWNS)
            || among(&call.method, ADDERS)
                && call.args.iter().flat_map(shapes::outcomes).any(is_handle)
    }

    /// Whether `call` is `.detach()` on a task of an executor that is not otherwise known.
    ///
    /// Processes, subscriptions and connections have that method too.
    pub(super) fn detaches_task(&self, call: &ExprMethodCall) -> bool {
        if call.method != "detach" || !call.args.is_empty() {
            return false;
        }
        match (self.variable(&call.receiver), self.type_name(&call.receiver)) {
            // Its `let` is what is reported.
            (Some(variable), _) if variable.is_handle => false,
            (Some(variable), _) if variable.is_task => true,
            (_, _) if is_named_like_spawn(&call.receiver) => true,
            (_, Some(ty)) => ty == "Task" || ty == "JoinHandle",
            (_, None) => {
                shapes::place_name(&call.receiver).is_some_and(|it| ends_in(it, &["task"]))
            }
        }
    }

    /// Whether `call` spawns into a thread scope or a `JoinSet`, which keeps the outcome.
    pub(super) fn spawns_into_owner(&self, call: &ExprMethodCall) -> bool {
        among(&call.method, SPAWNS)
            && match self.type_name(&call.receiver) {
                Some(ty) => ty == "Scope" || ty == "JoinSet",
                None => shapes::place_name(&call.receiver)
                    .is_some_and(|name| ends_in(name, &["s", "scope", "set"])),
            }
    }

    /// Whether a variable that is declared so is a runtime or the like.
    pub(super) fn binds_spawner(
        &self,
        name: &Ident,
        ty: Option<&Type>,
        value: Option<&Expr>,
    ) -> bool {
        match ty {
            Some(ty) => shapes::core_of(ty).is_some_and(|ty| self.is_spawner_type(written(ty))),
            None => ends_in(name, SPAWNER_NAMES) || value.is_some_and(|it| self.is_spawner(it)),
        }
    }

    fn gives_spawn(&self, value: &Expr) -> bool {
        shapes::outcomes(value).into_iter().any(|value| self.is_spawn(value))
    }

    /// Whether `value` is an iterator that ends in `.map(..)` with a spawn.
    fn maps_to_spawns(&self, value: &Expr) -> bool {
        let Expr::MethodCall(call) = value else { return false };
        call.method == "map"
            && call.args.iter().any(|function| match function {
                Expr::Closure(closure) => self.gives_spawn(&closure.body),
                _ => self.is_spawn_function(function),
            })
    }

    fn is_spawn_function(&self, function: &Expr) -> bool {
        let Expr::Path(syn::ExprPath { path, .. }) = function else { return false };
        let mut paths = self.paths_of(function);
        let is_known =
            paths.iter().filter_map(|path| path.rsplit_once("::")).any(|(owner, name)| {
                SPAWNS.contains(&name) && (MODULES.contains(&owner) || under_spawners(owner))
            });
        if paths.is_empty() && self.variable(function).is_none() {
            paths.push(format!("{}::{}", self.module, written(path)));
        }
        is_known
            || paths.iter().any(|path| {
                let mut parts = path.rsplit("::");
                let (name, owner) = (parts.next().unwrap_or(path), parts.next());
                let own_type = self.self_type.as_deref().filter(|_| owner == Some("Self"));
                self.is_own_spawn(own_type.or(owner), name)
            })
    }

    fn is_own_spawn_method(&self, call: &ExprMethodCall) -> bool {
        !self.own_spawns.is_empty()
            && self
                .is_own_spawn(self.type_name(&call.receiver).as_deref(), &call.method.to_string())
    }

    fn is_own_spawn(&self, owner: Option<&str>, name: &str) -> bool {
        let fits = |own: &OwnSpawn| own.owner.is_none() || own.owner.as_deref() == owner;
        self.own_spawns.iter().any(|own| own.name == name && fits(own))
    }

    /// The last name of the type of `value`, if this file shows it.
    fn type_name(&self, value: &Expr) -> Option<String> {
        match self.type_of(value) {
            Receiver::Unknown => None,
            Receiver::Type(name) => Some(name),
            Receiver::Field { name, .. } => {
                self.field_type(&name)?.rsplit("::").next().map(Into::into)
            }
        }
    }

    fn is_spawner(&self, value: &Expr) -> bool {
        match value {
            Expr::Paren(inner) => self.is_spawner(&inner.expr),
            Expr::Reference(inner) => self.is_spawner(&inner.expr),
            Expr::Try(inner) => self.is_spawner(&inner.expr),
            Expr::Call(call) => self.paths_of(&call.func).iter().any(|path| under_spawners(path)),
            Expr::MethodCall(call) => {
                !among(&call.method, &["block_on", "run_until"])
                    && (ends_in(&call.method, SPAWNER_NAMES) || self.is_spawner(&call.receiver))
            }
            Expr::Field(_) => shapes::place_name(value).is_some_and(|name| {
                let ty = self.field_type(&name.to_string());
                ends_in(name, SPAWNER_NAMES) || ty.is_some_and(|ty| self.is_spawner_type(ty.into()))
            }),
            Expr::Path(_) => match self.variable(value) {
                Some(variable) => variable.is_spawner,
                None => shapes::place_name(value)
                    .is_some_and(|name| !self.knows(name) && ends_in(name, SPAWNER_NAMES)),
            },
            _ => false,
        }
    }

    fn is_spawner_type(&self, ty: String) -> bool {
        self.expand(ty).iter().any(|path| under_spawners(path))
    }
}

/// Whether `value` is a call such as `executor.spawn(work)`. Starting a process can fail, so that
/// has a `?` or an `unwrap` after it.
pub(super) fn is_named_like_spawn(value: &Expr) -> bool {
    let (name, arguments) = match value {
        Expr::MethodCall(call) => (call.method.to_string(), &call.args),
        Expr::Call(call) => match &*call.func {
            Expr::Path(function) => (last_name(&function.path), &call.args),
            _ => return false,
        },
        _ => return false,
    };
    !arguments.is_empty() && has_word(&name, &["spawn", "unblock"])
}

fn under_spawners(path: &str) -> bool {
    SPAWNERS.iter().any(|spawner| path.starts_with(spawner))
}

/// Whether the last part of `name` is one of `words`.
fn ends_in(name: &Ident, words: &[&str]) -> bool {
    name.to_string().to_lowercase().rsplit('_').next().is_some_and(|word| words.contains(&word))
}

//! What can be told of an expression from its shape alone.

use syn::{Block, Expr, ExprMethodCall, Ident, Member, Pat, Path, Stmt, Type};

use crate::index::known::{COLLECTIONS, WRAPPERS};

/// Each takes the value out of a `Result`, and does not lose the error.
const UNWRAPPERS: &[&str] = &["unwrap", "expect", "unwrap_or_else"];

/// Methods of a handle, or of the `Result` that holds one, that do not wait for its work.
const NOT_JOINS: &[&str] =
    &["abort", "abort_handle", "detach", "id", "is_err", "is_finished", "is_ok", "thread"];

/// A word that, in a binding's name or a function's, says that a value is kept for its `Drop`.
const GUARD_WORDS: &[&str] = &[
    "acquire",
    "alive",
    "borrow",
    "defer",
    "enter",
    "entered",
    "guard",
    "held",
    "hold",
    "keep",
    "lock",
    "permit",
    "span",
    "subscribe",
];

/// The expressions that may give `value` its value: through blocks, branches and tuples.
pub(super) fn outcomes(value: &Expr) -> Vec<&Expr> {
    match value {
        Expr::Paren(inner) => outcomes(&inner.expr),
        Expr::Reference(inner) => outcomes(&inner.expr),
        Expr::Block(inner) => tail(&inner.block),
        Expr::Unsafe(inner) => tail(&inner.block),
        Expr::Tuple(tuple) => tuple.elems.iter().flat_map(outcomes).collect(),
        Expr::Array(array) => array.elems.iter().flat_map(outcomes).collect(),
        Expr::Match(choice) => choice.arms.iter().flat_map(|arm| outcomes(&arm.body)).collect(),
        Expr::If(choice) => {
            let otherwise = choice.else_branch.iter().flat_map(|(_, branch)| outcomes(branch));
            tail(&choice.then_branch).into_iter().chain(otherwise).collect()
        }
        _ => vec![value],
    }
}

fn tail(block: &Block) -> Vec<&Expr> {
    match block.stmts.last() {
        Some(Stmt::Expr(value, None)) => outcomes(value),
        _ => Vec::new(),
    }
}

/// Whether `value` comes from running something. Awaiting counts: a task's panic arrives that way.
pub(super) fn is_call(value: &Expr) -> bool {
    matches!(
        value,
        Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_) | Expr::Await(_) | Expr::Try(_)
    )
}

/// Whether `value` is a `Result` made into something that holds no error.
pub(super) fn is_silenced(value: &Expr) -> bool {
    let Expr::MethodCall(call) = value else { return false };
    match call.args.first() {
        None => among(&call.method, &["ok", "err", "is_ok", "is_err", "unwrap_or_default"]),
        Some(fallback) => {
            call.method == "unwrap_or" || call.method == "unwrap_or_else" && does_nothing(fallback)
        }
    }
}

/// Whether `function` is `drop`, `|_| ()` or `|_| {}`.
pub(super) fn does_nothing(function: &Expr) -> bool {
    drops_its_input(function)
        && match function {
            Expr::Closure(closure) => match &*closure.body {
                Expr::Tuple(unit) => unit.elems.is_empty(),
                Expr::Block(body) => body.block.stmts.is_empty(),
                _ => false,
            },
            _ => true,
        }
}

/// Whether `value` makes an empty collection.
pub(super) fn is_new_collection(value: &Expr) -> bool {
    match value {
        Expr::Macro(call) => last_name(&call.mac.path) == "vec",
        Expr::Call(call) => {
            let Expr::Path(function) = &*call.func else { return false };
            ["new", "with_capacity", "default"].contains(&last_name(&function.path).as_str())
                && owning_type(&function.path).is_some_and(|ty| COLLECTIONS.contains(&ty.as_str()))
        }
        _ => false,
    }
}

/// The name of the variable or the field that `value` is.
pub(super) fn place_name(value: &Expr) -> Option<&Ident> {
    match value {
        Expr::Path(variable) => variable.path.get_ident(),
        Expr::Field(syn::ExprField { member: Member::Named(name), .. }) => Some(name),
        _ => None,
    }
}

/// The `Type` of `Type::function`.
pub(super) fn owning_type(function: &Path) -> Option<String> {
    let owner = function.segments.iter().rev().nth(1)?.ident.to_string();
    owner.starts_with(char::is_uppercase).then_some(owner)
}

pub(super) fn leaves_unjoined(call: &ExprMethodCall) -> bool {
    among(&call.method, NOT_JOINS) || call.method == "map" && call.args.iter().all(drops_its_input)
}

/// Whether `function` is `drop` or `|_| ..`.
fn drops_its_input(function: &Expr) -> bool {
    match function {
        Expr::Path(name) => last_name(&name.path) == "drop",
        Expr::Closure(closure) => matches!(closure.inputs.first(), Some(Pat::Wild(_))),
        _ => false,
    }
}

/// The `Result` that `value` is unwrapped from, by `?` or a method.
pub(super) fn unwrapped_from(value: &Expr) -> Option<&Expr> {
    match value {
        Expr::Try(attempt) => Some(&attempt.expr),
        Expr::MethodCall(call) if among(&call.method, UNWRAPPERS) => Some(&call.receiver),
        _ => None,
    }
}

/// Whether anything shows that `let name: ty = value` keeps a guard, and not an unread failure.
pub(super) fn is_guard(name: &str, ty: Option<&Type>, value: &Expr) -> bool {
    match ty {
        Some(Type::Path(ty)) => !last_name(&ty.path).ends_with("Result"),
        Some(Type::Infer(_)) | None => {
            has_guard_word(name) || unwrapped_from(value).is_some() || makes_guard(value)
        }
        Some(_) => true,
    }
}

pub(super) fn makes_guard(value: &Expr) -> bool {
    match value {
        Expr::Await(future) => makes_guard(&future.base),
        Expr::Macro(call) => has_guard_word(&last_name(&call.mac.path)),
        Expr::MethodCall(call) => {
            // A lock's `read` and `write` take no buffer.
            let plain = call.args.is_empty()
                && among(&call.method, &["read", "write", "clone", "set_default"]);
            plain || has_guard_word(&call.method.to_string())
        }
        Expr::Call(call) => {
            let Expr::Path(function) = &*call.func else { return false };
            let name = last_name(&function.path);
            let of_a_type = owning_type(&function.path).is_some();
            // A type's function that is given nothing to act on can only be making a value.
            let constructs = name == "new"
                || name.starts_with(char::is_uppercase)
                || of_a_type && call.args.is_empty();
            constructs || name == "clone" || name == "set_default" || has_guard_word(&name)
        }
        _ => false,
    }
}

fn has_guard_word(name: &str) -> bool {
    has_word(name, GUARD_WORDS)
}

/// Whether one of `words` is a part of the snake-case `name`.
pub(super) fn has_word(name: &str, words: &[&str]) -> bool {
    name.split('_').any(|word| words.contains(&word))
}

/// A pattern, and the type that it is annotated with.
pub(super) fn untyped(pattern: &Pat) -> (&Pat, Option<&Type>) {
    match pattern {
        Pat::Type(typed) => (&typed.pat, Some(&typed.ty)),
        _ => (pattern, None),
    }
}

pub(crate) fn last_name(path: &Path) -> String {
    path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

pub(super) fn among(name: &Ident, names: &[&str]) -> bool {
    names.iter().any(|candidate| name == candidate)
}

/// The path of `ty`, or of what it points to or wraps: `Store` for `&Arc<Mutex<Store>>`.
pub(crate) fn core_of(ty: &Type) -> Option<&Path> {
    let bounds = match ty {
        Type::Reference(inner) => return core_of(&inner.elem),
        Type::Paren(inner) => return core_of(&inner.elem),
        Type::Path(ty) => {
            let last = ty.path.segments.last()?;
            if among(&last.ident, WRAPPERS)
                && let syn::PathArguments::AngleBracketed(arguments) = &last.arguments
                && let Some(syn::GenericArgument::Type(inner)) = arguments.args.last()
            {
                return core_of(inner);
            }
            return Some(&ty.path);
        }
        Type::TraitObject(ty) => &ty.bounds,
        Type::ImplTrait(ty) => &ty.bounds,
        _ => return None,
    };
    bounds.iter().find_map(|bound| match bound {
        syn::TypeParamBound::Trait(bound) => Some(&bound.path),
        _ => None,
    })
}

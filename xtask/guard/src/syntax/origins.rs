//! Follows a lost value back to the calls whose failure it may hold.

use quote::ToTokens;
use syn::{Expr, ExprCall, ExprMethodCall, Macro};

use super::macros::{self, words};
use super::names::{Names, written};
use super::shapes::{self, among, has_word, last_name};
use crate::index::{Call, Callee, Chance, Evidence, Receiver};

/// The `least` chance for a value that its use shows to be a `Result`, whatever made it.
pub(super) const IS_RESULT: Chance = Chance::None;

/// Methods that only a `Result` has, or that make one, and that pass its error on or drop it.
const OF_RESULTS: &[&str] = &["err", "into_diagnostic", "is_err", "is_ok", "ok"];
const OF_RESULTS_WITH_ARGUMENT: &[&str] =
    &["context", "map_err", "with_context", "wrap_err", "wrap_err_with"];

/// Methods that an `Option`, an iterator or a future may have too.
const ADAPTERS: &[&str] =
    &["and_then", "boxed", "flatten", "inspect", "instrument", "map", "or_else", "transpose"];

/// A word that, in the name of a function or a macro, says that it tells somebody.
const LOG_WORDS: &[&str] =
    &["debug", "eprintln", "error", "info", "log", "panic", "println", "report", "trace", "warn"];

const INFALLIBLE_MACROS: &[&str] = &[
    "concat",
    "dbg",
    "env",
    "format",
    "format_args",
    "include_bytes",
    "include_str",
    "matches",
    "vec",
];

impl Names {
    /// The evidence that losing `value` loses a failure. A call counts if its chance of one is at
    /// least `least`. There is none if the failure is already handled.
    pub(super) fn origins(&self, value: &Expr, least: Chance) -> Vec<Evidence> {
        self.follow(value, least, false)
    }

    fn follow(&self, value: &Expr, least: Chance, awaited: bool) -> Vec<Evidence> {
        let of_one = |value: &Expr| match (value, handled_result(value)) {
            // That is a lost handle, which has its own rule.
            _ if !awaited && self.is_spawn(value) => Vec::new(),
            (_, Some(_)) if least == IS_RESULT => vec![Evidence::Plain],
            (_, Some(result)) => self.within_timeout(result),
            (Expr::Await(future), _) => self.follow(&future.base, least, true),
            (Expr::MethodCall(call), _) => self.method(call, least, awaited),
            (Expr::Call(call), _) => self.function(call, least, awaited),
            (Expr::Macro(call), _) => self.macro_call(&call.mac, least),
            _ if awaited || least == IS_RESULT => unknown(least),
            _ => Vec::new(),
        };
        shapes::outcomes(value).into_iter().flat_map(of_one).collect()
    }

    /// The `?` of `timeout(limit, save()).await?` handles the timeout, and not the save.
    fn within_timeout(&self, result: &Expr) -> Vec<Evidence> {
        if let Expr::Await(future) = result
            && let Expr::Call(call) = &*future.base
            && self
                .paths_of(&call.func)
                .iter()
                .any(|path| path.rsplit("::").next() == Some("timeout"))
            && let Some(work) = call.args.last()
        {
            return self.follow(work, Chance::Certain, true);
        }
        Vec::new()
    }

    fn method(&self, call: &ExprMethodCall, least: Chance, awaited: bool) -> Vec<Evidence> {
        let (name, receiver) = (&call.method, &*call.receiver);
        let of_results = if call.args.is_empty() { OF_RESULTS } else { OF_RESULTS_WITH_ARGUMENT };
        if logs_the_error(call) || self.spawns_into_owner(call) {
            Vec::new()
        } else if among(name, of_results) {
            self.follow(receiver, IS_RESULT, awaited)
        } else if among(name, &["unwrap_or", "unwrap_or_default", "unwrap_or_else"]) {
            match shapes::place_name(receiver) {
                Some(_) => unknown(least),
                None => self.follow(receiver, least, awaited),
            }
        } else if among(name, ADAPTERS) {
            let mut found = self.follow(receiver, least, awaited);
            if let Some(Expr::Closure(closure)) = call.args.first()
                && least != IS_RESULT
            {
                found.extend(self.origins(&closure.body, Chance::Certain));
            }
            found
        } else if name == "collect" && least != IS_RESULT {
            match words(call.turbofish.to_token_stream()).iter().any(|word| word == "Result") {
                true => vec![Evidence::Plain],
                false => self.origins(receiver, Chance::Certain),
            }
        } else if let Some(future) = call.args.first().filter(|_| name == "block_on") {
            self.follow(future, least, true)
        } else {
            let callee = Callee::Method(self.type_of(receiver));
            let call = Call { name: name.to_string(), callee, arguments: call.args.len(), awaited };
            vec![Evidence::Call(call, least)]
        }
    }

    fn function(&self, call: &ExprCall, least: Chance, awaited: bool) -> Vec<Evidence> {
        let Expr::Path(function) = &*call.func else { return unknown(least) };
        let imported = self.paths_of(&call.func).pop();
        let path = imported.clone().unwrap_or_else(|| written(&function.path));
        let (module, name) = path.rsplit_once("::").unwrap_or(("", &path));
        let owner = module.rsplit("::").next().unwrap_or(module);
        let callee = if self.variable(&call.func).is_some() {
            Callee::Opaque
        } else if owner.starts_with(char::is_uppercase) {
            match self.named_type(owner.to_owned()) {
                Receiver::Type(ty) => Callee::Associated(ty),
                Receiver::Unknown | Receiver::Field { .. } => Callee::Opaque,
            }
        } else if imported.is_none() && module.is_empty() {
            Callee::Local
        } else {
            Callee::Function(module.to_owned())
        };
        // Most constructors cannot fail.
        let least = if name == "new" && least != IS_RESULT { Chance::Certain } else { least };
        let call = Call { name: name.to_owned(), callee, arguments: call.args.len(), awaited };
        vec![Evidence::Call(call, least)]
    }

    fn macro_call(&self, call: &Macro, least: Chance) -> Vec<Evidence> {
        let name = last_name(&call.path);
        let callee = match name.as_str() {
            "write" | "writeln" => Callee::Write(self.written_to(call)),
            _ if least != IS_RESULT && INFALLIBLE_MACROS.contains(&name.as_str()) => {
                return Vec::new();
            }
            _ => Callee::Opaque,
        };
        vec![Evidence::Call(Call { name, callee, arguments: 0, awaited: false }, least)]
    }

    fn written_to(&self, call: &Macro) -> Receiver {
        let target =
            macros::arguments(call).first().map_or(Receiver::Unknown, |it| self.type_of(it));
        // That trait is imported to write to a `String`. A `Formatter` needs no import.
        let is_text = self.imports("fmt::Write") && !self.imports("io::Write");
        match target {
            Receiver::Unknown if is_text => Receiver::Type("String".into()),
            known => known,
        }
    }
}

/// For a value of which nothing is known.
fn unknown(least: Chance) -> Vec<Evidence> {
    if least <= Chance::Unknown { vec![Evidence::Plain] } else { Vec::new() }
}

/// The `Result` whose error `value` returns, panics on, or gives to a function.
fn handled_result(value: &Expr) -> Option<&Expr> {
    match value {
        Expr::MethodCall(call) if call.method == "unwrap_or_else" => match call.args.first()? {
            // That is the method of an `Option`, whose value may be a `Result` still.
            Expr::Closure(closure) if closure.inputs.is_empty() => None,
            handler if shapes::does_nothing(handler) => None,
            _ => Some(&call.receiver),
        },
        Expr::MethodCall(call) if among(&call.method, &["expect_err", "unwrap_err"]) => {
            Some(&call.receiver)
        }
        _ => shapes::unwrapped_from(value),
    }
}

/// Whether `call` is `.inspect_err(..)`, `.log_err()`, `.map_err(|error| warn!(..))` or the like.
fn logs_the_error(call: &ExprMethodCall) -> bool {
    let name = call.method.to_string();
    match name.as_str() {
        "inspect_err" | "tap_err" => true,
        "map_err" | "or_else" => call.args.iter().any(|handler| match handler {
            Expr::Closure(closure) => {
                let mut search = LogSearch(false);
                syn::visit::Visit::visit_expr(&mut search, &closure.body);
                search.0
            }
            Expr::Path(function) => is_log_function(&last_name(&function.path)),
            _ => false,
        }),
        _ => {
            shapes::is_call(&call.receiver)
                && has_word(&name, &["err", "error"])
                && is_log_function(&name)
        }
    }
}

/// A function with only `error` in its name is as likely to make one.
fn is_log_function(name: &str) -> bool {
    name.split('_').any(|word| word != "error" && LOG_WORDS.contains(&word))
}

struct LogSearch(bool);

impl syn::visit::Visit<'_> for LogSearch {
    fn visit_macro(&mut self, call: &Macro) {
        self.0 |= has_word(&last_name(&call.path), LOG_WORDS);
    }

    fn visit_expr_call(&mut self, call: &ExprCall) {
        self.0 |= matches!(&*call.func, Expr::Path(it) if is_log_function(&last_name(&it.path)));
        syn::visit::visit_expr_call(self, call);
    }

    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        self.0 |= is_log_function(&call.method.to_string());
        syn::visit::visit_expr_method_call(self, call);
    }
}

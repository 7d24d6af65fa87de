//! What the whole project declares, and so whether a call in it can fail.
//!
//! This stands in for types. A call is matched to declarations by its name and its number of
//! arguments, and by its receiver's type where the source shows that.

mod collect;
pub(crate) mod known;

use std::collections::{BTreeSet, HashMap, HashSet};

/// Aliases can refer to each other in a circle, since only their last names are kept.
const MAX_ALIASES: usize = 4;

/// How likely a value is to hold a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Chance {
    None,
    /// Some functions of that name can fail, and some cannot.
    Mixed,
    /// Nothing of that name is known.
    Unknown,
    Certain,
}

/// A reason to report a statement, which may depend on other files.
#[derive(Debug, Clone)]
pub(crate) enum Evidence {
    /// The statement alone shows it.
    Plain,
    /// It counts if the call has at least this chance of a failure.
    Call(Call, Chance),
    /// A handle goes into this field. It counts if that is a collection which nothing drains.
    Collected(Receiver),
}

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) name: String,
    pub(crate) callee: Callee,
    /// A method's receiver is not counted.
    pub(crate) arguments: usize,
    pub(crate) awaited: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Callee {
    /// A function of the same file.
    Local,
    /// Any other free function, with the path before its name.
    Function(String),
    /// A function of this type.
    Associated(String),
    Method(Receiver),
    /// `write!` or `writeln!`, with what it writes to.
    Write(Receiver),
    /// Any other macro, or a closure.
    Opaque,
}

/// What one file shows of a value's type.
#[derive(Debug, Clone)]
pub(crate) enum Receiver {
    Unknown,
    Type(String),
    Field { of: Box<Receiver>, name: String },
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    functions: HashMap<String, Vec<Function>>,
    fields: HashMap<String, Vec<Field>>,
    /// The names of structs and enums. One that ends in `Result` is not a `Result`.
    types: HashSet<String>,
    /// Each `type` with the words on its right.
    aliases: HashMap<String, Vec<String>>,
    /// The fields with which something is done that could join a handle.
    drained: HashSet<String>,
}

#[derive(Debug)]
struct Function {
    file: usize,
    /// Its type or trait.
    owner: Option<String>,
    is_method: bool,
    /// `self` is counted.
    inputs: usize,
    is_async: bool,
    /// The words of its return type. `None` if the caller chooses that type.
    output: Option<Vec<String>>,
}

impl Function {
    fn returns_value(&self) -> bool {
        self.output.as_ref().is_none_or(|words| !words.is_empty())
    }
}

#[derive(Debug)]
struct Field {
    owner: String,
    ty: Option<String>,
}

impl Index {
    /// Whether `evidence`, which is from the file that was added under this number, counts.
    pub(crate) fn confirms(
        &self,
        evidence: &Evidence,
        file: usize,
        ignored: &BTreeSet<String>,
    ) -> bool {
        match evidence {
            Evidence::Plain => true,
            Evidence::Call(call, _) if ignored.contains(&call.name) => false,
            // It returns a `Result`, but never an error.
            Evidence::Call(Call { callee: Callee::Write(target), .. }, _) => {
                !matches!(self.type_of(target), Some("String" | "Vec"))
            }
            Evidence::Call(call, least) => self.chance(call, file) >= *least,
            Evidence::Collected(field) => {
                matches!(field, Receiver::Field { name, .. } if !self.drained.contains(name))
                    && self.type_of(field).is_some_and(|ty| known::COLLECTIONS.contains(&ty))
            }
        }
    }

    fn type_of<'a>(&'a self, value: &'a Receiver) -> Option<&'a str> {
        match value {
            Receiver::Unknown => None,
            Receiver::Type(name) => Some(name),
            Receiver::Field { of, name } => {
                let owner = self.type_of(of);
                let fields = self.fields.get(name)?.iter();
                let mut fields = fields.filter(|it| owner.is_none_or(|owner| it.owner == owner));
                let first = fields.next()?;
                first.ty.as_deref().filter(|_| fields.all(|other| other.ty == first.ty))
            }
        }
    }

    fn chance(&self, call: &Call, file: usize) -> Chance {
        let is_method = matches!(call.callee, Callee::Method(_));
        let declared = |fits: &dyn Fn(&Function) -> bool| {
            let named = self.functions.get(&call.name).into_iter().flatten();
            let fitting = named.filter(|function| {
                function.inputs == call.arguments + usize::from(is_method)
                    && (function.is_method || !is_method)
                    && fits(function)
            });
            fitting.map(|function| self.chance_of_output(function, call.awaited)).reduce(agreed)
        };
        // With only a name to go by, a function that returns nothing is not the one that is meant.
        let by_name = || declared(&|it| it.owner.is_some() == is_method && it.returns_value());
        let of_type = |ty: &str| {
            // A project's own `Child` may have a `kill` that calls that of the standard `Child`.
            let is_standard = known::method(call) == Some(Chance::Certain);
            declared(&|it| it.owner.as_deref() == Some(ty) && (it.returns_value() || !is_standard))
        };
        let chance = match &call.callee {
            Callee::Local => declared(&|it| it.file == file && it.owner.is_none()),
            Callee::Function(module) if known::is_foreign(module) => known::function(module, call),
            Callee::Function(module) => by_name().or_else(|| known::function(module, call)),
            Callee::Associated(ty) => of_type(ty).or_else(|| known::function(ty, call)),
            Callee::Method(receiver) => {
                self.type_of(receiver).and_then(of_type).or_else(|| match known::method(call) {
                    Some(Chance::None) => Some(Chance::None),
                    known => known.into_iter().chain(by_name()).reduce(agreed),
                })
            }
            Callee::Write(_) | Callee::Opaque => None,
        };
        chance.unwrap_or(Chance::Unknown)
    }

    fn chance_of_output(&self, function: &Function, awaited: bool) -> Chance {
        let Some(words) = &function.output else { return Chance::Unknown };
        if self.holds_failure(words, MAX_ALIASES) {
            return Chance::Certain;
        }
        let is_future = function.is_async || words.iter().any(|word| word.ends_with("Future"));
        // What any other type gives when it is awaited is not in the signature.
        if awaited && !is_future { Chance::Unknown } else { Chance::None }
    }

    fn holds_failure(&self, words: &[String], depth: usize) -> bool {
        words.iter().any(|word| {
            word == "Result"
                || word == "JoinHandle"
                || word.ends_with("Error")
                || match self.aliases.get(word) {
                    Some(words) => depth > 0 && self.holds_failure(words, depth - 1),
                    None => word.ends_with("Result") && !self.types.contains(word),
                }
        })
    }
}

/// The chance of a call that may be to either of two functions.
fn agreed(one: Chance, other: Chance) -> Chance {
    match (one.min(other), one.max(other)) {
        (Chance::None, Chance::None) => Chance::None,
        (Chance::None, _) => Chance::Mixed,
        (least, _) => least,
    }
}

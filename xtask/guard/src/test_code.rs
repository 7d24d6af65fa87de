//! Tells which items and which files are only compiled for tests.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Item, Lit, Meta, Token};

use crate::syntax::last_name;

/// Whether one of `attributes` keeps its item to tests.
pub(crate) fn is_marked(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| marks(&attribute.meta))
}

/// Whether `attribute` is `cfg(test)`, or is `test`, `tokio::test` or the like.
pub(crate) fn marks(attribute: &Meta) -> bool {
    match last_name(attribute.path()).as_str() {
        "cfg" => operands(attribute).iter().any(needs_test),
        "test" | "bench" | "rstest" | "test_case" | "proptest" | "quickcheck" => true,
        name => name.ends_with("_test"),
    }
}

fn needs_test(condition: &Meta) -> bool {
    match last_name(condition.path()).as_str() {
        "test" => true,
        "all" => operands(condition).iter().any(needs_test),
        "any" => {
            let operands = operands(condition);
            !operands.is_empty() && operands.iter().all(needs_test)
        }
        _ => false,
    }
}

fn operands(meta: &Meta) -> Vec<Meta> {
    let Meta::List(list) = meta else { return Vec::new() };
    let operands = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
    operands.into_iter().flatten().collect()
}

/// Which file declares which with `mod name;`. All paths are absolute.
#[derive(Debug, Default)]
pub(crate) struct Modules {
    /// For each module's file, those that declare it, and whether each does so for tests only.
    parents: HashMap<PathBuf, Vec<(PathBuf, bool)>>,
    tests: HashSet<PathBuf>,
}

impl Modules {
    pub(crate) fn add_test_file(&mut self, file: &Path) {
        self.tests.insert(file.to_owned());
    }

    pub(crate) fn add(&mut self, file: &Path, tree: &syn::File) {
        if is_marked(&tree.attrs) {
            self.add_test_file(file);
        }
        self.declare(file, Path::new(""), &tree.items, false);
    }

    /// `inline` has the names of the modules that are around `items` within `file`.
    fn declare(&mut self, file: &Path, inline: &Path, items: &[Item], in_test: bool) {
        for item in items {
            let Item::Mod(module) = item else { continue };
            let in_test = in_test || is_marked(&module.attrs);
            let (name, path) = (inline.join(module.ident.to_string()), path_of(&module.attrs));
            if let Some((_, items)) = &module.content {
                self.declare(file, &path.map_or(name, |path| inline.join(path)), items, in_test);
                continue;
            }
            // The modules of `a.rs` are in `a/`, unless it is a crate's root or a `mod.rs`.
            let (own, beside) = (file.with_extension(""), file.with_file_name(""));
            let candidates = match path {
                Some(path) => vec![beside.join(inline).join(&path), own.join(inline).join(&path)],
                None => [own.join(&name), beside.join(&name)]
                    .iter()
                    .flat_map(|stem| [stem.with_extension("rs"), stem.join("mod.rs")])
                    .collect(),
            };
            if let Some(child) = candidates.iter().find_map(|path| path.canonicalize().ok()) {
                self.parents.entry(child).or_default().push((file.to_owned(), in_test));
            }
        }
    }

    pub(crate) fn is_declared(&self, file: &Path) -> bool {
        self.parents.contains_key(file)
    }

    /// The files of tests, with each module that only tests declare.
    pub(crate) fn test_files(&self) -> HashSet<PathBuf> {
        let mut tests = self.tests.clone();
        loop {
            let known = tests.len();
            for (child, parents) in &self.parents {
                if parents.iter().all(|(parent, in_test)| *in_test || tests.contains(parent)) {
                    tests.insert(child.clone());
                }
            }
            if tests.len() == known {
                return tests;
            }
        }
    }
}

/// The value of `#[path = ".."]`.
fn path_of(attributes: &[Attribute]) -> Option<String> {
    attributes.iter().find_map(|attribute| match &attribute.meta {
        Meta::NameValue(syn::MetaNameValue {
            path,
            value: Expr::Lit(syn::ExprLit { lit: Lit::Str(value), .. }),
            ..
        }) if path.is_ident("path") => Some(value.value()),
        _ => None,
    })
}

//! Reads the guard's tables from `Cargo.toml` files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::Deserialize;

use crate::error::{Error, read};
use crate::finding::Rule;
use crate::sources::from_here;
use crate::syntax::OwnSpawn;

/// One `metadata.exeunt-guard` table. Its paths and globs start at its manifest's directory.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub(crate) struct Table {
    pub(crate) include: Option<Globs>,
    pub(crate) exclude: Option<Globs>,
    pub(crate) tests: Option<bool>,
    pub(crate) rules: BTreeMap<RuleName, bool>,
    pub(crate) spawns: Vec<OwnSpawn>,
    pub(crate) ignore_calls: Vec<CallName>,
    pub(crate) exempt: Vec<PathBuf>,
    pub(crate) places: Option<BTreeSet<String>>,
    pub(crate) baseline: Option<PathBuf>,
    pub(crate) fixes: BTreeMap<RuleName, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RuleName(pub(crate) Rule);

impl TryFrom<String> for RuleName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Rule::ALL.into_iter().find(|rule| rule.name() == name).map(Self).ok_or_else(|| {
            let known = Rule::ALL.map(Rule::name).join("`, `");
            format!("unknown rule `{name}`, expected one of `{known}`")
        })
    }
}

/// The name of a function, a method or a macro, without a path.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct CallName(pub(crate) String);

impl TryFrom<String> for CallName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match syn::parse_str::<syn::Ident>(&name) {
            Ok(name) => Ok(Self(name.to_string())),
            Err(_) => Err(format!("`{name}` is not a plain name, such as `try_send`")),
        }
    }
}

/// Patterns in the syntax of `.gitignore`.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Globs(Gitignore);

impl TryFrom<Vec<String>> for Globs {
    type Error = ignore::Error;

    fn try_from(globs: Vec<String>) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for glob in &globs {
            // To git, `./src` matches nothing, and `/src` is what was meant.
            let anchored = glob.strip_prefix('.').filter(|rest| rest.starts_with('/'));
            builder.add_line(None, anchored.unwrap_or(glob))?;
        }
        builder.build().map(Self)
    }
}

impl Globs {
    /// Whether the relative path `file`, or a directory that it is in, matches.
    pub(crate) fn cover(&self, file: &Path) -> bool {
        self.0.matched_path_or_any_parents(file, false).is_ignore()
    }
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) package: Option<Section>,
    pub(crate) workspace: Option<Section>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Section {
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Debug, Default, Deserialize)]
struct Metadata {
    #[serde(default, rename = "exeunt-guard")]
    table: Table,
}

impl Section {
    pub(crate) fn table(&self) -> &Table {
        &self.metadata.table
    }
}

/// The manifest of each directory that has been asked about.
#[derive(Debug, Default)]
pub(crate) struct Manifests(HashMap<PathBuf, Rc<Manifest>>);

impl Manifests {
    /// It is empty if `dir` has no `Cargo.toml`.
    pub(crate) fn of(&mut self, dir: &Path) -> Result<Rc<Manifest>, Error> {
        if let Some(known) = self.0.get(dir) {
            return Ok(Rc::clone(known));
        }
        let manifest = Rc::new(load(&dir.join("Cargo.toml"))?);
        self.0.insert(dir.to_owned(), Rc::clone(&manifest));
        Ok(manifest)
    }

    /// The directory of the workspace around `dir`, or else that of the package.
    pub(crate) fn project<'a>(&mut self, dir: &'a Path) -> Result<Option<&'a Path>, Error> {
        let mut package = None;
        for dir in dir.ancestors() {
            let manifest = self.of(dir)?;
            if manifest.workspace.is_some() {
                return Ok(Some(dir));
            }
            package = package.or(manifest.package.is_some().then_some(dir));
        }
        Ok(package)
    }
}

fn load(file: &Path) -> Result<Manifest, Error> {
    if !file.is_file() {
        return Ok(Manifest::default());
    }
    let file = from_here(file);
    let text = read(&file)?;
    match toml::from_str(&text) {
        Ok(manifest) => Ok(manifest),
        Err(error) if text.contains("exeunt-guard") => {
            Err(Error::Setup(file, error.to_string().trim_end().to_owned()))
        }
        // Templates and fixtures have broken manifests, which hold no set-up to miss.
        Err(_) => Ok(Manifest { package: Some(Section::default()), workspace: None }),
    }
}

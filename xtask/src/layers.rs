//! The layering of the crates, and the check that their manifests keep to it.

use anyhow::{Result, ensure};
use cargo_metadata::Package;

use crate::workspace::Workspace;

/// Each folder under `crates/`, lowest first, with the crates that it uses. A crate may also
/// depend on whatever those reach.
const LAYERS: &[(&str, &[&str])] = &[
    ("error-boundary", &[]),
    ("detached", &["error-boundary"]),
    ("sys", &["detached"]),
    ("pty-supervisor", &["sys"]),
    ("exit-evidence", &["sys"]),
    ("screen", &[]),
    ("host-api", &["pty-supervisor", "exit-evidence", "screen"]),
    ("host", &["host-api"]),
    ("relay", &["host"]),
    ("kubernetes", &["relay"]),
    ("recovery", &["exit-evidence"]),
    ("attach", &["sys"]),
    ("executors", &["attach", "host"]),
    ("client", &["kubernetes", "recovery", "executors"]),
    ("console", &["client"]),
    ("server", &["client"]),
    ("cli", &["console", "server"]),
];

/// A row of [`LAYERS`]. A lower layer compares as less.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Layer(usize);

impl Layer {
    fn all() -> impl Iterator<Item = Layer> {
        (0..LAYERS.len()).map(Layer)
    }

    fn of_folder(folder: &str) -> Option<Layer> {
        Layer::all().find(|layer| LAYERS[layer.0].0 == folder)
    }

    fn of_package(name: &str) -> Option<Layer> {
        Layer::all().find(|layer| layer.package() == name)
    }

    fn package(self) -> String {
        match LAYERS[self.0].0 {
            "cli" => "exeunt".to_owned(),
            folder => format!("exeunt-{folder}"),
        }
    }

    /// A layer reaches itself: a crate's tests may depend on it to turn on a feature.
    fn reaches(self, other: Layer) -> bool {
        let mut used = LAYERS[self.0].1.iter().filter_map(|folder| Layer::of_folder(folder));
        self == other || used.any(|layer| layer.reaches(other))
    }
}

pub(crate) fn has_layer(package: &str) -> bool {
    Layer::of_package(package).is_some()
}

/// Whether it is `exeunt-client` or above that, and so holds the whole product.
pub(crate) fn reaches_client(package: &str) -> bool {
    has_layer(package) && may_bring_in(package, "exeunt-client")
}

/// Whether `other` is somebody else's, or is reached by the layer of `package`.
pub(crate) fn may_bring_in(package: &str, other: &str) -> bool {
    let both = Layer::of_package(package).zip(Layer::of_package(other));
    both.is_none_or(|(layer, other)| layer.reaches(other))
}

pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    let crates = workspace.root().join("crates");
    let mut faults = Vec::new();
    for package in workspace.members() {
        if let Ok(manifest) = package.manifest_path.strip_prefix(&crates) {
            let folder = manifest.parent().map_or("", |folder| folder.as_str());
            faults.extend(faults_of(package, folder));
        }
    }
    ensure!(faults.is_empty(), "the layers in {} are broken:\n{}", file!(), faults.join("\n"));
    Ok(())
}

fn faults_of(package: &Package, folder: &str) -> Vec<String> {
    let name = package.name.as_str();
    let Some(layer) = Layer::of_folder(folder) else {
        return vec![format!("crates/{folder} has no layer")];
    };
    if name != layer.package() {
        return vec![format!("crates/{folder} must be named {}, not {name}", layer.package())];
    }
    let faults = package.dependencies.iter().filter_map(|dependency| {
        let direction = match Layer::of_package(&dependency.name) {
            Some(other) if layer.reaches(other) => return None,
            Some(other) if other > layer => "upward",
            Some(_) => "sideways",
            None if dependency.path.is_some() => "outside the layers",
            None => return None,
        };
        Some(format!("{name} depends {direction} on {} ({})", dependency.name, dependency.kind))
    });
    faults.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_uses_only_earlier_rows() {
        for (row, (folder, uses)) in LAYERS.iter().enumerate() {
            for used in *uses {
                assert!(Layer::of_folder(used).unwrap() < Layer(row), "{folder} uses {used}");
            }
        }
    }

    #[test]
    fn the_command_reaches_every_crate() {
        let cli = Layer::of_package("exeunt").unwrap();
        assert_eq!(Layer::all().filter(|&layer| cli.reaches(layer)).count(), LAYERS.len());
    }
}

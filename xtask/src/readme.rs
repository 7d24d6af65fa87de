//! What each library's README has to open with.

use anyhow::{Context, Result, ensure};
use cargo_metadata::Package;
use toml::Table;

/// Requires the dependency line, an example and the minimum Rust, in that order. Returns the line.
pub(crate) fn dependency(library: &Package, readme: &str) -> Result<Table> {
    let line = readme.split_once("```toml\n").and_then(|(_, rest)| rest.split_once("```"));
    let (line, rest) = line.context("its README has no dependency line")?;
    let entry = line.parse::<Table>()?.remove(library.name.as_str());
    let entry = entry.context("its README's dependency line is for another crate")?;

    let (_, rest) = rest.split_once("```rust").context("its README has no example")?;
    let minimum = library.rust_version.as_ref().context("it has no rust-version")?;
    let sentence = format!("It needs Rust {}.{}.", minimum.major, minimum.minor);
    ensure!(rest.contains(&sentence), "its README does not say: {sentence}");
    Ok(entry.try_into()?)
}

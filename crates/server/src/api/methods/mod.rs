//! The methods. Each turns its parameters into one call of the client.

mod fleet;
mod tasks;
mod workers;

use exeunt_client::Scope;
use exeunt_client::host::evidence::Name;

use super::call::Method;
use crate::values::Text;

pub(super) fn all() -> impl Iterator<Item = &'static Method> {
    [workers::METHODS, tasks::METHODS, fleet::METHODS].into_iter().flatten()
}

fn scope(on: Option<Text<Name>>, all_hosts: bool) -> Scope {
    if all_hosts { Scope::AllHosts } else { Scope::On(Text::of(on)) }
}

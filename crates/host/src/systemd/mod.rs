//! Leaving the starter's systemd unit, for a scope of the worker's own.
//!
//! In the scope, the cgroup `keeper` holds our own processes, and `worker` the worker and all that it starts.

mod cgroup;
mod manager;
mod scope;
mod unit;

pub(crate) use cgroup::Cgroup;
pub(crate) use scope::PendingScope;
pub use unit::Unit;

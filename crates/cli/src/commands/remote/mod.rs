//! `exeunt host` and `exeunt relay`

pub(super) mod host;
pub(super) mod install;
mod relay;

pub(super) use self::host::Manage;
pub(super) use self::relay::Serve;

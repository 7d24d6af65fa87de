//! `exeunt host` and `exeunt relay`

mod host;
mod install;
mod relay;

pub(super) use self::host::Manage;
pub(super) use self::relay::Serve;

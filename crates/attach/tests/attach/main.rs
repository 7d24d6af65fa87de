//! The attach protocol, through the public interface and with real processes.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod actor;
mod script;
mod world;

mod approvals;
mod bounds;
mod conversations;
mod crashes;
mod damage;
mod evidence;
mod following;
mod forks;
mod input;
mod journal;
mod keys;
mod locks;
mod messages;
mod queue;
mod scope;
mod stopping;
mod suspension;
mod turns;
mod waits;

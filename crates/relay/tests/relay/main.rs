//! The relay, the remote host and the router, with real workers and a link that can be broken.
#![cfg(test)]

mod commands;
mod evidence;
mod garbage;
mod losses;
mod routing;
mod simulation;
mod support;
mod versions;
mod wire;

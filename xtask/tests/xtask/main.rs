//! Drives the real `xtask` binary in tiny workspaces.
#![cfg(test)]

mod check;
mod e2e;
mod fixture;
mod guard;
mod layers;
mod mutants;

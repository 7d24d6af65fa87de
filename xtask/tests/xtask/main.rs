//! Drives the real `xtask` binary in tiny workspaces.
#![cfg(test)]

mod check;
mod fixture;
mod layers;
mod mutants;

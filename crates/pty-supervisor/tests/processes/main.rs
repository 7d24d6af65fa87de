//! The library against real processes and PTYs. The fixtures read `/proc`.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod adoption;
mod dropping;
mod fixture;
mod inheritance;
mod launching;
mod ledger;
mod portable;
mod readers;
mod signals;
mod specs;
mod stopping;
mod streams;
mod supervising;
mod synchronous;
mod trees;

//! Real coding agents against a mock model, for `cargo xtask e2e agents` and the `agents` benchmark.
//!
//! 1. [`isolate`] starts a program in network and pid namespaces of its own.
//! 2. There, [`Isolated::check`] gives the proof without which no [`Testbed`] can be made.
//! 3. [`Testbed::with`] serves the [`Model`] and writes a private home that points each agent at it.
//!
//! [`Cluster::with`] is a real Kubernetes in namespaces of the same kind.
//!
//! The prompt tells the model what to do: see [`Step`].
#![forbid(unsafe_code)]

mod agent;
mod cluster;
mod isolation;
mod model;
mod testbed;

pub use agent::{ACPX, Agent, Package};
pub use cluster::{Cluster, Part};
pub use isolation::{Isolated, is_alone, isolate};
pub use model::{BAD_REQUEST, Entry, Model, Request, Role, Step, UNSCRIPTED_REPLY, prompt};
pub use testbed::{Testbed, private_dir};

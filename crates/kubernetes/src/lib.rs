//! A host that gives each worker a pod, starts it at most once, and never guesses how it ended.
//!
//! Start at [`Pool`]. It goes through the user's own `kubectl`, needs rights in one namespace, and
//! installs nothing in the cluster.
//!
//! ```no_run
//! use exeunt_kubernetes::Pool;
//! use exeunt_kubernetes::host::{Host, Start};
//!
//! # async fn review() -> Result<(), Box<dyn std::error::Error>> {
//! let pool = Pool::builder("pool", "registry.example/work:1", "/var/tmp/pool-logs")
//!     .namespace("agents")
//!     .program("/opt/exeunt/bin/exeunt")
//!     .build()?;
//! let id = pool.start(Start::new("./review")?).await?.worker.id;
//! println!("{:?}", pool.wait(&id).await?.verdict.ending());
//! # Ok(())
//! # }
//! ```
//!
//! # Promises
//! - An exit is our receipt, or the container status of that very pod (`another_pod_of_that_name_proves_nothing`).
//! - A pod that is gone, or whose node is, is unverifiable (`a_lost_node_is_neither_a_life_nor_an_exit`).
//! - No value of a variable is in any object (`a_pod_has_no_token_no_privilege_and_no_restart`).
//! - It passes the conformance suite of every host, in a real cluster.
//!
//! # Not promised
//! A pod's files go with it, so a worker whose pod is evicted has its exit and no log.
//!
//! # Layer
//! Knows nothing of ledgers, and of tasks only that they need [a pod](TaskPod).
#![forbid(unsafe_code)]
#![deny(missing_docs)]

mod api;
mod build;
mod claim;
pub mod inside;
mod kubectl;
mod manifest;
mod objects;
mod pool;
mod verdict;

pub use pool::{Builder, Pool, TaskPod};
/// The types of this crate's interface.
pub use {exeunt_host as host, exeunt_relay as relay};

type Result<T, E = host::HostError> = std::result::Result<T, E>;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

//! A host on another machine, which never takes a lost link for an exit.
//!
//! A [`Relay`] serves any [`Host`](host::Host) over a byte stream, and holds no state. A
//! [`RemoteHost`] is that host again at the other end of a [`Transport`]: the user's own `ssh`, any
//! command that ends in a relay, or streams of your own. A [`Router`] is one host in front of many.
//!
//! ```no_run
//! use exeunt_relay::host::{Host, Start};
//! use exeunt_relay::{RemoteHost, Transport};
//!
//! # async fn build() -> Result<(), Box<dyn std::error::Error>> {
//! let host = RemoteHost::builder("box", Transport::ssh("me@box.example")?).build();
//! let id = host.start(Start::new("make")?.cwd("~/project")).await?.worker.id;
//! // This outlasts any number of lost links.
//! println!("{:?}", host.wait(&id).await?.verdict.ending());
//! # Ok(())
//! # }
//! ```
//!
//! # Promises
//! - Wherever the stream is cut, no exit is made up, nothing starts twice, and no byte of output is
//!   lost or repeated (`a_cut_at_any_frame_loses_and_repeats_nothing`).
//! - An exit stays on its host until it is consumed (`delivery_is_not_consumption`).
//! - No answer comes from a host of another identity (`a_changed_host_is_asked_nothing`).
//! - What a peer does not know it refuses by name (`an_unknown_request_or_option_is_refused_by_name`).
//! - A flood delays no other request (`an_unread_flood_delays_neither_a_keystroke_nor_a_stop`).
//!
//! # Not promised
//! Input is never sent twice, so some may be lost with a link; the [`Attendant`] is told how much.
//! There is no cryptography here: a relay trusts whoever holds its stream.
//!
//! # Layer
//! Knows nothing of ledgers or tasks.
#![deny(missing_docs)]

mod attendant;
mod os;
mod remote;
mod router;
mod serve;
mod transport;
mod wire;

pub use attendant::{Attendant, Notice};
/// The types of this crate's interface, and the local host.
#[cfg(feature = "local")]
pub use exeunt_host as host;
/// The types of this crate's interface. The feature `local` adds the local host.
#[cfg(not(feature = "local"))]
pub use exeunt_host_api as host;
pub use remote::{Builder, RemoteHost, Served, ServiceCall};
pub use router::Router;
pub use serve::{Relay, ServeError, Service};
pub use transport::{InstallError, Installed, InvalidDestination, Programs, Transport};
pub use wire::greeting::Peer;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

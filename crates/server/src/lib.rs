//! The `exeunt` command for other programs: as JSON-RPC 2.0, and as an MCP server for agents.
//!
//! Start at [`api::serve`] or [`mcp::serve`]. Each serves one [`Client`](exeunt_client::Client) on one byte stream.
//!
//! # Promises
//! - Work outlives the call and the server, and a cancel affects none
//!   (`a_cancel_or_the_end_of_the_server_affects_no_worker`).
//! - A bad request gets its error, and the server goes on (`bad_requests_get_their_errors_and_the_server_goes_on`).
//! - A stream that is not read holds up no other call (`a_stream_waits_for_its_reader_and_holds_up_nothing_else`).
//!
//! # Not promised
//! There is no `attach`, which needs a terminal. The limits of [`mcp`] keep an agent from a mistake. One that has a shell
//! can run the command itself.
//!
//! # Layer
//! A front: it holds no state and no policy, and acts only through `exeunt-client`. It opens no port.
#![forbid(unsafe_code)]
#![deny(missing_docs, unreachable_pub)]

pub mod api;
pub mod mcp;
mod values;
mod wire;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

pub use exeunt_client as client;

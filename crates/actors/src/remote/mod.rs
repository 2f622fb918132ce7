//! Sessions in other processes: behind a socket or a named pipe, or behind a command that carries stdio.
//!
//! ```text
//! client:   Remote (redials, resumes) -> Connection -> a socket, or a LinkCommand such as ssh
//! server:   Listener -> ServerConnection -> a task for each request
//! far end:  `stdio_server`: a ServerConnection on stdio, or a bridge to the session's socket
//! ```

mod bridge;
mod client;
mod connection;
mod discovery;
mod frame;
mod handshake;
mod holder;
mod launch;
mod link;
mod link_command;
mod listener;
mod outbox;
mod server;
mod server_connection;
mod socket;
mod stdio_server;

pub(crate) use client::Remote;
pub use discovery::SessionEntry;
pub use link::Link;
pub use listener::Listener;

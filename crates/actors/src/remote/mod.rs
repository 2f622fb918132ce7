//! Sessions in other processes: behind a Unix socket, or behind a command that carries stdio.
//!
//! ```text
//! client:   Remote (redials, resumes) -> Line (one connection) -> socket, or a Carrier command
//! server:   Listener -> Peer (one connection) -> a task for each request
//! far end:  a Peer on stdio, or a bridge from stdio to the session's socket
//! ```

mod carrier;
mod client;
mod far;
mod frame;
mod launch;
mod line;
mod link;
mod listener;
mod opening;
mod outbox;
mod peer;
mod socket;
mod survey;

pub(crate) use client::Remote;
pub use link::Link;
pub use listener::Listener;
pub use survey::SessionEntry;

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

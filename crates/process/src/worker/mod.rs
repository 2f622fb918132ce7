//! The back end for jobs in a sandbox: a worker in there starts, counts, signals, reads and writes.
//!
//! [`serve`] is the worker, which uses the native platform. [`Worker`] is the host's handle on it,
//! and gives jobs whose parts stand in for the native ones. Only two streams of bytes join them.
//!
//! A job can take its worker over, so the host believes it only about that worker's own jobs. All
//! that it sends is bounded, and no pid that it names is signalled or kept for recovery.

mod connection;
mod frames;
mod handle;
mod messages;
mod proxy;
mod served_job;
mod server;
mod streams;
#[cfg(test)]
mod tests;

pub use handle::{WeakWorker, Worker};
pub use server::serve;
pub use streams::Streams;

//! What a host holds: the system, its sessions and their jobs.

mod approval;
mod batch;
mod earlier;
mod events;
mod files;
mod follow;
mod job;
mod lines;

mod session;
mod stack;
mod system;
mod take;
mod transport;

pub use events::{Event, EventKind, Events};
pub use follow::Follow;
pub use job::Job;
pub use lines::{Lines, MAX_LINE_BYTES, StreamError, Timed};
pub use session::Session;
pub use system::{Cleaned, JobSystem};
pub(crate) use transport::Transport;

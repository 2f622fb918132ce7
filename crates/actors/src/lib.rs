//! What jobwarden does: the supervisor, an actor for each job, and the handles that a host holds.
//!
//! Depend on the `jobwarden` crate, which re-exports the stable part of this one.

pub mod blocking;
mod clients;
mod config;
mod disk;
mod engine;
mod handle;
mod job;
mod local;
mod login;
mod on_end;
mod on_log;
mod origin;
mod persisted;
mod policy;
mod readers;
mod remote;
mod sandbox;
mod supervisor;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(test)]
mod tests;
mod undo;
mod unlisted;
mod workers;

pub use config::Config;
pub use handle::{Cleaned, Event, EventKind, Events, Follow, Job, JobSystem, Session};
pub use handle::{Lines, MAX_LINE_BYTES, StreamError, Timed};
#[cfg(feature = "faults")]
#[doc(hidden)]
pub use jobwarden_process::faults;
// For the command line. Not part of the stable interface.
#[doc(hidden)]
pub use jobwarden_process::program::*;
#[doc(hidden)]
pub use jobwarden_process::worker::serve as serve_as_worker;
#[doc(hidden)]
pub use jobwarden_process::{is_in_front, usual_shell};
#[doc(hidden)]
pub use on_end::THREAD_LABEL;
pub use policy::Policy;
pub use remote::{Link, Listener, SessionEntry};
pub use sandbox::{CommandSandbox, Sandbox, WorkerLink};
pub use tokio_util::sync::CancellationToken;

/// Raises this process's limit on open files as far as it may. Jobs keep the limit that it had.
///
/// The library never does this by itself. A host that runs hundreds of jobs calls it once.
// Not a re-export, which cargo-semver-checks cannot follow into another crate.
pub fn raise_open_file_limit() {
    jobwarden_process::raise_open_file_limit();
}

/// Makes this process the parent of its jobs' orphans, so that daemons under `su -` or `sudo` end too.
///
/// The library never does this by itself, since it affects the whole process. Call it once, before
/// the host starts any process. It does nothing but on Linux.
///
/// The host's own children are neither signalled nor reaped, and neither is a daemon that they leave.
/// But a host that calls this must not itself use `su` or `sudo` to start a process in a new session:
/// that cannot be told from a job's.
pub fn adopt_orphans() {
    jobwarden_process::adopt_orphans();
}

//! What jobwarden remembers: the newest output in memory, and logs and records on disk.
//!
//! Whatever touches a file here blocks, so the actors call it from pool threads. This crate is an
//! inner part of `jobwarden` and has no stable interface. `docs/store.md` gives the formats.

mod batch;
mod claim;
mod disk;
mod file_name;
mod heavy;
mod home;
mod index;
mod job_files;
mod keepers;
mod ledger;
mod limits;
mod lock;
mod log;
mod marks;
mod named_fields;
mod named_jobs;
mod platform;
mod ports;
mod record;
mod retention;
mod ring;
mod stream_view;
mod tail_file;
mod view;
mod writer;

pub use batch::Batch;
pub use claim::Claim;
pub use heavy::{HeavyLine, TOUCH_EVERY};
pub use home::Store;
pub use index::{Progress, SessionStore, Slot};
pub use job_files::JobFiles;
pub use keepers::Keepers;
pub use limits::Limits;
pub use log::Log;
pub use named_jobs::{NamedJob, NamedJobsFile};
pub use ports::PortLease;
pub use record::{Record, Trace};
pub use retention::Swept;
pub use stream_view::StreamView;
pub use view::LogView;
pub use writer::{LogWriter, Written};

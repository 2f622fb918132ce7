//! One job: its actor, its process, its output, its input and its record.

mod actor;
mod capture;
mod filter;
mod input;
mod launch;
mod output;
mod report;
mod saver;
mod snapshot;
mod spawn;
mod state;
mod stdin;

pub(crate) use actor::{JobMsg, JobPort, Stop, spawn_actor};
pub(crate) use launch::{Launch, label};
pub(crate) use output::Bookmark;
pub(crate) use snapshot::{Ended, InputState, Snapshot, SnapshotRequest, Wake};
pub(crate) use state::{Job, Notice};
pub(crate) use stdin::{Accepted, Write};

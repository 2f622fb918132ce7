//! One job: its child, its output, its input and its record.

mod actor;
mod buffers;
mod command;
mod launch;
mod output;
mod pipe;
mod pump;
mod saver;
mod snapshot;
mod state;
mod stdin;

pub(crate) use actor::{JobMsg, JobPort, spawn_actor};
pub(crate) use launch::{Launch, Unlaunched};
pub(crate) use output::Hold;
pub(crate) use snapshot::{Ended, Look, Probe, Snapshot, Wake};
pub(crate) use state::Job;
pub(crate) use stdin::{Accepted, Write};

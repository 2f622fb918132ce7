//! One job: its actor, its process, its output, its input and its record.

mod actor;
mod alarm;
mod alerts;
mod capture;
mod checks;
mod exact;
mod filter;
mod input;
mod output;
mod probe;
mod program;
mod report;
mod run;
mod saver;
mod search;
mod signs;
mod snapshot;
mod spawn;
mod state;
mod stdin;
mod stop;
mod user_files;
mod watcher;
mod watching;

pub(crate) use actor::{JobMsg, JobPort, spawn_actor};
pub(crate) use alerts::ALERT_ROWS;
pub(crate) use exact::Exact;
pub(crate) use program::usual_shell_kind;
pub(crate) use run::{Run, Verdict, Waiting, label};
pub(crate) use search::{Search, Sent};

pub(crate) use snapshot::{Ended, Snapshot, SnapshotRequest, Wake};
pub(crate) use state::{Job, Notice};
pub(crate) use stdin::{Accepted, Write};
pub(crate) use stop::{Ender, Stop};
pub(crate) use user_files::{fill_env_files, read_user_file};

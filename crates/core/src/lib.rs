//! What jobwarden decides, apart from what it does: no I/O, no clock and no runtime.
//!
//! Depend on the `jobwarden` crate, which re-exports the stable part of this one.

// Every other crate waits for this one, so the message is not buried under their errors.
#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("jobwarden runs on Linux, macOS and Windows only.");

#[doc(hidden)]
pub mod activity;
#[doc(hidden)]
pub mod address_in_use;
mod call;
mod colour;
mod condition;
#[doc(hidden)]
pub mod encoding;
mod env_file;
mod environment;
mod error;
#[doc(hidden)]
pub mod hint;
mod id;
#[doc(hidden)]
pub mod lifecycle;
#[doc(hidden)]
pub mod lock;
mod name;
#[doc(hidden)]
pub mod old_match;
#[doc(hidden)]
pub mod os_text;
#[doc(hidden)]
pub mod prompt;
#[doc(hidden)]
pub mod protocol;
mod question;
#[doc(hidden)]
pub mod recipe;
#[doc(hidden)]
pub mod redact;
mod report;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod script;
#[doc(hidden)]
pub mod share;
#[doc(hidden)]
pub mod shell;
mod signal;
mod spec;
#[doc(hidden)]
pub mod stack;
mod status;
#[doc(hidden)]
pub mod take;
pub mod terminal;
pub mod text;
mod user_file;
#[doc(hidden)]
pub mod wait;

pub use call::{
    COMMAND_LINE_CLIENT, DEFAULT_MAX_BYTES, MAX_BATCH, MAX_OUTPUT_BYTES, MAX_SEND_BYTES,
};
pub use call::{Folding, Input, Kill, List, Part, Read, Wait};
pub use condition::Condition;
pub use encoding::Encoding;
pub use env_file::EnvFile;
pub use environment::EnvPolicy;
#[doc(hidden)]
pub use environment::compare_names;
#[doc(hidden)]
pub use error::Cause;
pub use error::{Error, ErrorKind, Result};
pub use id::{Cursor, JobId};
pub use name::{JobRef, SessionName};
pub use recipe::Proposal;
pub use redact::Secret;
pub use report::{Alert, Chunk, Finished, Listing, RawPage, Reason, Report, Reports, Stream};
pub use signal::Signal;
pub use spec::{Command, DEFAULT_GRACE, JobSpec, MAX_COMMAND_BYTES, Queue};
pub use status::{Containment, Exit, JobInfo, Outcome, Process, Status, Usage};
pub use user_file::UserFile;

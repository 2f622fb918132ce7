//! What a job tells its callers. They clean, search and probe in their own tasks, never in its actor.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use jobwarden_core::JobInfo;
use jobwarden_core::terminal::Screen;
use jobwarden_store::{LogView, Record};
use tokio::io::unix::AsyncFd;
use tokio::time::Instant;

use super::Hold;
use crate::os::Query;

/// A request for a snapshot.
#[derive(Debug, Clone, Default)]
pub(crate) struct Look {
    pub wake: Wake,
    pub hold: Option<Arc<Hold>>,
    /// The reader of a piped job is done with all before this.
    pub read_up_to: Option<u64>,
    /// Include the screen, even if no full-screen program is showing.
    pub screen: bool,
}

/// When a look is answered. A job that is done answers every look.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Wake {
    #[default]
    Now,
    /// When the output goes past an offset, or the command's end is announced, as chosen.
    On { past: Option<u64>, end: bool },
}

impl Wake {
    pub const DONE: Self = Self::On { past: None, end: false };
}

#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    pub info: JobInfo,
    pub view: LogView,
    pub screen: Option<Screen>,
    /// The command has ended, and all that it wrote is saved.
    pub announced: bool,
    /// Nothing more will happen.
    pub done: bool,
    pub last_output: Instant,
    /// How to find its processes, while it may have any.
    pub query: Option<Query>,
    /// How to tell whether it waits for input, while it could.
    pub probe: Option<Probe>,
}

/// The descriptors are weak: a caller that looks at a stdin must not keep it from closing.
#[derive(Debug, Clone)]
pub(crate) struct Probe {
    pub pipe: Weak<AsyncFd<OwnedFd>>,
    pub terminal: Option<Weak<OwnedFd>>,
    /// The end of the output and the number of sends, which tell one prompt from the next.
    pub prompt: (u64, u64),
    /// When the job last wrote or was written to.
    pub last_activity: Instant,
    /// A send is still being written, or output still being drawn.
    pub is_busy: bool,
    /// A person would see a prompt that they have not answered.
    pub shows_prompt: bool,
}

/// A job whose actor is gone.
#[derive(Debug)]
pub(crate) struct Ended {
    pub record: Record,
    /// Its output, if that is small or never reached the disk.
    pub view: Option<LogView>,
}

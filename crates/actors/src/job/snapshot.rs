//! What a job tells its callers. They clean, search and probe in their own tasks, never in its actor.

use std::sync::Arc;

use jobwarden_core::terminal::Screen;
use jobwarden_core::wait::{Facts, Phase};
use jobwarden_core::{Exit, JobInfo, Status};
use jobwarden_process::Inspector;
use jobwarden_store::{LogView, Record};
use tokio::time::Instant;

use super::output::Bookmark;
use super::run::Run;

#[derive(Debug, Clone, Default)]
pub(crate) struct SnapshotRequest {
    pub wake: Wake,
    pub bookmark: Option<Arc<Bookmark>>,
    /// The reader of a piped job is done with all before this.
    pub read_up_to: Option<u64>,
    /// Also answer when the job's milestones are no longer these.
    pub past_milestones: Option<u64>,
    /// A job that is done has not ended this wait for as long as its probe goes on.
    pub awaits_verdict: bool,
    /// Include the screen, even if no full-screen program is showing.
    pub screen: bool,
    /// The caller does not need the output that is still in the job's pipes, so they are not read.
    pub skips_catch_up: bool,
}

impl From<Wake> for SnapshotRequest {
    fn from(wake: Wake) -> Self {
        Self { wake, ..Self::default() }
    }
}

/// When a request for a snapshot is answered. A job that is done answers every request, once it has
/// been judged.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Wake {
    #[default]
    Now,
    /// When it has its process, or will never have one.
    Spawned,
    /// When its condition and its alert have been judged on all that it had done at the request.
    Judged,
    /// When the output goes past an offset, or the command's end is announced, as chosen.
    On { past: Option<u64>, end: bool },
}

impl Wake {
    pub const DONE: Self = Self::On { past: None, end: false };
}

/// A job at one moment.
#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    pub info: JobInfo,
    pub view: LogView,
    pub screen: Option<Screen>,
    /// The command has ended, and all that it wrote is saved.
    pub announced: bool,
    /// Nothing more will happen.
    pub done: bool,
    /// Its condition or its alert is still being watched, so `info` may lag behind `view`.
    pub is_watched: bool,
    /// Its port or its probe may be tried again.
    pub is_checked: bool,
    pub last_output: Instant,
    /// A way to look at its processes, while it may have any.
    pub inspector: Option<Arc<dyn Inspector>>,
    /// `Some` while it could come to wait for input.
    pub input: Option<InputState>,
}

impl Snapshot {
    /// Whether its ports are in a sandbox's network, where no listener of this machine is in its way.
    pub fn has_own_network(&self) -> bool {
        self.inspector.as_ref().is_some_and(|it| it.has_own_network())
    }

    /// What it tells a wait, before any search or probe.
    pub fn facts(&self) -> Facts {
        let phase = if !self.announced {
            Phase::Running
        } else if !self.done && self.info.exit == Some(Exit::Code(0)) {
            Phase::Lingering
        } else {
            Phase::Ended
        };
        let facts = Facts::new(phase, self.last_output.into_std(), self.input.is_some());
        Facts { is_queued: self.info.status == Status::Queued, ..facts }
    }

    /// Whether a process of the job listens on the port.
    pub async fn listens(&self, port: u16) -> bool {
        let Some(processes) = &self.inspector else { return false };
        processes.ports().await.is_some_and(|ports| ports.contains(&port))
    }

    /// Of a job that has no process, and so nothing to look at but its log.
    pub fn without_process(info: JobInfo, view: LogView) -> Self {
        let has_ended = info.status.has_ended();
        Self {
            info,
            view,
            screen: None,
            announced: has_ended,
            done: has_ended,
            is_watched: false,
            is_checked: false,
            last_output: Instant::now(),
            inspector: None,
            input: None,
        }
    }
}

/// A request that the actor has yet to answer.
pub(super) struct Pending {
    pub request: SnapshotRequest,
    /// For [`Wake::Judged`], the number of its ask.
    pub ask: u64,
    pub reply: tokio::sync::oneshot::Sender<Snapshot>,
}

/// What the actor knows that bears on whether its job waits for input.
#[derive(Debug, Clone, Copy)]
pub(crate) struct InputState {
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
pub(crate) struct Ended {
    pub record: Record,
    /// Its output, if that is small or never reached the disk.
    pub view: Option<LogView>,
    /// How it was started, unless it comes from the disk.
    pub run: Option<Arc<Run>>,
}

impl From<Record> for Ended {
    fn from(record: Record) -> Self {
        Self { record, view: None, run: None }
    }
}

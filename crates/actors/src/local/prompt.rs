//! Gathers the signs that a job waits for input. [`Prompt::detect`] weighs them.

use std::os::fd::AsFd;
use std::sync::Arc;

use jobwarden_core::prompt::{InputMode, Prompt, Reader};

use super::Local;
use super::find::Target;
use super::status::inspect;
use crate::job::{Look, Probe, Snapshot};
use crate::os::{self, Blocked, Member};

/// Whether a job waits for input, as far as this call has checked.
#[derive(Debug, Clone, Copy)]
pub(super) enum PromptCheck {
    Unasked,
    NotWaiting,
    /// `id` tells this prompt from the job's next one, so that each is reported once.
    Waiting {
        id: (u64, u64),
        prompt: Prompt,
    },
}

impl PromptCheck {
    pub fn id(self) -> Option<(u64, u64)> {
        match self {
            Self::Waiting { id, .. } => Some(id),
            Self::Unasked | Self::NotWaiting => None,
        }
    }

    /// The prompt, unless it is the one that an earlier result reported.
    pub fn unless_reported(self, reported: Option<(u64, u64)>) -> Option<Prompt> {
        match self {
            Self::Waiting { id, prompt } => (Some(id) != reported).then_some(prompt),
            Self::Unasked | Self::NotWaiting => None,
        }
    }
}

impl Local {
    /// Checks whether the job waits for input, at the output that `snapshot` holds.
    pub(super) async fn prompt(
        self: &Arc<Self>,
        target: &mut Target,
        snapshot: &Snapshot,
    ) -> PromptCheck {
        let Some(probe) = &snapshot.probe else { return PromptCheck::NotWaiting };
        let (id, silence) = (probe.prompt, probe.last_activity.elapsed());
        let reader = self.stdin_reader(snapshot).await.unwrap_or(Reader::Absent);
        let Some(prompt) = Prompt::detect(reader, probe.shows_prompt, silence) else {
            return PromptCheck::NotWaiting;
        };
        // It may have printed and blocked since the snapshot, which then lacks the prompt's text.
        match self.look(target, Look::default()).await {
            Ok(Snapshot { probe: Some(probe), .. }) if probe.prompt == id => {
                PromptCheck::Waiting { id, prompt }
            }
            _ => PromptCheck::NotWaiting,
        }
    }

    /// What the job's processes do about its stdin. `None` if that is closed, or the system is stuck.
    async fn stdin_reader(&self, snapshot: &Snapshot) -> Option<Reader> {
        let probe = snapshot.probe.clone()?;
        let members = self.engine.scanner.find(snapshot.query.clone()?).await;
        inspect(move || reader_among(&members, &probe)).await?
    }
}

/// Asks the system which of `members` waits on the job's stdin. This can block.
fn reader_among(members: &[Member], probe: &Probe) -> Option<Reader> {
    let pipe = probe.pipe.upgrade()?;
    let terminal = probe.terminal.as_ref().and_then(|terminal| terminal.upgrade());
    // Unread input comes first: with none, a reader that sleeps has dealt with all that was sent.
    let (stdin, has_unread) = match &terminal {
        Some(terminal) => (terminal.as_fd(), os::is_readable(terminal.as_fd())),
        None => (pipe.as_fd(), os::bytes_waiting(&*pipe) > 0),
    };
    if has_unread || probe.is_busy {
        return Some(Reader::Absent);
    }
    Some(match os::blocked_on(members, stdin) {
        Blocked::No => Reader::Absent,
        Blocked::Reading => Reader::Blocked,
        Blocked::Watching => Reader::EventLoop,
        Blocked::Unknown => Reader::Unknown(match terminal.and_then(os::line_mode) {
            Some(mode) if !mode.canonical => InputMode::Keys,
            Some(mode) if !mode.echo => InputMode::Password,
            Some(_) | None => InputMode::Lines,
        }),
    })
}

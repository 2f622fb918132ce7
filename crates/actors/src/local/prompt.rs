//! Gathers the signs that a job waits for input. [`Prompt::detect`] weighs them.

use jobwarden_core::prompt::{InputMode, Prompt, Reader};
use jobwarden_process::{Blocked, Inspector};

use super::Local;
use super::find::Target;
use crate::job::{Snapshot, SnapshotRequest};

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

    pub fn is_guess(self) -> bool {
        matches!(self, Self::Waiting { prompt, .. } if prompt.is_guess)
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
    pub(super) async fn prompt(&self, target: &mut Target, snapshot: &Snapshot) -> PromptCheck {
        let (Some(input), Some(processes)) = (snapshot.input, &snapshot.inspector) else {
            return PromptCheck::NotWaiting;
        };
        let (id, silence) = (input.prompt, input.last_activity.elapsed());
        let reader = if input.is_busy { Reader::Absent } else { stdin_reader(&**processes).await };
        let Some(prompt) = Prompt::detect(reader, input.shows_prompt, silence) else {
            return PromptCheck::NotWaiting;
        };
        // It may have printed and blocked since the snapshot, which then lacks the prompt's text.
        match self.snapshot(target, SnapshotRequest::default()).await {
            Ok(Snapshot { input: Some(input), .. }) if input.prompt == id => {
                PromptCheck::Waiting { id, prompt }
            }
            _ => PromptCheck::NotWaiting,
        }
    }
}

/// What the job's processes do about its stdin.
async fn stdin_reader(processes: &dyn Inspector) -> Reader {
    match processes.blocked_on_input().await {
        None | Some(Blocked::No) => Reader::Absent,
        Some(Blocked::Reading) => Reader::Blocked,
        Some(Blocked::Watching) => Reader::EventLoop,
        Some(Blocked::Unknown) => Reader::Unknown(match processes.line_mode() {
            Some(mode) if !mode.canonical => InputMode::Keys,
            Some(mode) if !mode.echo => InputMode::Password,
            Some(_) | None => InputMode::Lines,
        }),
    }
}

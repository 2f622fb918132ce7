//! Decides whether a job waits for input.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::Local;
use super::find::Target;
use super::status::inspect;
use crate::job::{Look, Probe, Snapshot};
use crate::os::{self, Blocked, Member};

/// An event loop looks the same while it works in bursts, so it needs some silence.
const LOOP_SILENCE: Duration = Duration::from_millis(60);
/// Where the kernel will not tell: the silence for a terminal that is set up for a person's
/// typing, and for one that only shows an unfinished line.
const MODE_SILENCE: Duration = Duration::from_millis(100);
const GUESS_SILENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub(super) enum Prompt {
    Unasked,
    None,
    Waiting {
        id: (u64, u64),
        /// The job does nothing but wait for this.
        blocking: bool,
        silence: Duration,
    },
}

impl Prompt {
    pub fn id(self) -> Option<(u64, u64)> {
        match self {
            Self::Waiting { id, .. } => Some(id),
            Self::Unasked | Self::None => None,
        }
    }

    /// `overruling` is the silence that it needs if the wait is for something else.
    pub fn ends_wait(self, reported: Option<(u64, u64)>, overruling: Option<Duration>) -> bool {
        let Self::Waiting { id, blocking, silence } = self else { return false };
        Some(id) != reported && overruling.is_none_or(|needed| blocking && silence >= needed)
    }
}

impl Local {
    pub(super) async fn prompt(
        self: &Arc<Self>,
        target: &mut Target,
        snapshot: &Snapshot,
    ) -> Prompt {
        let (Some(probe), Some(query)) = (snapshot.probe.clone(), snapshot.query.clone()) else {
            return Prompt::None;
        };
        let (id, silence) = (probe.prompt, probe.last_activity.elapsed());
        let members = self.engine.scanner.find(query).await;
        let Some(blocking) = inspect(move || judge(&probe, &members, silence)).await.flatten()
        else {
            return Prompt::None;
        };
        // It may have printed and blocked since the snapshot, which then lacks the prompt's text.
        match self.look(target, Look::default()).await {
            Ok(Snapshot { probe: Some(probe), .. }) if probe.prompt == id => {
                Prompt::Waiting { id, blocking, silence }
            }
            _ => Prompt::None,
        }
    }
}

/// Whether it waits, and if so whether for nothing else.
fn judge(probe: &Probe, members: &[Member], silence: Duration) -> Option<bool> {
    let (pipe, terminal) =
        (probe.pipe.upgrade()?, probe.terminal.as_ref().and_then(|terminal| terminal.upgrade()));
    // Unread input comes first: with none, a reader that sleeps has dealt with all that was sent.
    let (input, unread) = match &terminal {
        Some(terminal) => (terminal.as_fd(), os::is_readable(terminal.as_fd())),
        None => (pipe.as_fd(), os::bytes_waiting(&*pipe) > 0),
    };
    match if unread || probe.is_busy { Blocked::No } else { os::blocked_on(members, input) } {
        Blocked::No => None,
        Blocked::Reading => Some(true),
        Blocked::Watching => (probe.shows_prompt && silence >= LOOP_SILENCE).then_some(false),
        Blocked::Unknown => {
            let mode = terminal.and_then(os::line_mode);
            let is_password = mode.is_some_and(|mode| mode.canonical && !mode.echo);
            let needed = if mode.is_some_and(|mode| !(mode.canonical && mode.echo)) {
                MODE_SILENCE
            } else {
                GUESS_SILENCE
            };
            (probe.shows_prompt && silence >= needed).then_some(is_password)
        }
    }
}

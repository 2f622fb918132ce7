//! Says what a command has left running. That may be a server in which a person goes on to work.

use std::time::Duration;

use chrono::Utc;
use tokio::time::{Instant, timeout_at};

use super::Local;
use super::find::Target;
use crate::job::{Run, Snapshot, Wake};

/// How long after its command's end a leftover may end by itself and go unmentioned, as the
/// maintenance that `git commit` starts does.
const BRIEF: Duration = Duration::from_millis(300);

const MOST_NAMED: usize = 3;
/// How much of each command line is shown.
const COMMAND_CHARS: usize = 40;

impl Local {
    /// Replaces the snapshot of a job with leftovers, if those are gone within moments.
    pub(super) async fn outlast_brief_leftovers(
        &self,
        target: &mut Target,
        snapshot: &mut Snapshot,
        deadline: Instant,
    ) {
        let Some(ended_at) = snapshot.info.ended_at.filter(|_| snapshot.info.leftover > 0) else {
            return;
        };
        let age = (Utc::now() - ended_at).to_std().unwrap_or_default();
        let until = deadline.min(Instant::now() + BRIEF.saturating_sub(age));
        if let Ok(Ok(done)) = timeout_at(until, self.snapshot(target, Wake::DONE.into())).await {
            *snapshot = done;
        }
    }
}

/// The note for a job whose command has ended, if it has leftovers.
pub(super) async fn name_leftovers(snapshot: &Snapshot, run: Option<&Run>) -> Option<String> {
    let inspector = snapshot.inspector.as_ref().filter(|_| snapshot.info.leftover > 0)?;
    let (usage, _) = inspector.usage(snapshot.info.cpu).await?;
    let count = usage.processes.len().max(snapshot.info.leftover as usize);
    let more = (!usage.processes.is_empty()).then(|| count.saturating_sub(MOST_NAMED))?;
    let mut names = Vec::new();
    for mut process in usage.processes.into_iter().take(MOST_NAMED) {
        run?.recipe.secrets.mask_cut(&mut process.command);
        let shown = process.command.chars().map(|c| if c.is_control() { ' ' } else { c });
        let shown: String = shown.take(COMMAND_CHARS).collect();
        names.push(format!("{} (pid {})", shown.trim_end(), process.pid));
    }
    names.extend((more > 0).then(|| format!("{more} more")));
    Some(format!(
        "left running until a kill or the session's end, unless started with release: {}",
        names.join(", ")
    ))
}

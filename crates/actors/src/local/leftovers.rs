//! Says what a command has left running. That may be a server in which a person goes on to work.

use crate::job::{Run, Snapshot};

const MOST_NAMED: usize = 3;
/// How much of each command line is shown.
const COMMAND_CHARS: usize = 40;

/// The note for a job whose command has ended, if it has leftovers.
pub(super) async fn name_leftovers(snapshot: &Snapshot, run: Option<&Run>) -> Option<String> {
    let inspector = snapshot.inspector.as_ref().filter(|_| snapshot.info.leftover > 0)?;
    let (usage, _) = inspector.usage(snapshot.info.cpu).await?;
    let more = usage.processes.len().checked_sub(1)?.saturating_sub(MOST_NAMED - 1);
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

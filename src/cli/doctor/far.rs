//! Trials behind `--host` or `--via`, where this program is not, and so a shell plays the jobs.

use jobwarden::{Containment, JobSpec, Kill, Reason, Result, Session, Size, Wait};

use super::{Finding, PATIENCE, UNNOTICED_PROMPT, Verdict};

pub async fn terminal(session: &Session) -> Result<Finding> {
    let spec = JobSpec::sh("printf 'name: '; read name").pty(Size::default());
    let report = session.run(spec, Wait::up_to(PATIENCE)).await?;
    session.kill(report.job.id, Kill::default()).await?;
    Ok(match report.reason {
        Some(Reason::Input) => (Verdict::Ok, "a terminal opens, and its prompt is noticed".into()),
        _ => (Verdict::Warn, UNNOTICED_PROMPT.into()),
    })
}

/// Leaves an orphan with no environment, in a session of its own where there is `setsid`.
pub async fn containment(session: &Session) -> Result<Finding> {
    let script = "set -m; env -i $(command -v setsid) $(command -v sleep) 20 >/dev/null 2>&1 &";
    let job = session.start(script).await?;
    job.wait(Wait::up_to(PATIENCE)).await?;
    let found = job.inspect().await?;
    let left = job.kill(Kill::default()).await?.job.leftover;
    let way = found.containment.as_str();
    Ok(match (found.containment, found.leftover, left) {
        (_, _, 1..) => (Verdict::Fail, format!("by {way}: a process outlived its kill")),
        (Containment::Tag, 1.., _) => (Verdict::Ok, "by tag: a daemon was found and ended".into()),
        _ => (Verdict::Warn, format!("by {way}: a daemon that clears its environment can escape")),
    })
}

//! The jobs for a list. No dialect can page one, so it has the newest and reads little more.

use std::collections::BTreeMap;

use jobwarden_actors::Session;
use jobwarden_core::{JobId, JobInfo, List, Result};

pub(super) const MOST_ROWS: usize = 1000;

pub(super) struct Roster {
    /// In order of creation.
    pub jobs: Vec<JobInfo>,
    /// Whether older jobs were left out.
    pub is_cut: bool,
}

/// The jobs that are alive or ended lately, and the newest of those whose number is past `floor`.
pub(super) async fn roster(session: &Session, floor: u64) -> Result<Roster> {
    let recent = session.list(List::default()).await?.jobs;
    let mut jobs: BTreeMap<_, _> = recent.into_iter().map(|job| (job.id, job)).collect();
    let mut top = jobs.last_key_value().map_or(0, |(id, _)| id.number());
    jobs.retain(|_, job| !job.hidden);
    // The history only pages forward, and other sessions' numbers lie between this one's.
    let (mut span, mut found) = (MOST_ROWS as u64 + 1, 0);
    while top > floor && found <= MOST_ROWS {
        let bottom = top.saturating_sub(span).max(floor);
        let mut after = Some(JobId::new(bottom));
        while after.is_some_and(|after| after.number() < top) {
            let page = session.list(List::history(after, MOST_ROWS)).await?;
            after = page.next;
            for job in page.jobs.into_iter().filter(|job| job.id.number() <= top && !job.hidden) {
                found += 1;
                jobs.insert(job.id, job);
            }
        }
        (top, span) = (bottom, span.saturating_mul(2));
    }
    let (count, older) = (jobs.len(), jobs.len().saturating_sub(MOST_ROWS));
    let kept = jobs.into_values().enumerate().filter(|(at, job)| *at >= older || job.is_alive());
    let jobs: Vec<_> = kept.map(|(_, job)| job).collect();
    Ok(Roster { is_cut: jobs.len() < count, jobs })
}

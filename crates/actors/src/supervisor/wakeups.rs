//! Tells a caller that waits for news when there is some, and leaves it for the next result.

use std::collections::HashSet;

use jobwarden_core::{Alert, Finished, JobId, Reports};
use tokio::sync::oneshot::Sender;

#[derive(Default)]
pub(super) struct Wakeups {
    waiters: Vec<Sender<Reports>>,
    /// The jobs whose end, and whose alerts, have woken a caller and are still news.
    ends: HashSet<JobId>,
    alerts: HashSet<JobId>,
}

impl Wakeups {
    pub fn wait(&mut self, waiter: Sender<Reports>) {
        self.waiters.push(waiter);
    }

    /// Takes all the news that the session has now.
    pub fn update<'a>(
        &mut self,
        ends: impl Iterator<Item = &'a Finished> + Clone,
        alerts: impl Iterator<Item = &'a Alert> + Clone,
    ) {
        // Once a result has told a job's alerts, its next one wakes again.
        self.alerts.retain(|job| alerts.clone().any(|alert| alert.job == *job));
        self.waiters.retain(|waiter| !waiter.is_closed());
        if self.waiters.is_empty() {
            return;
        }
        let mut news = Reports::default();
        news.finished.extend(ends.clone().filter(|end| !self.ends.contains(&end.job)).cloned());
        news.alerts.extend(alerts.filter(|alert| self.alerts.insert(alert.job)).cloned());
        self.ends = ends.map(|end| end.job).collect();
        if !news.finished.is_empty() || !news.alerts.is_empty() {
            self.waiters.drain(..).for_each(|waiter| _ = waiter.send(news.clone()));
        }
    }
}

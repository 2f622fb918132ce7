//! Tells a caller that waits for news when there is some, and leaves it for the next result.

use std::collections::HashSet;

use jobwarden_core::{JobId, Reports};
use tokio::sync::oneshot::Sender;

use super::inbox::Inbox;

#[derive(Debug, Default)]
pub(super) struct Wakeups {
    waiters: Vec<Sender<Reports>>,
    /// Calls that wait for any alert, to be told its job.
    alert_waiters: Vec<Sender<JobId>>,
    /// The jobs whose end, and whose alerts, have woken a caller and are still news.
    ends: HashSet<JobId>,
    alerts: HashSet<JobId>,
}

impl Wakeups {
    pub fn wait(&mut self, waiter: Sender<Reports>) {
        self.waiters.push(waiter);
    }

    pub fn wait_for_alert(&mut self, waiter: Sender<JobId>) {
        self.alert_waiters.retain(|waiter| !waiter.is_closed());
        self.alert_waiters.push(waiter);
    }

    /// Takes all the news that the client has now.
    pub fn update(&mut self, inbox: &Inbox) {
        let (ends, alerts) = (inbox.ends(), inbox.alerts().iter());
        if let Some(first) = inbox.alerts().first() {
            self.alert_waiters.drain(..).for_each(|waiter| _ = waiter.send(first.job));
        }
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

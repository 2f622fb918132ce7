//! The lines that matched a job's alert, until a result has told them.

use std::collections::VecDeque;

use jobwarden_core::{Alert, JobId};
use tokio::sync::oneshot::Sender;

use crate::job::ALERT_ROWS;

const ROWS_AT_ONCE: usize = 10;
/// Past this, as with a job that keeps restarting while nobody calls, the oldest rows go.
const ROWS_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Alerts {
    rows: VecDeque<Alert>,
    /// Calls that wait for any alert, to be told its job.
    waiters: Vec<Sender<JobId>>,
}

impl Alerts {
    pub fn add(&mut self, alert: Alert) {
        let job = alert.job;
        let own: Vec<usize> = (0..self.rows.len()).filter(|at| self.rows[*at].job == job).collect();
        let same = own.iter().find(|at| self.rows[**at].line == alert.line);
        match same.or(own.last().filter(|_| own.len() >= ALERT_ROWS)) {
            Some(at) => self.rows[*at].count += alert.count,
            None => self.rows.push_back(alert),
        }
        if self.rows.len() > ROWS_KEPT {
            self.rows.pop_front();
        }
        self.wake();
    }

    pub fn rows(&self) -> impl Iterator<Item = &Alert> + Clone {
        self.rows.iter()
    }

    pub fn first_job(&self) -> Option<JobId> {
        self.rows.front().map(|alert| alert.job)
    }

    pub fn wait(&mut self, waiter: Sender<JobId>) {
        self.waiters.retain(|waiter| !waiter.is_closed());
        self.waiters.push(waiter);
        self.wake();
    }

    pub fn take(&mut self) -> Vec<Alert> {
        self.rows.drain(..self.rows.len().min(ROWS_AT_ONCE)).collect()
    }

    /// The result that took these reached nobody.
    pub fn put_back(&mut self, alerts: Vec<Alert>) {
        alerts.into_iter().rev().for_each(|alert| self.rows.push_front(alert));
        self.wake();
    }

    fn wake(&mut self) {
        if let Some(job) = self.first_job() {
            self.waiters.drain(..).for_each(|waiter| _ = waiter.send(job));
        }
    }
}

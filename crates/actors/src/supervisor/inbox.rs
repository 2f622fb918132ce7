//! The ends and alerts that one client has not been told.

use std::collections::BTreeMap;
use std::sync::Arc;

use jobwarden_core::schedule::MAX_QUEUED;
use jobwarden_core::{Alert, Finished, JobId, Status};

use crate::job::ALERT_ROWS;

/// How many ends, and how many alerts, one result carries. The rest wait for the next.
const ROWS_AT_ONCE: usize = 10;
/// Even if every job that can be queued fails between two calls, each is told.
pub(super) const FAILURES_KEPT: usize = MAX_QUEUED;
const OTHER_ENDS_KEPT: usize = 2048;
/// A job that keeps restarting while nobody calls can reach this.
const ALERTS_KEPT: usize = 1024;

/// A job's end. All inboxes that hold it share one.
#[derive(Debug)]
pub(super) struct End {
    /// Its place in the order in which the session's jobs have ended.
    pub number: u64,
    pub finished: Finished,
}

/// Whether an end must not be crowded out by those of jobs that went as expected.
pub(super) fn is_bad(finished: &Finished) -> bool {
    finished.is_failure() || finished.status == Status::Lost || !finished.pipe_codes.is_empty()
}

/// How much news an inbox had no room for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct LeftOut {
    failures: u64,
    other_ends: u64,
    alerts: u64,
    /// The session had more untold ends on the disk than are read when it opens.
    has_earlier_ends: bool,
}

/// News that has been taken out of an inbox for one result.
#[derive(Debug, Clone, Default)]
pub(crate) struct Told {
    ends: Vec<Arc<End>>,
    pub(super) alerts: Vec<Alert>,
    left_out: LeftOut,
}

impl Told {
    pub(super) fn is_empty(&self) -> bool {
        self.ends.is_empty() && self.alerts.is_empty() && self.left_out == LeftOut::default()
    }

    pub(super) fn finished(&self) -> impl Iterator<Item = &Finished> {
        self.ends.iter().map(|end| &end.finished)
    }

    /// A sentence for each kind of news that was left out.
    pub(super) fn notes(&self) -> Vec<String> {
        let LeftOut { failures, other_ends, alerts, has_earlier_ends } = self.left_out;
        let history = "the list of all jobs has them";
        let mut notes = Vec::new();
        if failures > 0 {
            notes.push(format!("finished leaves out {failures} jobs that failed: {history}"));
        }
        if other_ends > 0 {
            notes.push(format!(
                "finished leaves out {other_ends} jobs that succeeded or were killed: {history}"
            ));
        }
        if has_earlier_ends {
            notes.push(format!(
                "finished leaves out older jobs that ended under an earlier server: {history}"
            ));
        }
        if alerts > 0 {
            notes.push(format!(
                "alerts leaves out the oldest {alerts} matches: search the jobs' logs for them"
            ));
        }
        notes
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Inbox {
    failures: BTreeMap<JobId, Arc<End>>,
    other_ends: BTreeMap<JobId, Arc<End>>,
    alerts: Vec<Alert>,
    left_out: LeftOut,
}

impl Inbox {
    /// The failures come first.
    pub fn ends(&self) -> impl Iterator<Item = &Finished> + Clone {
        self.failures.values().chain(self.other_ends.values()).map(|end| &end.finished)
    }

    pub fn alerts(&self) -> &[Alert] {
        &self.alerts
    }

    pub fn note_earlier_ends(&mut self) {
        self.left_out.has_earlier_ends = true;
    }

    pub fn add_end(&mut self, end: Arc<End>) {
        let (ends, most, left_out) = if is_bad(&end.finished) {
            (&mut self.failures, FAILURES_KEPT, &mut self.left_out.failures)
        } else {
            (&mut self.other_ends, OTHER_ENDS_KEPT, &mut self.left_out.other_ends)
        };
        ends.insert(end.finished.job, end);
        if ends.len() > most {
            ends.pop_first();
            *left_out += 1;
        }
    }

    pub fn add_alert(&mut self, alert: Alert) {
        let rows = &mut self.alerts;
        let own: Vec<usize> = (0..rows.len()).filter(|at| rows[*at].job == alert.job).collect();
        let same = own.iter().find(|at| rows[**at].line == alert.line);
        match same.or(own.last().filter(|_| own.len() >= ALERT_ROWS)) {
            Some(at) => rows[*at].count += alert.count,
            None => rows.push(alert),
        }
        if rows.len() > ALERTS_KEPT {
            self.left_out.alerts += rows.remove(0).count;
        }
    }

    /// Takes the end of one job, which its own result shows.
    pub fn take_end(&mut self, job: JobId) -> Told {
        Told { ends: self.remove_end(job).into_iter().collect(), ..Told::default() }
    }

    /// Takes the oldest alerts.
    pub fn take_alerts(&mut self) -> Told {
        let count = self.alerts.len().min(ROWS_AT_ONCE);
        Told { alerts: self.alerts.drain(..count).collect(), ..Told::default() }
    }

    /// Takes one result's worth of everything, but for the end of that result's own job.
    pub fn take_all(&mut self, own: Option<JobId>) -> Told {
        let jobs = self.ends().map(|end| end.job).filter(|job| Some(*job) != own);
        let jobs: Vec<JobId> = jobs.take(ROWS_AT_ONCE).collect();
        let mut ends: Vec<_> = jobs.into_iter().filter_map(|job| self.remove_end(job)).collect();
        ends.sort_by_key(|end| end.number);
        Told { ends, left_out: std::mem::take(&mut self.left_out), ..self.take_alerts() }
    }

    /// Takes whatever it has of the news that was taken from another inbox.
    pub fn take_same(&mut self, told: &Told) -> Told {
        let ends = told.finished().filter_map(|end| self.remove_end(end.job)).collect();
        let is_told = |row: &mut Alert| {
            told.alerts.iter().any(|other| other.job == row.job && other.line == row.line)
        };
        let alerts = self.alerts.extract_if(.., is_told).collect();
        let mut same = Told { ends, alerts, ..Told::default() };
        if told.left_out != LeftOut::default() {
            same.left_out = std::mem::take(&mut self.left_out);
        }
        same
    }

    /// The result that took this reached nobody.
    pub fn put_back(&mut self, Told { ends, alerts, left_out }: Told) {
        ends.into_iter().for_each(|end| self.add_end(end));
        self.alerts.splice(..0, alerts);
        self.left_out.failures += left_out.failures;
        self.left_out.other_ends += left_out.other_ends;
        self.left_out.alerts += left_out.alerts;
        self.left_out.has_earlier_ends |= left_out.has_earlier_ends;
    }

    fn remove_end(&mut self, job: JobId) -> Option<Arc<End>> {
        self.failures.remove(&job).or_else(|| self.other_ends.remove(&job))
    }
}

#[cfg(test)]
mod tests {
    use jobwarden_core::{Exit, JobInfo};

    use super::*;

    fn exited(number: u64, code: i32) -> JobInfo {
        let (session, now) = ("s".parse().unwrap(), chrono::Utc::now());
        let mut job = JobInfo::new(JobId::new(number), uuid::Uuid::nil(), session, now);
        (job.status, job.exit) = (Status::Exited, Some(Exit::Code(code)));
        job
    }

    #[test]
    fn every_end_and_alert_is_told_or_counted_even_after_a_cancel() {
        let mut inbox = Inbox::default();
        for number in 1..=20_000 {
            let job = exited(number, i32::from(number <= 17_000));
            inbox.add_end(Arc::new(End { number, finished: Finished::from(&job) }));
            if number <= 1030 {
                inbox.add_alert(Alert::new(&job, "ERROR".into()));
            }
        }
        let cancelled = inbox.take_all(None);
        inbox.put_back(cancelled);
        let results = std::iter::repeat_with(|| inbox.take_all(None));
        let results: Vec<Told> = results.take_while(|told| !told.is_empty()).collect();
        let left_out = LeftOut { failures: 616, other_ends: 952, alerts: 6, ..LeftOut::default() };
        assert_eq!((results[0].left_out, results[0].notes().len()), (left_out, 3));
        assert_eq!(results.iter().flat_map(Told::finished).count(), 20_000 - 616 - 952);
        assert_eq!(results.iter().flat_map(|told| &told.alerts).count(), 1030 - 6);
    }
}

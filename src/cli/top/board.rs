//! What `top` knows: the jobs, their load, and which one is selected.

use std::collections::HashMap;
use std::time::Instant;

use jobwarden::{JobId, JobInfo, Result, Session};
use ratatui::widgets::TableState;

use crate::cli::lookup;

#[derive(Clone)]
pub struct Row {
    pub session: Session,
    pub job: JobInfo,
    /// The share of one core since the look before.
    pub load: Option<f64>,
}

/// What can be done to a job, once the person has confirmed it.
#[derive(Debug, Clone, Copy)]
pub enum Action {
    Kill,
    Restart,
}

/// One look at all sessions.
pub struct Survey {
    /// Those that answered.
    pub sessions: Vec<Session>,
    rows: Vec<Row>,
    fault: Option<String>,
    at: Instant,
}

impl Survey {
    pub async fn of(found: Result<Vec<Session>>) -> Self {
        let mut fault = found.as_ref().err().map(|error| error.message.clone());
        let (asked, mut sessions, mut rows) = (found.unwrap_or_default(), Vec::new(), Vec::new());
        let listings = lookup::listings(&asked).await;
        for (session, listing) in asked.into_iter().zip(listings) {
            match listing {
                Ok(listing) => {
                    rows.extend(listing.jobs.into_iter().map(|job| Row {
                        session: session.clone(),
                        job,
                        load: None,
                    }));
                    sessions.push(session);
                }
                Err(error) => fault = Some(error.message),
            }
        }
        Self { sessions, rows, fault, at: Instant::now() }
    }
}

#[derive(Default)]
pub struct Board {
    /// Live jobs first, the oldest on top, then ended ones, the newest on top.
    pub rows: Vec<Row>,
    pub table: TableState,
    /// The selected job's last output.
    pub output: String,
    /// What the person is asked to confirm.
    pub question: Option<(Action, Row)>,
    pub hides_ended: bool,
    /// The run that the person has just started, which the next look selects.
    pub new_run: Option<JobId>,
    /// What came of the person's last key.
    pub message: String,
    /// Why the last look was not whole.
    pub fault: Option<String>,
    pub looked_at: Option<Instant>,
}

impl Board {
    /// The selection follows its job when the rows move.
    pub fn update(&mut self, Survey { mut rows, fault, at, .. }: Survey) {
        let before: HashMap<JobId, _> =
            self.rows.iter().map(|row| (row.job.id, row.job.cpu)).collect();
        for Row { job, load, .. } in rows.iter_mut().filter(|row| row.job.is_alive()) {
            let (cpu, span) = match before.get(&job.id).zip(self.looked_at) {
                Some((cpu, then)) => (job.cpu.saturating_sub(*cpu), at - then),
                None => (job.cpu, job.runtime),
            };
            *load = (!span.is_zero()).then(|| cpu.div_duration_f64(span));
        }
        rows.retain(|row| row.job.is_alive() || !self.hides_ended);
        rows.sort_by_key(
            |Row { job, .. }| {
                if job.is_alive() { (0, job.id.number()) } else { (1, !job.id.number()) }
            },
        );
        let selected = self.new_run.take().or(self.selected().map(|row| row.job.id));
        let place = rows.iter().position(|row| Some(row.job.id) == selected);
        self.table.select(place.or(self.table.selected()));
        (self.rows, self.fault, self.looked_at) = (rows, fault, Some(at));
        self.step(0);
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows.get(self.table.selected()?)
    }

    pub fn step(&mut self, rows: isize) {
        let place = self.table.selected().unwrap_or(0).saturating_add_signed(rows);
        self.table.select(self.rows.len().checked_sub(1).map(|last| place.min(last)));
    }
}

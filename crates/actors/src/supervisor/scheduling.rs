//! Carries out what the scheduler decides, and ends jobs whether they have started or not.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::Utc;
use jobwarden_core::JobId;
use jobwarden_core::lifecycle::Cause;
use jobwarden_core::schedule::Effect;
use tokio::sync::oneshot;
use tokio::time::sleep_until;
use tokio_util::task::AbortOnDropHandle;

use super::messages::{Batch, SessionMsg, StartRequest};
use super::places::{PlaceRequest, keep_places};
use super::session::OpenSession;
use super::table::Queued;
use crate::job::{Job, JobMsg, Stop, spawn_actor};
use crate::undo::Caller;

impl OpenSession {
    /// `elsewhere` is how many jobs of other sessions count against the limit.
    pub(super) fn schedule(&mut self, elsewhere: usize) {
        let room = self.engine.config.max_jobs.saturating_sub(elsewhere + self.counted());
        for effect in self.table.scheduler.poll(self.opened_at.elapsed(), room) {
            match effect {
                Effect::Start(id) => _ = self.give_actor(id, None),
                Effect::Fail { job, dependency } => {
                    let other = self.table.label(dependency);
                    let why = format!("it never ran, as {other} did not exit with 0 or stay ready");
                    self.end(job, Cause::Fault(why).into());
                }
                Effect::Replace { job, by } => self.replace(job, by),
                Effect::Cancel(id) => {
                    self.table.mark_shown(id);
                    self.end(id, Cause::Cancel.into());
                }
                Effect::Stop(id) => {
                    if let Some(stop) = self.stops_in_turn.remove(&id) {
                        self.end(id, stop);
                    }
                }
                Effect::Restart { job, restarts } => self.restart(job, restarts),
                Effect::AskForPlace(id) => self.ask_for_place(id),
                Effect::LeavePlace(id) => {
                    self.table.set_holds_place(id, false);
                    self.tell_places(PlaceRequest::Leave(id));
                }
                Effect::Check(id) => {
                    self.table.send(id, JobMsg::Check { reply: oneshot::channel().0 })
                }
                Effect::Poll { job, is_wanted } => {
                    if let Some(row) = self.table.row(job) {
                        row.awaited_by_queue = is_wanted.then(|| row.run.readiness.waiters.join());
                    }
                    self.table.send(job, JobMsg::Wake);
                }
            }
        }
        let alarm = self.table.scheduler.alarm();
        if alarm != self.timer.as_ref().map(|(at, _)| *at) {
            self.timer = alarm.map(|at| {
                let (port, until) = (self.port.clone(), self.opened_at + at);
                let ring = tokio::spawn(async move {
                    sleep_until(until).await;
                    port.send(SessionMsg::PauseOver);
                });
                (at, AbortOnDropHandle::new(ring))
            });
        }
    }

    /// Ends jobs and their restarts, each after those that came after it, and gives all these runs.
    /// None of them starts because another of them has made room.
    pub(super) fn stop(&mut self, jobs: &[JobId], stop: &Stop) -> BTreeSet<JobId> {
        let runs = self.table.scheduler.stop(jobs);
        for id in &runs {
            if self.table.scheduler.awaits_turn(*id) {
                self.stops_in_turn.insert(*id, stop.clone());
            } else {
                self.stops_in_turn.remove(id);
                self.end(*id, stop.clone());
            }
        }
        runs
    }

    /// Ends jobs that nobody will read any more.
    pub(super) fn cancel(&mut self, jobs: &[JobId], cause: Cause) {
        self.stop(jobs, &cause.into());
        jobs.iter().for_each(|id| self.table.send(*id, JobMsg::ReaderGone));
    }

    /// A queued job gets an actor too, which leaves the record and the news that any end does.
    fn end(&mut self, id: JobId, stop: Stop) {
        if !self.give_actor(id, Some(stop.clone())) {
            self.table.send(id, JobMsg::Stop(stop));
        }
    }

    /// Says whether the job was queued. With `stop`, it never runs.
    fn give_actor(&mut self, id: JobId, stop: Option<Stop>) -> bool {
        let (engine, index, port) = (&self.engine, &self.index, &self.port);
        self.table.dequeue(id, stop.is_none(), |Queued { mut info, starter, .. }, run| {
            info.started_at = Utc::now();
            let same_port = port.clone();
            let notify = Arc::new(move |notice| same_port.send(SessionMsg::Job(notice)));
            let mut job = Job::new(engine, index.clone(), info, run, starter, notify);
            if let Some(stop) = stop {
                job.stop(stop);
            }
            spawn_actor(Box::new(job), port.supervisor.get_cell()).ok()
        })
    }

    fn ask_for_place(&mut self, job: JobId) {
        let Some(run) = self.table.run(job) else { return };
        let label = format!("{} of the session {}", self.table.label(job), self.name);
        let (ticket, starters) =
            (run.ticket.unwrap_or_default(), run.recipe.heavy_starters.clone());
        self.places.get_or_insert_with(|| keep_places(self.engine.clone(), self.port.clone()));
        self.tell_places(PlaceRequest::Ask { job, ticket, label, starters });
    }

    pub(super) fn tell_places(&self, request: PlaceRequest) {
        if let Some(places) = &self.places {
            let _ = places.send(request);
        }
    }

    fn replace(&mut self, id: JobId, by: JobId) {
        let client = |id| self.table.run(id).map(|run| run.caller.clone());
        let replacer = client(by);
        self.table.note_ender(id, replacer.as_deref().unwrap_or_default(), Some(by));
        // An end that a client causes itself is no news to it.
        if client(id) == replacer {
            self.table.mark_shown(id);
        }
        self.end(id, Cause::Replace.into());
    }

    fn restart(&mut self, id: JobId, used_restarts: u32) {
        let Some(row) = self.table.row(id) else {
            return self.table.scheduler.give_up_restart(id);
        };
        let batch = Batch { runs: vec![Arc::new(row.run.next(id, used_restarts))], order: vec![0] };
        // Nobody takes the answer, and the run goes on as that of a starter who was cut off does.
        let (caller, reply) = (Caller::default(), oneshot::channel().0);
        caller.disconnect();
        self.enroll(Box::new(StartRequest { batch, caller, reply }));
    }
}

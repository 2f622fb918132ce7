//! When a heavy job asks for one of the home's places, and when it gives that up.

use std::time::Duration;

use super::{Effect, LastWork, Scheduler, Stage, Time};
use crate::JobId;

/// A job that has used no CPU for this long gives up its place.
pub const IDLE_AFTER: Duration = Duration::from_secs(30);
/// Less than this counts as none, since the timers of an idle program use a little.
const NOTABLE_CPU: Duration = Duration::from_millis(100);

impl Scheduler {
    /// The job has got the place that it [asked for](Effect::AskForPlace). Says whether it still
    /// wants it.
    pub fn placed(&mut self, id: JobId, now: Time) -> bool {
        let is_wanted = self.jobs.get(&id).is_some_and(|job| job.stage == Stage::Place);
        if is_wanted {
            self.holders.insert(id, LastWork { at: now, cpu: Duration::ZERO });
            self.begin_replacing(id);
        }
        is_wanted
    }

    /// The job's processes have used this much CPU time so far. A job that could not be measured
    /// counts as working, since it may be the one that overloads the machine.
    pub fn measured(&mut self, id: JobId, cpu: Option<Duration>, now: Time) {
        // The sum falls when a process ends that no other of the job waits for.
        if let Some(last) = self.holders.get_mut(&id)
            && cpu.is_none_or(|cpu| cpu.abs_diff(last.cpu) >= NOTABLE_CPU)
        {
            *last = LastWork { at: now, cpu: cpu.unwrap_or(last.cpu) };
        }
    }

    /// Lets a job go on that has passed its queue.
    pub(super) fn ask_for_place(&mut self, id: JobId) {
        let Some(job) = self.jobs.get_mut(&id).filter(|job| job.plan.is_heavy) else {
            return self.begin_replacing(id);
        };
        job.stage = Stage::Place;
        self.effects.push(Effect::AskForPlace(id));
        // It could wait for ever behind the very job that it is to end.
        for old in self.to_replace(id) {
            if self.has_ticket(old) {
                self.replace(old, id);
            }
        }
    }

    /// Takes the job out of its place, or out of the line for one.
    pub(super) fn leave_place(&mut self, id: JobId) {
        if self.has_ticket(id) {
            self.holders.remove(&id);
            self.effects.push(Effect::LeavePlace(id));
        }
    }

    /// When the next holder will have been idle for too long.
    pub(super) fn idle_alarm(&self) -> Option<Time> {
        self.holders.values().map(|last| last.at + IDLE_AFTER).min()
    }

    /// A holder that has not even started, as under the limit on jobs, goes to the end of the line.
    pub(super) fn free_idle_places(&mut self, now: Time) {
        let idle = self.holders.iter().filter(|(_, last)| last.at + IDLE_AFTER <= now);
        for id in idle.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.leave_place(id);
            self.update_polling(id);
            if self.jobs.get(&id).is_some_and(|job| job.stage.is_waiting()) {
                self.wanting_room.remove(&id);
                self.ask_for_place(id);
            }
        }
    }

    /// The job has started, and has the whole of [`IDLE_AFTER`] to begin its work.
    pub(super) fn restart_idle_time(&mut self, id: JobId, now: Time) {
        self.holders.entry(id).and_modify(|last| last.at = now);
    }

    fn has_ticket(&self, id: JobId) -> bool {
        self.holders.contains_key(&id)
            || self.jobs.get(&id).is_some_and(|job| job.stage == Stage::Place)
    }
}

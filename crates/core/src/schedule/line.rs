//! The line for a home's places for heavy jobs, which all its sessions share.
//!
//! No session is in charge, and none can hold up the others by being suspended at a bad moment. A
//! session shows its tickets, reads the others', and calls [`Tickets::claim`]. If that claims a
//! place, it shows its tickets again, reads the others' again, and calls [`Tickets::confirm`]. Of two
//! sessions that claim one place, the one that shows its claim later sees both, and steps back.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::JobId;

/// A heavy job that waits for a place, or holds one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// What the jobs that this job starts know it by.
    pub id: Uuid,
    /// How a sentence names the job and its session.
    pub label: String,
    /// When it asked, in microseconds since 1970.
    pub arrived: u64,
    /// How many places its session goes by.
    pub max_heavy: usize,
    /// The tickets of the heavy jobs that have started this one, directly or not.
    pub starters: Vec<Uuid>,
    /// The place that it holds. A place is named for the ticket that took it first.
    pub place: Option<Uuid>,
}

/// The tickets of one session.
#[derive(Debug, Default)]
pub struct Tickets {
    by_job: BTreeMap<JobId, Ticket>,
    /// The jobs that have a place which is not confirmed yet.
    claims: Vec<JobId>,
    last_arrived: u64,
}

impl Tickets {
    /// Puts a job at the end of the session's line, even if the clock has been set back.
    pub fn add(&mut self, job: JobId, ticket: Ticket) {
        self.last_arrived = ticket.arrived.max(self.last_arrived + 1);
        self.by_job.insert(job, Ticket { arrived: self.last_arrived, ..ticket });
    }

    /// Takes a job out of the line, or out of its place.
    pub fn remove(&mut self, job: JobId) {
        self.by_job.remove(&job);
    }

    /// Whether no job waits or holds a place.
    pub fn is_empty(&self) -> bool {
        self.by_job.is_empty()
    }

    /// Whether a job waits.
    pub fn has_waiter(&self) -> bool {
        self.by_job.values().any(|ticket| ticket.place.is_none())
    }

    /// What other sessions need to see: the holders, and the waiters that could be next.
    pub fn shown(&self) -> Vec<Ticket> {
        let (holders, mut waiters): (Vec<_>, Vec<_>) =
            self.by_job.values().partition(|ticket| ticket.place.is_some());
        waiters.sort_by_key(|ticket| ticket.arrived);
        waiters.truncate(waiters.first().map_or(0, |ticket| ticket.max_heavy));
        holders.into_iter().chain(waiters).cloned().collect()
    }

    /// The labels of all jobs that hold a place, in order of arrival.
    pub fn holders(&self, others: &[Ticket]) -> Vec<String> {
        let mut holders: Vec<&Ticket> =
            self.by_job.values().chain(others).filter(|ticket| ticket.place.is_some()).collect();
        holders.sort_by_key(|ticket| ticket.arrived);
        holders.into_iter().map(|ticket| ticket.label.clone()).collect()
    }

    /// Claims a place for each job whose turn has come, and says whether there is one.
    ///
    /// A job whose starter holds a place shares it. The others go in order of arrival, and each gets
    /// a place if fewer than its session's number are held or due to jobs ahead of it.
    pub fn claim(&mut self, others: &[Ticket]) -> bool {
        let held = self.by_job.values().chain(others).filter_map(|it| Some((it.id, it.place?)));
        let held: HashMap<Uuid, Uuid> = held.collect();
        let mut taken = held.values().collect::<HashSet<_>>().len();

        let own = self.by_job.iter().map(|(job, ticket)| (Some(*job), ticket));
        let all = own.chain(others.iter().map(|ticket| (None, ticket)));
        let mut waiters: Vec<_> = all.filter(|(_, ticket)| ticket.place.is_none()).collect();
        waiters.sort_by_key(|(_, ticket)| (ticket.arrived, ticket.id));

        let mut due = Vec::new();
        for (job, ticket) in waiters {
            let place = match ticket.starters.iter().find_map(|starter| held.get(starter)) {
                Some(shared) => *shared,
                None if taken < ticket.max_heavy => {
                    taken += 1;
                    ticket.id
                }
                None => continue,
            };
            due.extend(job.map(|job| (job, place)));
        }
        for (job, place) in due {
            self.by_job.entry(job).and_modify(|ticket| ticket.place = Some(place));
            self.claims.push(job);
        }
        !self.claims.is_empty()
    }

    /// Gives the jobs whose claims stand. The others wait again, and keep their turn. `others` must
    /// have been read after the claims were shown.
    pub fn confirm(&mut self, others: &[Ticket]) -> Vec<JobId> {
        let mut claims = std::mem::take(&mut self.claims);
        let claimed: HashSet<&JobId> = claims.iter().collect();
        let settled = self.by_job.iter().filter(|(job, _)| !claimed.contains(job));
        let mut places: HashSet<Uuid> =
            settled.map(|(_, ticket)| ticket).chain(others).filter_map(|it| it.place).collect();
        claims.retain(|job| {
            let Some(ticket) = self.by_job.get_mut(job) else { return false };
            ticket
                .place
                .take_if(|place| !places.contains(place) && places.len() >= ticket.max_heavy);
            places.extend(ticket.place);
            ticket.place.is_some()
        });
        claims
    }
}

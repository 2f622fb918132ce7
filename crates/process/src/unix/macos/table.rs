//! Finds the processes of jobs in the process table. One pass serves any number of jobs.

use std::collections::{HashMap, HashSet};
use std::io;

use jobwarden_core::Containment;

use super::arguments::ArgumentReader;
use super::entry::Entry;
use super::usage::member;
use crate::unix::{Identity, Member, Query, group_of, session_of};

/// How often a pass goes back for the processes that were born during it.
const MOST_ROUNDS: usize = 8;
/// Start times follow the wall clock, which can be set back. In microseconds.
const CLOCK_SLACK: u64 = 3_600_000_000;

/// A reader of the process table. It needs no descriptor, so it works when they have run out.
#[derive(Debug)]
pub struct ProcessTable {
    reader: ArgumentReader,
}

/// A process that is young enough to be a job's.
struct Candidate {
    entry: Entry,
    session: Option<u32>,
    marker: Option<u64>,
}

impl ProcessTable {
    pub fn open() -> io::Result<Self> {
        // The layout of an entry is taken on trust, and a wrong one would name strangers.
        let pid = std::process::id();
        let group = group_of(pid);
        let is_this = |entry: &Entry| entry.id.pid == pid && Some(entry.group) == group;
        if !Entry::all()?.iter().any(is_this) {
            return Err(io::Error::other("it does not show this process as it is"));
        }
        Ok(Self { reader: ArgumentReader::new() })
    }

    /// The live processes of each query, oldest first.
    ///
    /// `newborn` hears at once of each that came to light during the pass, with its query's index:
    /// a process that keeps forking and exiting is gone by the time the pass ends.
    pub fn find(
        &mut self,
        queries: &[&Query],
        mut newborn: impl FnMut(usize, Identity),
    ) -> Vec<Vec<Member>> {
        let mut found = vec![Vec::<Member>::new(); queries.len()];
        let mut claimed = vec![HashSet::new(); queries.len()];
        let mut seen = HashSet::new();
        // A process can fork and exit between the listing and the look at it, and cannot be read
        // in the middle of an exec. So the pass is over only when a round shows no new process.
        for round in 0..MOST_ROUNDS {
            let candidates = self.candidates(queries);
            let family = Family::of(&candidates);
            for (at, query) in queries.iter().enumerate() {
                for id in family.of_job(query, &claimed[at]) {
                    // Looking again shows that the session and the marker were this process's.
                    if !claimed[at].contains(&id)
                        && let Some(entry) = Entry::of_live(id)
                        && (query.containment != Containment::Group || entry.group == query.pid)
                    {
                        if round > 0 {
                            newborn(at, id);
                        }
                        claimed[at].insert(id);
                        found[at].push(member(&entry));
                    }
                }
            }
            let before = seen.len();
            seen.extend(candidates.iter().map(|candidate| candidate.entry.id));
            if round > 0 && seen.len() == before {
                break;
            }
        }
        found.iter_mut().for_each(|found| found.sort_by_key(|m| (m.id.start, m.id.pid)));
        found
    }

    fn candidates(&mut self, queries: &[&Query]) -> Vec<Candidate> {
        let oldest = queries.iter().map(|query| query.born.0).min().unwrap_or(u64::MAX);
        // Without the table, a job must still not pass for one that has nothing left.
        let mut entries = Entry::all().unwrap_or_else(|_| {
            let known = queries.iter().flat_map(|query| query.known.iter().map(|id| id.pid));
            let pids: HashSet<u32> = known.chain(queries.iter().map(|query| query.pid)).collect();
            pids.into_iter().filter_map(Entry::of).filter(Entry::is_alive).collect()
        });
        entries.retain(|Entry { id, .. }| {
            id.pid > 1
                && id.pid != std::process::id()
                && id.start >= oldest.saturating_sub(CLOCK_SLACK)
        });
        let look = |entry: Entry| Candidate {
            entry,
            session: session_of(entry.id.pid),
            marker: self.reader.marker(entry.id.pid),
        };
        entries.into_iter().map(look).collect()
    }
}

/// The candidates of one round, by each thing that can tie them to a job.
#[derive(Default)]
struct Family {
    all: HashSet<Identity>,
    by_marker: HashMap<u64, Vec<Identity>>,
    by_session: HashMap<u32, Vec<Identity>>,
    by_parent: HashMap<u32, Vec<Identity>>,
}

impl Family {
    fn of(candidates: &[Candidate]) -> Self {
        let mut family = Self::default();
        for Candidate { entry, session, marker } in candidates {
            family.all.insert(entry.id);
            family.by_parent.entry(entry.parent).or_default().push(entry.id);
            if let Some(session) = session {
                family.by_session.entry(*session).or_default().push(entry.id);
            }
            if let Some(marker) = marker {
                family.by_marker.entry(*marker).or_default().push(entry.id);
            }
        }
        family
    }

    /// The job's processes. `claimed` are those of earlier rounds.
    fn of_job(&self, query: &Query, claimed: &HashSet<Identity>) -> HashSet<Identity> {
        let marked = self.by_marker.get(&query.tag);
        let marked = marked.filter(|_| query.containment != Containment::Group);
        // Asked after the sessions were read, since the job's actor may reap its leader meanwhile.
        let in_session = self.by_session.get(&query.pid).filter(|_| owns_session(query));
        let known = query.known.iter().chain(claimed).filter(|id| self.all.contains(id));
        let mut waiting: Vec<Identity> =
            marked.into_iter().chain(in_session).flatten().chain(known).copied().collect();
        let mut ours = HashSet::new();
        while let Some(id) = waiting.pop() {
            // Unless its pid has been reused since the listing, it names no stranger. A session is
            // entered only by birth, so all in it descend from the one that began it.
            if ours.insert(id) && Entry::of(id.pid).is_none_or(|now| now.id == id) {
                let kin = [&self.by_parent, &self.by_session];
                waiting.extend(kin.into_iter().filter_map(|by| by.get(&id.pid)).flatten());
            }
        }
        ours
    }
}

/// Whether the session with the command's pid is still the job's. For a job of a dead host, that
/// takes the command itself to be there.
fn owns_session(query: &Query) -> bool {
    let is_command = |entry: Entry| (query.born.0..=query.born.1).contains(&entry.id.start);
    match &query.leader {
        Some(leader) => leader.is_unreaped(),
        None => Entry::of(query.pid).is_some_and(is_command),
    }
}

/// macOS does not say which pids it has issued, so only a scan can tell that a job left nothing.
pub fn is_surely_alone(_: &Query) -> bool {
    false
}

//! Finds the processes of jobs in the process table. One pass serves any number of jobs.

use std::collections::HashSet;
use std::io;

use super::arguments::ArgumentReader;
use super::entry::Entry;
use super::family::{Family, Row};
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
            let rows = self.rows(queries);
            let family = Family::of(&rows, std::process::id());
            for (at, query) in queries.iter().enumerate() {
                // Asked after the sessions were read, since the job's actor may reap its leader.
                for id in family.of_job(query, owns_session(query), &claimed[at], is_replaced) {
                    // Looking again shows that the session and the marker were this process's.
                    if !claimed[at].contains(&id)
                        && let Some(entry) = Entry::of_live(id)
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
            seen.extend(rows.iter().map(|row| row.id));
            if round > 0 && seen.len() == before {
                break;
            }
        }
        found.iter_mut().for_each(|found| found.sort_by_key(|m| (m.id.start, m.id.pid)));
        found
    }

    fn rows(&mut self, queries: &[&Query]) -> Vec<Row> {
        let oldest = queries.iter().map(|query| query.born.0).min().unwrap_or(u64::MAX);
        // Without the table, a job must still not pass for one that has nothing left.
        let entries = Entry::all().unwrap_or_else(|_| {
            let known = queries.iter().flat_map(|query| query.known.iter().map(|id| id.pid));
            let pids: HashSet<u32> = known.chain(queries.iter().map(|query| query.pid)).collect();
            pids.into_iter().filter_map(Entry::of).filter(Entry::is_alive).collect()
        });
        let look = |Entry { id, parent, parent_before_trace, group, .. }| {
            // The older ones are there only to show how old their sessions are.
            let is_young = id.start >= oldest.saturating_sub(CLOCK_SLACK);
            let session = if is_young { session_of(id.pid) } else { None };
            let marker = if id.start >= oldest { self.reader.marker(id.pid) } else { None };
            Row { id, parent, parent_before_trace, group, session, marker }
        };
        entries.into_iter().map(look).collect()
    }
}

fn is_replaced(id: Identity) -> bool {
    Entry::of(id.pid).is_some_and(|now| now.id != id)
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

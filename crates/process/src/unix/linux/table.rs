//! Finds the processes of jobs in the process table. One pass serves any number of jobs.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Seek};
use std::ops::RangeInclusive;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::OnceLock;
use std::time::Duration;

use jobwarden_core::{Cause, Containment, ErrorKind};
use rustix::fs::RawDir;

use super::adoption;
use super::marker::{Marker, marker_of};
use super::stat::{Stat, tag_of};
use crate::unix::{Identity, Member, Query, is_exhaustion, session_of, tag};

/// The start time of a process whose `stat` could not be opened for want of descriptors.
pub(super) const UNKNOWN_START: u64 = u64::MAX;
/// Trying more pids than this one by one costs more than listing the table.
const MOST_PROBES: u32 = 256;
/// How often a pass goes back for the processes that were born during it.
const MOST_ROUNDS: usize = 16;
/// A pid is issued before its process shows, so a listing can lack some of the newest.
const UNLISTED: u32 = 64;

#[derive(Debug, Clone, Copy)]
struct Candidate {
    id: Identity,
    parent: u32,
}

/// A reader of the process table.
#[derive(Debug)]
pub struct ProcessTable {
    /// Kept open, so that jobs can be ended when descriptors have run out.
    dir: File,
    /// What never changes about a process, by pid and by inode, which a reused pid does not share.
    /// A parent does change, but only to an ancestor.
    seen: HashMap<(u32, u64), Candidate>,
    /// The processes that have been found to have no marker, which is slow to read.
    unmarked: HashSet<Identity>,
}

impl ProcessTable {
    pub fn open() -> io::Result<Self> {
        let own = std::fs::read_link("/proc/self").map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                io::Error::other("no /proc is mounted for this pid namespace: mount one")
            }
            _ => error,
        })?;
        // The numbers in another pid namespace's `/proc` would name strangers in this one.
        if own.as_os_str() != &*std::process::id().to_string() {
            let foreign = ErrorKind::Unsupported
                .error("/proc is that of another pid namespace: mount a new one");
            return Err(io::Error::other(foreign.because(Cause::ForeignProc)));
        }
        Stat::of(std::process::id())?;
        last_pid();
        Ok(Self { dir: File::open("/proc")?, seen: HashMap::new(), unmarked: HashSet::new() })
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
        if self.unmarked.len() > 2 * self.seen.len() + MOST_PROBES as usize {
            self.unmarked.clear();
        }
        let mut owners = Owners::new(queries);
        let mut last = last_pid();
        let first =
            queries.iter().map(|query| Some(*issued_since(query, last?)?.start())).min().flatten();
        let mut pids = first.zip(last).map(|(first, last)| first..=last);
        // A process can fork and exit between the listing and the look at it. So the pass is over
        // only when no pid has been issued since its last round began.
        for round in 0..MOST_ROUNDS {
            let again = if pids.is_none() { UNLISTED } else { 0 };
            let candidates = match pids {
                Some(pids) => pids.filter_map(candidate).collect(),
                None => self.list(),
            };
            owners.claim(candidates, &mut self.unmarked, &mut |at, id| {
                _ = (round > 0).then(|| newborn(at, id))
            });
            let (before, after) = (last, last_pid());
            pids = match before.zip(after) {
                Some((before, after)) if before == after && again == 0 => break,
                Some((before, after)) if after.wrapping_sub(before) <= MOST_PROBES => {
                    Some(before.saturating_sub(again) + 1..=after)
                }
                None if round > 0 => break,
                _ => None,
            };
            last = after;
        }
        owners.found.iter_mut().for_each(|found| found.sort_by_key(|m| (m.id.start, m.id.pid)));
        owners.found
    }

    fn list(&mut self) -> Vec<Candidate> {
        let mut buffer = Vec::with_capacity(64 << 10);
        let mut listed = Vec::with_capacity(self.seen.len());
        let _ = self.dir.rewind();
        let mut entries = RawDir::new(&self.dir, buffer.spare_capacity_mut());
        while let Some(Ok(entry)) = entries.next() {
            if let Some(pid) = entry.file_name().to_str().ok().and_then(|name| name.parse().ok()) {
                listed.push((pid, entry.ino()));
            }
        }
        if self.seen.len() > listed.len() * 2 {
            self.seen =
                listed.iter().filter_map(|key| Some((*key, *self.seen.get(key)?))).collect();
        }
        let look_up = |key: (u32, u64)| {
            self.seen.get(&key).copied().or_else(|| {
                let new = candidate(key.0)?;
                // The kernel gives inode 1 when it has none to give.
                if new.id.start != UNKNOWN_START && key.1 > 1 {
                    self.seen.insert(key, new);
                }
                Some(new)
            })
        };
        listed.into_iter().filter_map(look_up).collect()
    }
}

fn candidate(pid: u32) -> Option<Candidate> {
    session_of(pid)?;
    match Stat::of(pid) {
        Ok(stat) => {
            (!stat.is_thread).then_some(Candidate { id: stat.member.id, parent: stat.parent })
        }
        Err(error) => is_exhaustion(&error)
            .then_some(Candidate { id: Identity { pid, start: UNKNOWN_START }, parent: 0 }),
    }
}

/// Whether `id` is a child of `elder`, or in the session that it leads, which only its descendants
/// can be in.
fn descends(id: Identity, elder: Identity) -> bool {
    let is_child = || Stat::of(id.pid).is_ok_and(|stat| stat.parent == elder.pid);
    let is_led = || {
        session_of(id.pid) == Some(elder.pid)
            && Stat::of(elder.pid).is_ok_and(|stat| stat.member.id == elder)
    };
    // One that is older had another elder, with the same pid.
    id.start >= elder.start && (is_child() || is_led())
}

/// Decides whose each process is. Several queries may be about one job, so each maps to a list.
struct Owners<'a> {
    queries: &'a [&'a Query],
    oldest: u64,
    by_tag: HashMap<u64, Vec<usize>>,
    by_session: HashMap<u32, Vec<usize>>,
    by_pid: HashMap<u32, Vec<usize>>,
    claimed: HashMap<u32, (u64, Vec<usize>)>,
    /// When each session began, if that is known.
    sessions_begun: HashMap<u32, Option<u64>>,
    found: Vec<Vec<Member>>,
}

impl<'a> Owners<'a> {
    fn new(queries: &'a [&'a Query]) -> Self {
        let oldest = queries.iter().map(|query| query.born.0).min().unwrap_or(0);
        let (by_tag, by_session, by_pid, claimed, sessions_begun) = Default::default();
        let found = vec![Vec::new(); queries.len()];
        let mut owners =
            Self { queries, oldest, by_tag, by_session, by_pid, claimed, sessions_begun, found };
        for (at, query) in queries.iter().enumerate() {
            if query.containment != Containment::Group {
                owners.by_tag.entry(query.tag).or_default().push(at);
            }
            owners.by_session.entry(query.pid).or_default().push(at);
            for known in &query.known {
                owners.by_pid.entry(known.pid).or_default().push(at);
            }
        }
        owners
    }

    fn claim(
        &mut self,
        candidates: Vec<Candidate>,
        unmarked: &mut HashSet<Identity>,
        found: &mut dyn FnMut(usize, Identity),
    ) {
        // The unclaimed, under the pids of their parents and of their sessions' leaders.
        let mut kin: HashMap<u32, Vec<Identity>> = HashMap::new();
        let mut may_have_orphans = false;
        for candidate in candidates {
            let Identity { pid, start } = candidate.id;
            if start < self.oldest || pid == std::process::id() || self.claimed.contains_key(&pid) {
                continue;
            }
            let session = session_of(pid);
            let limit = tag_of(pid);
            let tagged = match limit.filter(|tag| tag::system_of(*tag).is_some()) {
                Some(tag) => self.with_tag(tag).collect(),
                None => self.by_marker(candidate.id, session, unmarked),
            };
            let in_session = session.and_then(|session| self.by_session.get(&session));
            // Asked after the session was read, since the job's actor may reap its leader meanwhile.
            let in_session = in_session
                .into_iter()
                .flatten()
                .filter(|at| !tagged.contains(at) && self.queries[**at].owns_session());
            let known = self.by_pid.get(&pid).into_iter().flatten();
            let known = known.filter(|at| self.queries[**at].known.contains(&candidate.id));
            let mut owners: Vec<usize> =
                tagged.iter().chain(in_session).chain(known).copied().collect();
            owners.sort_unstable();
            owners.dedup();
            if limit.is_some_and(tag::is_let_go) && owners.is_empty() {
                // It can be the child of a member that has adopted it.
                continue;
            }
            if owners.is_empty() {
                may_have_orphans |= limit.and_then(tag::system_of).is_none();
                let leader = session.filter(|leader| ![0, pid, candidate.parent].contains(leader));
                for elder in leader.into_iter().chain([candidate.parent]) {
                    kin.entry(elder).or_default().push(candidate.id);
                }
            } else {
                self.confirm(candidate.id, owners, found);
            }
        }
        if may_have_orphans {
            for (id, tag) in adoption::orphans_of_jobs() {
                if let Some(owners) = self.by_tag.get(&tag)
                    && !self.claimed.contains_key(&id.pid)
                {
                    self.confirm(id, owners.clone(), found);
                }
            }
        }
        let mut elders: Vec<u32> =
            kin.keys().copied().filter(|pid| self.claimed.contains_key(pid)).collect();
        while let Some(pid) = elders.pop() {
            let Some((start, owners)) = self.claimed.get(&pid).cloned() else { continue };
            for id in kin.remove(&pid).into_iter().flatten() {
                if !self.claimed.contains_key(&id.pid) && descends(id, Identity { pid, start }) {
                    self.confirm(id, owners.clone(), found);
                    elders.push(id.pid);
                }
            }
        }
    }

    fn with_tag(&self, tag: u64) -> impl Iterator<Item = usize> {
        let tags = [Some(tag), tag::system_of(tag)].into_iter().flatten();
        tags.filter_map(|tag| self.by_tag.get(&tag)).flatten().copied()
    }

    /// The queries whose marker this process has. A marker can be copied, so it counts only on a
    /// process that could descend from the job: one that is no older, in a session that is no older.
    fn by_marker(
        &mut self,
        id: Identity,
        session: Option<u32>,
        unmarked: &mut HashSet<Identity>,
    ) -> Vec<usize> {
        // Session zero began outside this pid namespace.
        let Some(session) = session.filter(|session| *session != 0 && !unmarked.contains(&id))
        else {
            return Vec::new();
        };
        let leader_start = || Stat::of(session).ok().map(|leader| leader.member.id.start);
        let begun = match session == id.pid {
            true => None,
            false => *self.sessions_begun.entry(session).or_insert_with(leader_start),
        };
        let since = id.start.min(begun.unwrap_or(u64::MAX));
        if since < self.oldest || self.by_tag.is_empty() {
            return Vec::new();
        }
        match marker_of(id.pid) {
            Ok(Some(Marker { tag, job })) => {
                // A query for a whole system does not know how old this job is, but the marker says.
                let counts = |query: &Query| match job {
                    _ if query.tag == tag => since >= query.born.0,
                    Some((job, born)) => query.unrecorded.contains(&job) && since >= born,
                    None => false,
                };
                return self.with_tag(tag).filter(|at| counts(self.queries[*at])).collect();
            }
            Ok(None) => _ = unmarked.insert(id),
            Err(_) => {}
        }
        Vec::new()
    }

    /// Looks again, which shows that the tag was read from this very process, and that it lives.
    fn confirm(
        &mut self,
        id: Identity,
        owners: Vec<usize>,
        found: &mut dyn FnMut(usize, Identity),
    ) {
        let member = match Stat::of(id.pid) {
            Ok(stat) if stat.member.id == id && stat.is_alive() => stat.member,
            Ok(stat) if id.start == UNKNOWN_START && stat.is_alive() => {
                Member { id, ..stat.member }
            }
            Ok(stat) if stat.member.id == id => return adoption::reap_member(&stat),
            Err(error) if is_exhaustion(&error) && !has_exited(id.pid) => {
                Member { id, group: 0, cpu: Duration::ZERO, resident_bytes: 0, is_dying: false }
            }
            _ => return,
        };
        for &at in &owners {
            let query = self.queries[at];
            let is_over =
                || query.leader.as_ref().is_some_and(|leader| !matches!(leader.exit(), Ok(None)));
            let outside =
                query.containment == Containment::Group && ![0, query.pid].contains(&member.group);
            if !(outside || (member.group == 0 && id.pid == query.pid && is_over())) {
                found(at, id);
                self.found[at].push(member);
            }
        }
        self.claimed.insert(id.pid, (id.start, owners));
    }
}

impl Query {
    /// Whether the session with the command's pid is still the job's. For a job of a dead host,
    /// that takes the command itself to be there.
    fn owns_session(&self) -> bool {
        let is_command = |stat: Stat| (self.born.0..=self.born.1).contains(&stat.member.id.start);
        match &self.leader {
            Some(leader) => leader.is_unreaped(),
            None => Stat::of(self.pid).is_ok_and(is_command),
        }
    }
}

/// Whether a job whose command has just exited left nothing, judged without a scan: a short job
/// has few pids issued after its own. False also when that cannot be told.
pub fn is_surely_alone(query: &Query) -> bool {
    let Some(last) = last_pid().filter(|_| query.containment == Containment::Tag) else {
        return false;
    };
    let Some(pids) = issued_since(query, last).filter(|_| last - query.pid <= 32) else {
        return false;
    };
    let may_be_marked =
        |tag, session| tag::system_of(tag).is_none() && session_of(0) != Some(session);
    let is_ours = |pid| {
        session_of(pid).is_some_and(|session| {
            session == query.pid
                || tag_of(pid).is_none_or(|tag| tag == query.tag || may_be_marked(tag, session))
                || query.known.iter().any(|k| k.pid == pid)
        })
    };
    last == query.pid || (!pids.skip(1).any(is_ours) && last_pid() == Some(last))
}

/// The pids from the job's own to the newest, if they are few and the counter cannot have gone all
/// the way round: no machine issues a pid in less than two microseconds.
fn issued_since(query: &Query, last: u32) -> Option<RangeInclusive<u32>> {
    let young = query.since?.elapsed() < Duration::from_micros(counter()?.1 * 2);
    (young && last.checked_sub(query.pid)? <= MOST_PROBES).then_some(query.pid..=last)
}

/// The file of the newest pid, and how many pids there are.
fn counter() -> Option<&'static (File, u64)> {
    static COUNTER: OnceLock<Option<(File, u64)>> = OnceLock::new();
    let open = || {
        let pids = std::fs::read_to_string("/proc/sys/kernel/pid_max").ok()?.trim().parse().ok()?;
        Some((File::open("/proc/sys/kernel/ns_last_pid").ok()?, pids))
    };
    COUNTER.get_or_init(open).as_ref()
}

fn last_pid() -> Option<u32> {
    let mut text = [0; 16];
    let length = counter()?.0.read_at(&mut text, 0).ok()?;
    str::from_utf8(&text[..length]).ok()?.trim().parse().ok()
}

/// Tells a zombie without a descriptor. A thread gives up its namespaces late in its exit, after
/// its memory and files, and the `task` directory has two links and one more for each thread.
fn has_exited(pid: u32) -> bool {
    std::fs::read_link(format!("/proc/{pid}/ns/mnt"))
        .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        && !std::fs::metadata(format!("/proc/{pid}/task")).is_ok_and(|task| task.nlink() > 3)
}

//! Makes this process the parent of its jobs' orphans, and decides whose those are that have no tag.
//!
//! An orphan descends from a job that was running when it was born, or from an older child of this
//! process. It is ended only if all of those belong to jobs, or if it writes to the pipe of one.
//!
//! The kernel lists orphans as children of the main thread. Jobs start on other threads, so a
//! command is never on that list before it is known as a [`Child`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use jobwarden_core::Containment;
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions};

use super::pipes::output_pipes;
use super::stat::{Stat, tag_of};
use crate::pool::locked;
use crate::unix::{self, Child, Identity, session_of, tag};

/// How long a zombie waits, so that a run of short jobs seldom wakes the thread that reaps.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// How seldom that thread looks while there is a zombie that is not its to reap.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Set once the host has asked for adoption.
static REQUEST: OnceLock<Request> = OnceLock::new();
/// Set once adoption has begun, which is at the first job.
static REAPER: OnceLock<Thread> = OnceLock::new();
/// Held while this process becomes a subreaper, or stops being one for a moment.
static SWITCH: Mutex<()> = Mutex::new(());
static FAMILY: Mutex<Family> =
    Mutex::new(Family { jobs: BTreeMap::new(), children: BTreeMap::new() });

#[derive(Debug)]
struct Request {
    /// What the host's own children have in the place of a job's tag.
    own_tag: u64,
    /// The children that are older lack that.
    asked_at: u64,
}

#[derive(Debug)]
struct Family {
    /// The jobs that may have processes, by tag.
    jobs: BTreeMap<u64, Job>,
    /// The children at the last look, apart from commands, watchdogs and those with a job's tag.
    children: BTreeMap<Identity, Owner>,
}

#[derive(Debug)]
struct Job {
    born: u64,
    pipes: Vec<u64>,
    is_released: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Owner {
    /// The job with this tag.
    Job(u64),
    /// One of several jobs, of the systems with these prefixes.
    Systems(BTreeSet<u64>),
    /// It may be the host's own or have been let go, and is never signalled.
    Nobody,
}

/// Asks that orphans be adopted from the first job on. It does nothing where jobs get no tag.
pub fn adopt_orphans() {
    let limit = rustix::process::getrlimit(Resource::Locks);
    let own = tag::of_host(limit.current.unwrap_or(u64::MAX));
    if unix::containment() == Containment::Tag
        && REQUEST.get().is_none()
        && std::fs::exists(children_file()).is_ok_and(|exists| exists)
        && rustix::process::setrlimit(Resource::Locks, Rlimit { current: Some(own), ..limit })
            .is_ok()
    {
        let _ = REQUEST.set(Request { own_tag: own, asked_at: *unix::start_if_born_now().start() });
    }
}

/// Runs a double fork whose second child must not become this process's: whoever ends the host
/// along with its descendants would end that too.
pub fn without_adopting<T>(double_fork: impl FnOnce() -> T) -> T {
    let _alone = locked(&SWITCH);
    if REAPER.get().is_none() {
        return double_fork();
    }
    let _ = rustix::process::set_child_subreaper(None);
    let outcome = double_fork();
    let _ = rustix::process::set_child_subreaper(Some(Pid::INIT));
    outcome
}

/// Counts a job among the possible ancestors of orphans, until it is dropped.
#[derive(Debug)]
pub struct Ancestor(u64);

impl Ancestor {
    /// Call it before the job starts, with the inodes of its output pipes. This blocks.
    pub fn new(tag: u64, born: u64, pipes: &[u64], is_released: bool) -> Option<Self> {
        REQUEST.get()?;
        if REAPER.get().is_none() {
            begin()?;
        }
        locked(&FAMILY).jobs.insert(tag, Job { born, pipes: pipes.into(), is_released });
        Some(Self(tag))
    }
}

impl Drop for Ancestor {
    fn drop(&mut self) {
        // Any other job ends with a scan, which has judged its orphans.
        if locked(&FAMILY).jobs.get(&self.0).is_some_and(|job| job.is_released) {
            look();
        }
        locked(&FAMILY).jobs.remove(&self.0);
    }
}

fn begin() -> Option<()> {
    let _alone = locked(&SWITCH);
    if REAPER.get().is_none() {
        // The children that the host has already are nobody's.
        look();
        let reaper = std::thread::Builder::new().name("jobwarden-adopt".into());
        let _ = REAPER.set(reaper.spawn(reap_for_ever).ok()?.thread().clone());
        let _ = rustix::process::set_child_subreaper(Some(Pid::INIT));
    }
    Some(())
}

/// Tells the thread that reaps that there is a child to wait for.
pub(super) fn note_spawn() {
    if let Some(reaper) = REAPER.get() {
        reaper.unpark();
    }
}

/// Unlike a handler of SIGCHLD, a thread leaves the host's signals alone and costs a job nothing.
fn reap_for_ever() {
    let peek = |flags: WaitIdOptions| {
        rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT | flags)
    };
    let mut pause = SHORTEST_PAUSE;
    loop {
        if peek(WaitIdOptions::empty()).is_err_and(|error| error == Errno::CHILD) {
            std::thread::park();
        }
        std::thread::sleep(pause);
        let has_zombie = || peek(WaitIdOptions::NOHANG).is_ok_and(|zombie| zombie.is_some());
        if has_zombie() && look() {
            // This one finds the orphans of those that were reaped, and then forgets their parents.
            look();
            pause = SHORTEST_PAUSE;
        } else if has_zombie() {
            pause = (pause * 2).min(LONGEST_PAUSE);
        } else {
            pause = SHORTEST_PAUSE;
        }
    }
}

/// Reaps a job's process at once if it is an orphan here, so that a kill leaves no zombie.
pub(super) fn reap_member(stat: &Stat) {
    let pid = stat.member.id.pid;
    if REAPER.get().is_some() && stat.parent == std::process::id() && !Child::exists(pid) {
        reap(pid);
    }
}

fn reap(pid: u32) -> bool {
    let flags = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
    Pid::from_raw(pid as i32).is_some_and(|pid| {
        rustix::process::waitid(WaitId::Pid(pid), flags).is_ok_and(|ended| ended.is_some())
    })
}

/// The orphans that are known to be a certain job's, each with that job's tag. This blocks.
pub(super) fn orphans_of_jobs() -> Vec<(Identity, u64)> {
    if REAPER.get().is_none() {
        return Vec::new();
    }
    look();
    let of_job = |(id, owner): (&Identity, &Owner)| match owner {
        Owner::Job(tag) => Some((*id, *tag)),
        _ => None,
    };
    locked(&FAMILY).children.iter().filter_map(of_job).collect()
}

/// The orphans that could be any of several jobs', all of the system with this prefix.
pub fn orphans_of_system(prefix: u64) -> Vec<Identity> {
    let is_its = |owner: &Owner| matches!(owner, Owner::Systems(all) if all.iter().eq([&prefix]));
    let family = locked(&FAMILY);
    family.children.iter().filter(|(_, owner)| is_its(owner)).map(|(id, _)| *id).collect()
}

/// Says that a system has no job left. The orphans that no other system can need become those of a
/// new job with this tag, which the caller is to end.
pub fn give_up_orphans(prefix: u64, tag: u64) -> Option<(Ancestor, Vec<Identity>)> {
    let (mut family, mut orphans) = (locked(&FAMILY), Vec::new());
    for (id, owner) in &mut family.children {
        if let Owner::Systems(systems) = owner
            && systems.remove(&prefix)
            && systems.is_empty()
        {
            *owner = Owner::Job(tag);
            orphans.push(*id);
        }
    }
    let born = orphans.iter().map(|id| id.start).min()?;
    family.jobs.insert(tag, Job { born, pipes: Vec::new(), is_released: false });
    Some((Ancestor(tag), orphans))
}

fn children_file() -> String {
    format!("/proc/self/task/{}/children", std::process::id())
}

/// Judges the new children, and then reaps the orphans that have ended. Says whether there were any.
fn look() -> bool {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = locked(&ONE_AT_A_TIME);
    let (Some(&Request { own_tag, asked_at }), Ok(listed)) =
        (REQUEST.get(), std::fs::read_to_string(children_file()))
    else {
        return false;
    };
    let listed: BTreeSet<u32> = listed.split(' ').filter_map(|pid| pid.parse().ok()).collect();
    let (mut new, mut to_reap) = (Vec::new(), Vec::new());
    for pid in listed.iter().copied().filter(|pid| !Child::exists(*pid)) {
        let (Some(limit), Some(session)) = (tag_of(pid), session_of(pid)) else { continue };
        let is_in_own_session = Some(session) == session_of(0);
        let is_spared = is_in_own_session || limit == own_tag || tag::is_spared(limit);
        if (!is_spared && tag::system_of(limit).is_some()) || limit == tag::WATCHDOG {
            to_reap.push(pid);
            continue;
        }
        let Ok(stat) = Stat::of(pid) else { continue };
        let id = stat.member.id;
        if !locked(&FAMILY).children.contains_key(&id) {
            new.push((id, (!is_spared).then(|| output_pipes(pid))));
        }
        // The host waits for its own children, which are in its session unless they lead one.
        let may_be_own = session == pid && (limit == own_tag || id.start < asked_at);
        if !(is_in_own_session || may_be_own || stat.is_alive()) {
            to_reap.push(pid);
        }
    }
    new.sort_by_key(|(id, pipes)| (id.start, pipes.is_some(), id.pid));
    let mut family = locked(&FAMILY);
    for (id, pipes) in new {
        let owner = pipes.map_or(Owner::Nobody, |pipes| family.owner_of(id, &pipes));
        family.children.insert(id, owner);
    }
    // Only now, since one that is gone may have been the parent of a new one. The list can skip a
    // child while another is being reaped.
    family.children.retain(|id, _| listed.contains(&id.pid) || unix::process_exists(id.pid));
    drop(family);
    to_reap.into_iter().filter(|pid| reap(*pid)).count() > 0
}

impl Family {
    /// Whose a new orphan is, given the pipes that it writes to.
    fn owner_of(&self, orphan: Identity, pipes: &[u64]) -> Owner {
        let mut jobs: Vec<_> = self.jobs.iter().filter(|it| it.1.born <= orphan.start).collect();
        let mut elders: Vec<_> =
            self.children.iter().filter(|it| it.0.start <= orphan.start).collect();
        let is_written_to = |job: &Job| job.pipes.iter().any(|pipe| pipes.contains(pipe));
        if jobs.iter().any(|(_, job)| is_written_to(job)) {
            jobs.retain(|(_, job)| is_written_to(job));
            elders.clear();
        }
        let mut systems = BTreeSet::new();
        for (_, owner) in elders {
            match owner {
                Owner::Job(_) => {}
                Owner::Systems(prefixes) => systems.extend(prefixes),
                Owner::Nobody => return Owner::Nobody,
            }
        }
        match jobs[..] {
            _ if jobs.iter().any(|(_, job)| job.is_released) => Owner::Nobody,
            [] if systems.is_empty() => Owner::Nobody,
            [(tag, _)] if systems.is_empty() => Owner::Job(*tag),
            _ => {
                systems.extend(jobs.iter().map(|(tag, _)| tag::prefix_of(**tag)));
                Owner::Systems(systems)
            }
        }
    }
}

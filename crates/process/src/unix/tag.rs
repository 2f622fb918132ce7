//! A tag is ten random digits for a job system, its prefix, then nine that count its jobs from one.
//!
//! The numbers above all tags mark processes that are no job's, so that they can be told from those
//! that have shed a tag.

use std::ops::Range;

const PREFIXES: Range<u64> = 1_000_000_000..9_000_000_000;
const JOBS_PER_PREFIX: u64 = 1_000_000_000;

/// The mark of a `release` job and of a detached server.
pub(super) const LET_GO: u64 = PREFIXES.end * JOBS_PER_PREFIX;
/// The mark of a watchdog.
pub(super) const WATCHDOG: u64 = LET_GO + 1;
/// The marks from here on are those of hosts that were not let go.
#[cfg(target_os = "linux")]
const HOSTS: u64 = LET_GO + LET_GO / 90;

pub(super) fn random_prefix() -> u64 {
    PREFIXES.start + uuid::Uuid::now_v7().as_u64_pair().1 % (PREFIXES.end - PREFIXES.start)
}

/// The tag of a job, given how many came before it.
pub(super) fn of_job(prefix: u64, earlier: u64) -> u64 {
    prefix * JOBS_PER_PREFIX + earlier % (JOBS_PER_PREFIX - 1) + 1
}

/// The tag that no job has, and that in a query stands for all jobs of the system.
pub(super) fn of_system(prefix: u64) -> Option<u64> {
    PREFIXES.contains(&prefix).then(|| prefix * JOBS_PER_PREFIX)
}

/// The [`of_system`] that covers this number, if the number is a tag at all.
#[cfg(target_os = "linux")]
pub(super) fn system_of(number: u64) -> Option<u64> {
    of_system(number / JOBS_PER_PREFIX)
}

/// The job's number within its system.
pub(super) fn count_in(tag: u64) -> u64 {
    tag % JOBS_PER_PREFIX
}

#[cfg(target_os = "linux")]
pub(super) fn prefix_of(tag: u64) -> u64 {
    tag / JOBS_PER_PREFIX
}

/// What a host that adopts orphans hands down to its own children, given what it has inherited.
#[cfg(target_os = "linux")]
pub(super) fn of_host(inherited: u64) -> u64 {
    let pid = u64::from(std::process::id());
    match system_of(inherited) {
        Some(_) => inherited,
        None if is_let_go(inherited) => WATCHDOG + pid,
        None => HOSTS + pid,
    }
}

/// Whether a process with this number is meant to outlive whatever started it.
#[cfg(target_os = "linux")]
pub(super) fn is_let_go(number: u64) -> bool {
    (LET_GO..HOSTS).contains(&number)
}

/// Whether this number is any of the marks.
#[cfg(target_os = "linux")]
pub(super) fn is_spared(number: u64) -> bool {
    (LET_GO..=HOSTS + u64::from(u32::MAX)).contains(&number)
}

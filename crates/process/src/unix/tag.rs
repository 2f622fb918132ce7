//! A tag is ten random digits for a job system, its prefix, then nine that count its jobs from one.

use std::ops::Range;

const PREFIXES: Range<u64> = 1_000_000_000..9_000_000_000;
const JOBS_PER_PREFIX: u64 = 1_000_000_000;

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

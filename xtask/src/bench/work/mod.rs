//! The pieces of work. Within each, the subjects take turns, so that noise falls on all alike.

mod batch;
mod crowd;
mod flood;
mod kinds;
mod languages;
mod latency;
mod leaks;
mod masking;
mod scale;
mod stacks;
mod tasks;
mod upkeep;

use anyhow::{Context, Result};
pub use latency::print_stamps;

use super::Bench;
use super::sample::Row;

type Work = fn(&Bench) -> Result<Vec<Row>>;

pub const ALL: &[(&str, Work)] = &[
    ("trip", latency::round_trip),
    ("languages", languages::round_trip),
    ("venv", latency::with_a_venv),
    ("tasks", tasks::five),
    ("batch", batch::short_commands),
    ("queue", batch::queued_jobs),
    ("worktrees", stacks::in_worktrees),
    ("stack", stacks::of_ten),
    ("flood", flood::into_a_log),
    ("redact", masking::floods_and_short_jobs),
    ("terminal", flood::on_a_terminal),
    ("kinds", kinds::of_output),
    ("send", upkeep::send),
    ("clean", upkeep::clean),
    ("line", latency::line),
    ("frequent", latency::frequent_line),
    ("kill", crowd::kill),
    ("host", scale::large_host),
    ("idle", crowd::idle_jobs),
    ("busy", flood::short_job_beside),
    ("scale", scale::reads),
    ("launch", latency::launch),
    ("leaks", leaks::survivors),
];

/// A number from a process's status, such as `VmRSS` in KiB.
fn status_of(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next());
    Ok(value.context("no such field")?.parse()?)
}

/// The nanoseconds that a process's threads have run.
fn cpu_of(pid: u32) -> Result<f64> {
    let read = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    Ok(std::fs::read_dir(format!("/proc/{pid}/task"))?.flatten().filter_map(read).sum())
}

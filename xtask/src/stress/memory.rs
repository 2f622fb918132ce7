//! Whether a host's memory stays flat, from a sample at rest after each round.

use anyhow::{Context, Result, ensure};

/// How far the heap may rise from the second quarter of a run to the last. The library's spare
/// buffers come and go within this.
const HEAP_SLACK_KIB: u64 = 4 << 10;
/// The same for resident memory, which also holds what the allocator has not given back. That
/// takes many rounds to level off.
const RESIDENT_SLACK_KIB: u64 = 16 << 10;
const ROUNDS_TO_LEVEL_OFF: usize = 100;

#[derive(Default)]
pub struct Memory {
    heap: Vec<u64>,
    resident: Vec<u64>,
}

impl Memory {
    pub fn sample(&mut self) -> Result<()> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let resident =
            status.split_once("RssAnon:").and_then(|(_, rest)| rest.split_whitespace().next());
        self.resident.push(resident.context("the kernel gives no RssAnon")?.parse()?);
        self.heap.extend(jobwarden_actors::faults::heap_in_use().map(|bytes| bytes >> 10));
        Ok(())
    }

    /// Fails if it grew, and else says what was seen.
    pub fn judge(&self) -> Result<String> {
        let is_level = self.resident.len() >= ROUNDS_TO_LEVEL_OFF;
        let resident = if is_level { &self.resident[..] } else { &[] };
        Ok(format!(
            "{}, {}",
            trend("heap", &self.heap, HEAP_SLACK_KIB)?,
            trend("resident memory", resident, RESIDENT_SLACK_KIB)?
        ))
    }
}

fn trend(name: &str, samples: &[u64], slack: u64) -> Result<String> {
    let median = |samples: &[u64]| {
        let mut samples = samples.to_vec();
        samples.sort_unstable();
        samples.get(samples.len() / 2).copied()
    };
    let quarter = samples.len() / 4;
    let early = median(&samples[quarter..2 * quarter]);
    let Some((early, late)) = early.zip(median(&samples[samples.len() - quarter..])) else {
        return Ok(format!("too few samples to judge its {name}"));
    };
    let summary =
        format!("{name} from {early} KiB in its second quarter to {late} KiB in its last");
    ensure!(late <= early + slack, "memory grows: {summary}");
    Ok(summary)
}

//! How long one small thing takes.

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::bench::Bench;
use crate::bench::sample::{Row, compared, timed};
use crate::bench::subjects::{Kind, Mcp};

/// How many calls a subject makes before the next one's turn.
const TURN: usize = 20;

pub fn round_trip(bench: &Bench) -> Result<Vec<Row>> {
    let mut subjects = bench.open(&Kind::ALL)?;
    let mut rows: Vec<Row> = subjects
        .iter()
        .map(|(kind, _)| Row::new("Run `true` and get the result", kind, "ms", vec![]))
        .collect();
    for (kind, subject) in &mut subjects {
        ensure!(subject.run("echo $((6 * 7))")?.contains("42"), "{kind} did not run the command");
    }
    for _ in 0..bench.size(25, 1) {
        for ((kind, subject), row) in subjects.iter_mut().zip(&mut rows) {
            for _ in 0..if *kind == Kind::Pueue { 1 } else { TURN } {
                row.samples.push(timed(|| subject.run("true"))?.0);
            }
        }
    }
    Ok(compared(rows))
}

pub fn with_a_venv(bench: &Bench) -> Result<Vec<Row>> {
    let (mut floor, mut server) =
        (Kind::Floor.open(bench)?, Mcp::open(&bench.program, &bench.home()?)?);
    let activate = "python3 -m venv --without-pip .venv && . .venv/bin/activate";
    server.tool("job_start", json!({"command": activate, "persist": true, "wait_ms": 60_000}))?;
    let mut run = |script: &str| server.tool("job_start", json!({"command": script}));
    ensure!(run("command -v python3 | grep -q venv")?["exit_code"] == 0, "the venv is not active");
    let row = |kind| Row::new("Run `true` with a persisted venv", kind, "ms", vec![]);
    let mut rows = vec![row(Kind::Floor), row(Kind::Mcp)];
    for _ in 0..bench.size(25, 1) {
        for _ in 0..TURN {
            rows[0].samples.push(timed(|| floor.run("true"))?.0);
        }
        for _ in 0..TURN {
            rows[1].samples.push(timed(|| run("true"))?.0);
        }
    }
    Ok(compared(rows))
}

/// The job of [`stamped_lines`]: the time of day in nanoseconds, about `pause_ms` apart.
pub fn print_stamps(count: u32, pause_ms: u32) -> Result<()> {
    for number in 0..count {
        let percent = 60 + number * 37 % 80;
        std::thread::sleep(Duration::from_millis(pause_ms.into()) * percent / 100);
        println!("{}", UNIX_EPOCH.elapsed()?.as_nanos());
    }
    // Longer than any subject takes to notice the last line, whose delivery an exit would hasten.
    std::thread::sleep(Duration::from_secs(30));
    Ok(())
}

pub fn line(bench: &Bench) -> Result<Vec<Row>> {
    let work = "A printed line to a waiting caller";
    stamped_lines(bench, work, &Kind::ALL, bench.size(13, 3), 100)
}

/// Lines this close together find the processor's caches warm. Peers that poll would miss most.
pub fn frequent_line(bench: &Bench) -> Result<Vec<Row>> {
    let kinds = [Kind::Floor, Kind::Library, Kind::Mcp, Kind::Codex, Kind::Tmux];
    stamped_lines(bench, "The same, with lines 1 ms apart", &kinds, bench.size(300, 10), 1)
}

pub(super) fn stamped_lines(
    bench: &Bench,
    work: &str,
    kinds: &[Kind],
    count: usize,
    pause_ms: u32,
) -> Result<Vec<Row>> {
    let mut subjects = bench.open(kinds)?;
    let mut rows: Vec<Row> =
        subjects.iter().map(|(kind, _)| Row::new(work, kind, "ms", vec![])).collect();
    let (program, printed) = (std::env::current_exe()?, count + 2);
    let script = format!("exec '{}' bench --stamps {printed} {pause_ms}", program.display());
    let patience = Duration::from_millis(u64::from(pause_ms) * printed as u64) * 14 / 10;
    for _ in 0..bench.size(3, 1) {
        for ((kind, subject), row) in subjects.iter_mut().zip(&mut rows) {
            let (job, wanted, mut newest) = (subject.start(&script)?, row.samples.len() + count, 0);
            let began = std::time::Instant::now();
            while newest == 0 || (row.samples.len() < wanted && began.elapsed() < patience) {
                let output = subject.next_output(&job)?;
                let now = UNIX_EPOCH.elapsed()?.as_nanos();
                for stamp in output.lines().filter_map(|line| line.trim().parse::<u128>().ok()) {
                    row.samples
                        .extend((stamp > newest).then(|| now.saturating_sub(stamp) as f64 / 1e6));
                    newest = newest.max(stamp);
                }
                ensure!(newest > 0 || began.elapsed().as_secs() < 20, "{kind} delivered no line");
            }
            subject.kill(&job)?;
        }
    }
    Ok(compared(rows))
}

pub fn launch(bench: &Bench) -> Result<Vec<Row>> {
    let kinds: Vec<Kind> = [Kind::Mcp, Kind::Commander, Kind::Codex]
        .into_iter()
        .filter(|kind| kind.is_installed(bench))
        .collect();
    let mut rows: Vec<Row> = kinds
        .iter()
        .map(|kind| Row::new("From launch to the list of tools", kind, "ms", vec![]))
        .collect();
    for _ in 0..bench.size(9, 1) {
        for (kind, row) in kinds.iter().zip(&mut rows) {
            row.samples.push(timed(|| kind.open(bench))?.0);
            row.notes =
                if *kind == Kind::Codex { "not MCP: to its first reply" } else { "" }.into();
        }
    }
    Ok(compared(rows))
}

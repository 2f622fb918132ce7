//! Many jobs that wait their turn.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{cpu_of, status_of};
use crate::bench::Bench;
use crate::bench::sample::{Row, compared, figure, timed};
use crate::bench::subjects::{Kind, Mcp, Pueue, Subject, managed, stdout_of};

pub fn short_commands(bench: &Bench) -> Result<Vec<Row>> {
    let (count, home) = (bench.size(1000, 10), bench.home()?);
    let work = format!("{count} times `true`, two at a time");
    let mut rows = ["`xargs -P 2 sh -c`", "jobwarden mcp"]
        .map(|it| Row::new(&work, it, "ms", vec![]))
        .to_vec();
    let xargs = format!("yes true | head -n {count} | xargs -P 2 -n 1 /bin/sh -c");
    let batch = json!({"commands": vec!["true"; count], "parallel": 2, "wait_ms": 600_000});
    let mut server = Mcp::open(&bench.program, &home)?;
    for _ in 0..bench.size(7, 1) {
        let bare = || stdout_of(managed(Path::new("/bin/sh"), &home).args(["-c", &xargs]));
        rows[0].samples.push(timed(bare)?.0);
        let (ms, result) = timed(|| server.tool("job_start", batch.clone()))?;
        let jobs = result["jobs"].as_array().context("no rows")?;
        ensure!(jobs.iter().filter(|job| job["exit_code"] == 0).count() == count, "some failed");
        rows[1].samples.push(ms);
    }
    if let Some(program) = Kind::Pueue.program(bench) {
        let (pueue, share) = (Pueue::open(program, &bench.home()?)?, 10);
        let ms = timed(|| pueue.batch(count / share))?.0 * share as f64;
        let notes = format!("{} were run, and the time multiplied by {share}", count / share);
        rows.push(Row::new(&work, Kind::Pueue, "ms", vec![ms]).noting(notes));
    }
    Ok(compared(rows))
}

pub fn queued_jobs(bench: &Bench) -> Result<Vec<Row>> {
    let (batches, size) = (bench.size(10, 1), bench.size(1000, 20));
    let mut server = Mcp::open(&bench.program, &bench.home()?)?;
    let blocker = server.start("exec sleep 600")?;
    let pid = server.manager().context("no server")?.id();
    let batch = json!({"commands": vec!["true"; size], "after": [blocker], "wait_ms": 0});
    let before = status_of(pid, "VmRSS")?;
    for _ in 0..batches {
        let result = server.tool("job_start", batch.clone())?;
        ensure!(result["jobs"][size - 1]["status"] == "queued", "they are not queued");
    }
    let each = (status_of(pid, "VmRSS")? - before) / (batches * size) as f64;
    std::thread::sleep(Duration::from_millis(500));
    let cpu = cpu_of(pid)?;
    std::thread::sleep(Duration::from_secs(bench.size(5, 0) as u64));
    let cpu = (cpu_of(pid)? - cpu).max(0.0) / 1e6;
    let closing = timed(|| server.leave())?.0;
    let notes = format!("{} ms of CPU in 5 s; closed in {} ms", figure(cpu), figure(closing));
    let work = format!("Hold {} queued jobs", batches * size);
    Ok(vec![Row::new(&work, Kind::Mcp, "KiB each", vec![each]).noting(notes)])
}

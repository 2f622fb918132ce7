//! Many processes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{cpu_of, status_of};
use crate::bench::Bench;
use crate::bench::sample::{Row, compared, figure, timed};
use crate::bench::subjects::{Kind, Mcp, Subject, poll};

/// Lets a job settle, and uses up more pids than jobwarden would try one by one in place of a scan.
fn age() {
    (0..300).for_each(|_| _ = std::thread::spawn(|| ()).join());
    std::thread::sleep(Duration::from_millis(100));
}

/// Lists the process table and reads one limit of each process, as finding a tag needs.
fn scan() -> Result<usize> {
    let (mut soft, mut hard) = (0, 0);
    let pids = std::fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(pids
        .filter(|pid| {
            rlimit::prlimit(*pid, rlimit::Resource::LOCKS, None, Some((&mut soft, &mut hard)))
                .is_ok()
        })
        .count())
}

pub fn kill(bench: &Bench) -> Result<Vec<Row>> {
    let others = bench.size(2000, 50);
    let mut crowd = Kind::Floor.open(bench)?;
    for _ in 0..others {
        crowd.start("exec sleep 600")?;
    }
    let work = format!("Kill a job, among {others} other processes");
    let mut subjects = bench.open(&[Kind::Library, Kind::Mcp])?;
    let mut rows =
        vec![Row::new(&work, Kind::Floor, "ms", vec![]).noting("a kill, a wait and one scan")];
    rows.extend(subjects.iter().map(|(kind, _)| Row::new(&work, kind, "ms", vec![])));
    let pid_file = bench.scratch.path().join("pid");
    for _ in 0..bench.size(40, 2) {
        let mut bare =
            Command::new("/bin/sh").args(["-c", "exec sleep 600"]).stdin(Stdio::null()).spawn()?;
        age();
        let (ms, seen) = timed(|| {
            bare.kill().and_then(|()| bare.wait()).map_err(Into::into).and_then(|_| scan())
        })?;
        ensure!(seen > others, "the scan missed processes");
        rows[0].samples.push(ms);
        for ((kind, subject), row) in subjects.iter_mut().zip(&mut rows[1..]) {
            let job =
                subject.start(&format!("echo $$ > '{}'; exec sleep 600", pid_file.display()))?;
            age();
            row.samples.push(timed(|| subject.kill(&job))?.0);
            let pid = std::fs::read_to_string(&pid_file)?;
            ensure!(
                pid.is_empty() || !Path::new("/proc").join(pid.trim()).exists(),
                "{kind} left its job"
            );
        }
    }
    Ok(compared(rows))
}

pub fn idle_jobs(bench: &Bench) -> Result<Vec<Row>> {
    let count = bench.size(5000, 100);
    let mut server = Mcp::open(&bench.program, &bench.home()?)?;
    server.run("true")?;
    let pid = server.manager().context("no server")?.id();
    let before = status_of(pid, "VmRSS")?;
    let starts = (0..count)
        .map(|_| Ok(timed(|| server.start("exec sleep 600"))?.0))
        .collect::<Result<Vec<f64>>>()?;
    let each = (status_of(pid, "VmRSS")? - before) / count as f64;
    let threads = status_of(pid, "Threads")?;
    std::thread::sleep(Duration::from_millis(500));
    let cpu = cpu_of(pid)?;
    std::thread::sleep(Duration::from_secs(bench.size(5, 0) as u64));
    let cpu = (cpu_of(pid)? - cpu).max(0.0) / 1e6;
    let crowded = scan()?;
    let (closing, ()) = timed(|| server.leave())?;
    ensure!(
        crowded.saturating_sub(scan()?) > count * 9 / 10,
        "the jobs did not run, or did not end"
    );

    let mut floor = Kind::Floor.open(bench)?;
    let jobs = (0..count).map(|_| floor.start("exec sleep 600")).collect::<Result<Vec<_>>>()?;
    let last = format!("/proc/{}/comm", jobs.last().context("no jobs")?);
    poll(|| Ok((std::fs::read_to_string(&last)? == "sleep\n").then_some(())))?;
    let (bare, ()) = timed(move || jobs.iter().try_for_each(|job| floor.kill(job)))?;

    let (hold, start, close) = (
        format!("Hold {count} idle jobs"),
        format!("Start {count} jobs"),
        format!("Close {count} jobs"),
    );
    let notes = format!("{threads} threads; {} ms of CPU in 5 s", figure(cpu));
    let edge = count / 25;
    Ok([
        vec![Row::new(&hold, Kind::Mcp, "KiB each", vec![each]).noting(notes)],
        compared(vec![
            Row::new(&start, format!("the first {edge}"), "ms", starts[..edge].into()),
            Row::new(&start, format!("the last {edge}"), "ms", starts[count - edge..].into()),
        ]),
        compared(vec![
            Row::new(&close, Kind::Floor, "ms", vec![bare]),
            Row::new(&close, Kind::Mcp, "ms", vec![closing]),
        ]),
    ]
    .concat())
}

//! Much output.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::status_of;
use crate::bench::Bench;
use crate::bench::sample::{Row, compared, figure, quantile, timed};
use crate::bench::subjects::{Kind, Mcp, Subject};

/// Numbered lines of 80 bytes, and a script that prints them from the page cache.
pub fn lines(bench: &Bench, megabytes: usize) -> Result<(Vec<u8>, String)> {
    let mut bytes = Vec::with_capacity(megabytes * 1_000_000);
    for number in 0..megabytes * 12_500 {
        writeln!(
            bytes,
            "{number:09} compiling the next unit of the work with the usual flags and settings"
        )?;
    }
    let path = stored(bench, &format!("lines-{megabytes}"), &bytes)?;
    Ok((bytes, format!("head -c {megabytes}000000 '{}'", path.display())))
}

/// A file in the page cache that holds these bytes.
pub fn stored(bench: &Bench, name: &str, bytes: &[u8]) -> Result<PathBuf> {
    let path = bench.scratch.path().join(name);
    let mut file = std::fs::File::create(&path)?;
    file.write_all(bytes)?;
    // Or its write-back would fall on whoever runs first.
    file.sync_all()?;
    Ok(path)
}

pub fn notes(subject: &mut dyn Subject, readable: &[u8], expected: &[u8]) -> Result<String> {
    let kept = if readable == expected {
        "all".into()
    } else {
        format!("{} MB", figure(readable.len() as f64 / 1e6))
    };
    let peak = subject.manager().map(|manager| status_of(manager.id(), "VmHWM")).transpose()?;
    Ok(format!(
        "{kept} readable{}",
        peak.map_or(String::new(), |kib| format!("; peak {} MiB", figure(kib / 1024.0)))
    ))
}

pub fn into_a_log(bench: &Bench) -> Result<Vec<Row>> {
    let megabytes = bench.size(200, 4);
    let (expected, script) = lines(bench, megabytes)?;
    let (work, speed) =
        (format!("{megabytes} MB of lines into the log"), |ms: f64| megabytes as f64 * 1000.0 / ms);
    let mut subjects = bench.open(&Kind::ALL[..8])?;
    let mut rows: Vec<Row> =
        subjects.iter().map(|(kind, _)| Row::new(&work, kind, "MB/s", vec![])).collect();
    let mut watching = Mcp::open(&bench.program, &bench.home()?)?;
    let mut until = Row::new(&work, "jobwarden mcp, with `until`", "MB/s", vec![]);
    for round in 0..bench.size(9, 1) {
        for ((kind, subject), row) in subjects.iter_mut().zip(&mut rows) {
            let is_peer = Kind::PEERS.contains(kind);
            if is_peer && round % 3 > 0 {
                continue;
            }
            let (ms, job) = timed(|| subject.flood(&script))?;
            let readable = subject.readable(&job)?;
            ensure!(readable == expected || (is_peer && readable.len() > 80), "{kind} lost output");
            row.samples.push(speed(ms));
            if round == 0 || !is_peer {
                row.notes = notes(subject.as_mut(), &readable, &expected)?;
            }
        }
        let (ms, result) =
            timed(|| watching.finish(&script, json!({"until": r"(?i)listening on port \d+"})))?;
        let readable = watching.readable(result["job"].as_str().context("no job")?)?;
        ensure!(readable == expected, "the watched job lost output");
        until.samples.push(speed(ms));
        until.notes = notes(&mut watching, &readable, &expected)?;
    }
    let after_mcp = subjects.iter().take_while(|(kind, _)| !Kind::PEERS.contains(kind)).count();
    rows.insert(after_mcp, until);
    Ok(compared(rows))
}

pub fn on_a_terminal(bench: &Bench) -> Result<Vec<Row>> {
    let megabytes = bench.size(200, 2);
    let (expected, script) = lines(bench, megabytes)?;
    let (work, speed) = (format!("{megabytes} MB of lines on a terminal"), |ms: f64| {
        megabytes as f64 * 1000.0 / ms
    });
    let (mut ours, mut tmux) =
        (Mcp::open(&bench.program, &bench.home()?)?, bench.open(&[Kind::Tmux])?.pop());
    let mut rows = vec![Row::new(&work, Kind::Mcp, "MB/s", vec![])];
    rows.extend(tmux.as_ref().map(|_| Row::new(&work, Kind::Tmux, "MB/s", vec![])));
    for _ in 0..bench.size(3, 1) {
        let (ms, result) = timed(|| ours.finish(&script, json!({"pty": true})))?;
        let mut readable = ours.readable(result["job"].as_str().context("no job")?)?;
        readable.retain(|byte| *byte != b'\r');
        ensure!(readable == expected, "the terminal lost output");
        rows[0].samples.push(speed(ms));
        rows[0].notes = notes(&mut ours, &readable, &expected)?;
        if let Some((_, tmux)) = &mut tmux {
            let (ms, pane) = timed(|| tmux.flood(&script))?;
            let readable = tmux.readable(&pane)?;
            rows[1].samples.push(speed(ms));
            rows[1].notes = notes(tmux.as_mut(), &readable, &expected)?;
        }
    }
    Ok(compared(rows))
}

/// The floor runs its short jobs beside the same floods, which shows what the scheduler alone costs.
pub fn short_job_beside(bench: &Bench) -> Result<Vec<Row>> {
    let mut subjects = bench.open(&[Kind::Mcp, Kind::Floor])?;
    let mut samples: [[Vec<f64>; 2]; 2] = Default::default();
    for _ in 0..bench.size(4, 1) {
        for (flooded, samples) in samples.iter_mut().enumerate() {
            let floods = (0..4 * flooded)
                .map(|_| subjects[0].1.start("exec yes 'compiling the next unit of the work'"));
            let floods = floods.collect::<Result<Vec<_>>>()?;
            for ((_, subject), samples) in subjects.iter_mut().zip(samples) {
                for _ in 0..bench.size(250, 10) {
                    samples.push(timed(|| subject.run("true"))?.0);
                }
            }
            for flood in &floods {
                subjects[0].1.kill(flood)?;
                ensure!(!subjects[0].1.readable(flood)?.is_empty(), "the flood wrote nothing");
            }
        }
    }
    let [quiet, flooded] = samples;
    let row = |((kind, _), (quiet, flooded)): (&(Kind, _), (Vec<f64>, Vec<f64>))| {
        let (quiet, worst) = (quantile(&quiet, 0.5), quantile(&flooded, 0.99));
        let notes = format!(
            "99th percentile {} ms; the ratio is that to its quiet median, {} ms",
            figure(worst),
            figure(quiet)
        );
        Row {
            ratio: Some(worst / quiet),
            ..Row::new("`true` beside four floods", kind, "ms", flooded).noting(notes)
        }
    };
    Ok(subjects.iter().zip(quiet.into_iter().zip(flooded)).map(row).collect())
}

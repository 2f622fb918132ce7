//! What masking costs, with twenty secrets in the server's environment.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::flood::{lines, notes};
use crate::bench::Bench;
use crate::bench::sample::{Row, compared, timed};
use crate::bench::subjects::{Mcp, Subject};

/// Each server's flags, its name, and what it logs of the second secret.
const SERVERS: [(&[&str], &str, &str); 2] = [
    (&["--no-redact"], "jobwarden mcp --no-redact", "sk-live-3c\n"),
    (&[], "jobwarden mcp", "[redacted]\n"),
];

pub fn floods_and_short_jobs(bench: &Bench) -> Result<Vec<Row>> {
    let env: Vec<_> = (0..20).map(secret).collect();
    let mut servers = Vec::new();
    for (flags, ..) in SERVERS {
        servers.push(Mcp::open_with(&bench.program, &bench.home()?, flags, &env)?);
    }
    let mut rows = short_jobs(bench, &mut servers)?;
    let (plain, script) = lines(bench, bench.size(200, 4))?;
    // As a compiler has it: one word of each line. The lines keep their length.
    let coloured =
        str::from_utf8(&plain)?.replace(" compiling the next", " \x1b[32mcompiling\x1b[0m");
    rows.extend(flood(bench, &mut servers, "lines", &script, plain)?);
    let path = bench.scratch.path().join("coloured");
    std::fs::write(&path, &coloured)?;
    std::fs::File::options().append(true).open(&path)?.sync_all()?;
    let script = format!("head -c {} '{}'", coloured.len(), path.display());
    rows.extend(flood(bench, &mut servers, "coloured lines", &script, coloured.into_bytes())?);
    Ok(rows)
}

/// The search takes longer the shorter the shortest secret is, so the first has the least length.
fn secret(number: usize) -> (String, String) {
    let digits = format!("{:016x}", (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let value = format!("{}{}", ["", "sk-live-", "ghp_", "AKIA"][number % 4], digits.repeat(4));
    (format!("SERVICE_{number}_TOKEN"), value[..8 + 2 * number].to_owned())
}

fn short_jobs(bench: &Bench, servers: &mut [Mcp]) -> Result<Vec<Row>> {
    let work = "Run `true`, with 20 secrets set";
    let mut rows = SERVERS.map(|(_, name, _)| Row::new(work, name, "ms", vec![]));
    for _ in 0..bench.size(25, 1) {
        for (server, row) in servers.iter_mut().zip(&mut rows) {
            for _ in 0..20 {
                row.samples.push(timed(|| server.run("true"))?.0);
            }
        }
    }
    Ok(compared(rows.into()))
}

fn flood(
    bench: &Bench,
    servers: &mut [Mcp],
    kind: &str,
    script: &str,
    mut expected: Vec<u8>,
) -> Result<Vec<Row>> {
    let (script, bytes) = (format!("{script}; echo $SERVICE_1_TOKEN"), expected.len());
    let work = format!("{} MB of {kind}, with 20 secrets set", bytes / 1_000_000);
    let mut rows = SERVERS.map(|(_, name, _)| Row::new(&work, name, "MB/s", vec![]));
    for _ in 0..bench.size(15, 1) {
        for ((server, row), (.., last_line)) in servers.iter_mut().zip(&mut rows).zip(SERVERS) {
            let (ms, result) = timed(|| server.finish(&script, json!({})))?;
            let readable = server.readable(result["job"].as_str().context("no job")?)?;
            expected.splice(bytes.., last_line.bytes());
            ensure!(readable == expected, "{} logged something else", row.subject);
            row.samples.push(bytes as f64 / 1000.0 / ms);
            row.notes = notes(server, &readable, &expected)?;
        }
    }
    Ok(compared(rows.into()))
}

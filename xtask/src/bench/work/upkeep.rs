//! Calls that have no new job to wait for: a send, and the removal of ended jobs.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::bench::Bench;
use crate::bench::sample::{Row, compared, timed};
use crate::bench::subjects::{Mcp, Subject, managed, stdout_of};

pub fn send(bench: &Bench) -> Result<Vec<Row>> {
    let mut server = Mcp::open(&bench.program, &bench.home()?)?;
    let mut start_cat = |input: &str| {
        let started = server.tool("job_start", json!({"argv": ["cat"], input: true}));
        started.map(|mut started| started["job"].take())
    };
    let jobs = [start_cat("stdin")?, start_cat("pty")?];
    let mut rows = ["`job_start` of `echo`", "`job_send` to `cat`", "the same, on a terminal"]
        .map(|subject| Row::new("Get one line of answer", subject, "ms", vec![]));
    for _ in 0..bench.size(500, 5) {
        rows[0].samples.push(timed(|| server.run("echo hello"))?.0);
        for (job, row) in jobs.iter().zip(&mut rows[1..]) {
            let arguments = json!({"job": job, "text": "hello\n"});
            let (ms, result) = timed(|| server.tool("job_send", arguments))?;
            ensure!(result["output"].as_str().is_some_and(|it| it.contains("hello")), "{result}");
            row.samples.push(ms);
        }
    }
    Ok(compared(rows.into()))
}

pub fn clean(bench: &Bench) -> Result<Vec<Row>> {
    let count = bench.size(5000, 20);
    let work = format!("Remove {count} ended jobs");
    let mut rows =
        ["`rm -r`", "`jobwarden clean --all`"].map(|it| Row::new(&work, it, "ms", vec![]));
    for _ in 0..bench.size(3, 1) {
        let homes = [bench.home()?, bench.home()?];
        for home in &homes {
            let mut server = Mcp::open(&bench.program, home)?;
            (0..count).try_for_each(|_| server.run("echo hello").map(drop))?;
            server.leave()?;
        }
        rows[0].samples.push(timed(|| stdout_of(Command::new("rm").arg("-r").arg(&homes[0])))?.0);
        let mut clean = managed(&bench.program, &homes[1]);
        clean.args(["clean", "--all", "--json", "--home"]).arg(&homes[1]);
        let (ms, said) = timed(|| stdout_of(&mut clean))?;
        let said: serde_json::Value = serde_json::from_slice(&said)?;
        ensure!(said["jobs"] == count, "not all jobs were removed: {said}");
        rows[1].samples.push(ms);
    }
    Ok(compared(rows.into()))
}

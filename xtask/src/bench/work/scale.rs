//! Costs that must not grow with the host, the log or the history.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use jobwarden::{Cursor, Exit, JobId, JobInfo, JobSpec, List, Read, Status, Wait};
use jobwarden_store::{Limits, Record, SessionStore, Store};

use super::flood::lines;
use crate::bench::Bench;
use crate::bench::sample::{Row, compared, timed};
use crate::bench::subjects::{Library, Subject};

pub fn large_host(bench: &Bench) -> Result<Vec<Row>> {
    let (mebibytes, work) = (bench.size(2048, 64), "Start a job");
    let mut library = Library::open(&bench.home()?, false)?;
    let mut rows = vec![
        Row::new(work, "a small host", "ms", vec![]),
        Row::new(work, format!("a host of {mebibytes} MiB"), "ms", vec![]),
    ];
    for _ in 0..bench.size(3, 1) {
        for (large, row) in rows.iter_mut().enumerate() {
            let held = std::hint::black_box(vec![1_u8; (large * mebibytes) << 20]);
            for _ in 0..bench.size(50, 5) {
                let (ms, job) = timed(|| library.start("exec sleep 600"))?;
                row.samples.push(ms);
                library.kill(&job)?;
            }
            drop(held);
        }
    }
    Ok(compared(rows))
}

/// Writes a session's history through the store, which is far quicker than running it.
fn history(bench: &Bench, jobs: usize) -> Result<PathBuf> {
    let home = bench.home()?;
    let store = Store::open(
        &home,
        Limits { max_log_bytes: 1 << 28, max_store_bytes: 1 << 31, keep: Duration::MAX },
    )?;
    let index = SessionStore::open(&store, &"bench".parse()?)?;
    for _ in 0..jobs {
        let uuid = uuid::Uuid::now_v7();
        let id = index.enroll(uuid, None)?;
        let mut info =
            JobInfo::new(id, uuid, "bench".parse()?, std::time::SystemTime::now().into());
        (info.command, info.status, info.exit) =
            ("true".into(), Status::Exited, Some(Exit::Code(0)));
        Record { info, trace: None, screen: None }.append(&store.files(id))?;
        index.update(id, |slot| slot.live = false);
    }
    Ok(home)
}

pub fn reads(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows: [Vec<Row>; 4] = Default::default();
    let mut sides = Vec::new();
    for factor in [1, 10] {
        let (megabytes, jobs) = (bench.size(20, 1) * factor, bench.size(10_000, 50) * factor);
        let home = history(bench, jobs)?;
        let open = || {
            let library = Library::open(&home, false)?;
            ensure!(
                library.call(library.session.list(List::default()))?.jobs.len() == 10,
                "the list is short"
            );
            Ok(library)
        };
        let openings = (0..5).map(|_| Ok(timed(open)?.0)).collect::<Result<_>>()?;
        let library = open()?;
        let log = library.finish(JobSpec::sh(lines(bench, megabytes)?.1), Wait::secs(600))?.job;
        let (size, count) =
            (format!("a log of {megabytes} MB"), format!("a history of {jobs} jobs"));
        rows[0].push(Row::new("Read a page", &size, "ms", vec![]));
        rows[1].push(Row::new("Read a tail", &size, "ms", vec![]));
        rows[2].push(Row::new("Get an old job's status", &count, "ms", vec![]));
        rows[3].push(Row::new("Open a session and list it", &count, "ms", openings));
        sides.push((library, log));
    }
    let rounds = bench.size(500, 5) as u64;
    for round in 0..rounds {
        for (side, (library, log)) in sides.iter().enumerate() {
            for (rows, read) in rows
                .iter_mut()
                .zip([Read::page(Cursor::new(log.bytes / rounds * round)), Read::tail(50)])
            {
                let (ms, report) = timed(|| library.call(library.session.read(log.id, read)))?;
                ensure!(report.output().len() >= 4000, "the read is short");
                rows[side].samples.push(ms);
            }
            let old = JobId::new(1 + log.id.number() / rounds * round);
            rows[2][side].samples.push(timed(|| library.call(library.session.status(old)))?.0);
        }
    }
    Ok(rows.map(compared).concat())
}

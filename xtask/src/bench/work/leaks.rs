//! What each manager leaves running.

use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::bench::Bench;
use crate::bench::sample::Row;
use crate::bench::subjects::{Kind, poll};

/// Each script prints the pids to look for on one line. The flag says to kill the manager.
const CASES: [(&str, &str, bool); 3] = [
    ("a kill, of a `setsid` child", "setsid sleep 301 & report $!; sleep 302 & wait", false),
    ("a kill, of an orphaned one", "(setsid sleep 301 & report $!); sleep 302 & wait", false),
    (
        "SIGKILL of the manager",
        "setsid sleep 311 & a=$!; sleep 312 & b=$!; sleep 313 & report $$ $a $b $!; wait",
        true,
    ),
];

/// A process of the benchmark's own script, held by a pidfd and ended when this is dropped.
struct Watched(OwnedFd);

impl Watched {
    fn survives(&self, patience: Duration) -> bool {
        let patience = Timespec::try_from(patience).unwrap_or_default();
        rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&patience)) == Ok(0)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }
}

pub fn survivors(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for kind in [Kind::Mcp].into_iter().chain(Kind::PEERS).filter(|kind| kind.is_installed(bench)) {
        let mut notes = Vec::new();
        for (name, script, kills_manager) in CASES {
            let (mut subject, file) = (kind.open(bench)?, bench.home()?.join("pids"));
            let job = subject
                .start(&format!("report() {{ echo \"$@\" > '{}'; }}; {script}", file.display()))?;
            let pids = poll(|| {
                Ok(std::fs::read_to_string(&file).ok().filter(|pids| pids.ends_with('\n')))
            })?;
            let watch = |pid: &str| {
                Ok(Watched(pidfd_open(
                    Pid::from_raw(pid.parse()?).context("no pid")?,
                    PidfdFlags::empty(),
                )?))
            };
            let watched = pids.split_whitespace().map(watch).collect::<Result<Vec<_>>>()?;
            // Time for the child to get its own session.
            std::thread::sleep(Duration::from_millis(200));
            if kills_manager {
                subject.manager().context("no manager")?.kill()?
            } else {
                subject.kill(&job)?
            }
            let until = std::time::Instant::now() + Duration::from_secs(3);
            let left = watched.iter().filter(|process| {
                process.survives(until.saturating_duration_since(std::time::Instant::now()))
            });
            notes.push(format!("{} of {} after {name}", left.count(), watched.len()));
        }
        rows.push(Row::new("Processes left after 3 s", kind, "", vec![]).noting(notes.join("; ")));
    }
    Ok(rows)
}

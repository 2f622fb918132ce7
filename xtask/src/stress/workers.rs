//! Workers that are killed in their sandboxes while jobs start, run and flood.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use jobwarden::{Config, ErrorKind, JobSystem, Session, Status, Wait};
use rustix::process::Signal;
use tokio::net::unix::pipe::{Receiver, Sender};

use super::processes::Process;
use super::tether::Tether;

const SCRIPTS: [&str; 4] = [
    "sleep 600",
    "setsid sleep 600 & wait",
    "while :; do seq 1000; done",
    "trap '' TERM; sleep 600",
];

/// Is a worker. It must have one thread to protect the home, and tokio's own stdin takes a second.
pub async fn be_worker() -> Result<()> {
    let input = Receiver::from_owned_fd(std::io::stdin().as_fd().try_clone_to_owned()?)?;
    let output = Sender::from_owned_fd(std::io::stdout().as_fd().try_clone_to_owned()?)?;
    jobwarden::adopt_orphans();
    jobwarden::serve_as_worker(input, output).await;
    Ok(())
}

/// Is a host that kills its worker this many times. It prints a line for each.
pub async fn kill_workers(dir: &Path, seed: u64, kills: u64) -> Result<()> {
    let (mut rng, home) = (Rng::with_seed(seed), dir.join("home"));
    let system = JobSystem::open(Config::at(&home)).await?;
    let this = std::env::current_exe()?;
    let worker = [this.as_os_str(), "stress".as_ref(), "--worker".as_ref()];
    let sandbox = Arc::new(crate::program::sandbox(&home, &worker));
    let session = system.session("sandboxed").await?.with_sandbox(sandbox);
    let tether = Tether::create(dir.join("tether"))?;
    for _ in 0..kills {
        tokio::time::timeout(super::PATIENCE, kill_worker(&session, &tether, &mut rng)).await??;
        println!("killed");
    }
    system.shutdown().await;
    Ok(())
}

async fn kill_worker(session: &Session, tether: &Tether, rng: &mut Rng) -> Result<()> {
    let parent = session.run("echo $PPID", Wait::secs(60)).await?;
    let worker = Process::of(parent.output().trim().parse()?)?;
    let mut jobs = Vec::new();
    for _ in 0..rng.usize(1..8) {
        let script = SCRIPTS[rng.usize(..SCRIPTS.len())];
        jobs.push(session.start(format!("exec 9>'{}'; {script}", tether.path.display())).await?);
    }
    let kill = async {
        tokio::time::sleep(Duration::from_micros(rng.u64(..3000))).await;
        worker.signal(Signal::KILL)
    };
    let (late, killed) = tokio::join!(session.run("true", Wait::secs(60)), kill);
    killed?;
    match late {
        Ok(late) => ensure!(late.job.success() || late.job.status == Status::Failed, "{late:?}"),
        Err(error) => ensure!(error.kind == ErrorKind::SpawnFailed, "{error}"),
    }
    for job in jobs {
        let job = job.wait(Wait::secs(60)).await?.job;
        ensure!(job.status == Status::Failed && job.exit.is_none(), "{job:?}");
    }
    ensure!(!tether.is_held()?, "a process outlived the end of its job and of its worker");
    Ok(())
}

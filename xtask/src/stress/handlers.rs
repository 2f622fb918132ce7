//! Jobs whose handlers of TERM print, on a server that is killed.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jobwarden::{Config, JobSpec, JobSystem, Link, Session, Wait};
use rustix::process::Signal;

use super::processes::Process;
use super::tether::Tether;
use super::unreachable::SESSION;
use super::{PATIENCE, tag_prefix_in, until};

/// It prints more than a pipe holds.
const SCRIPT: &str = r#"exec 9>"$TETHER"
    trap 'echo stopping; seq 30000 >&2; : >"$CLEANED"; exit' TERM
    sleep 600 & echo up; wait"#;

/// Each handler must finish, whether the watchdog sends the TERM or the next use of the home does.
pub async fn check(dir: &Path, server: &Process, unwatched: bool) -> Result<()> {
    let config = Config::at(dir.join("home"));
    let tether = Tether::create(dir.join(format!("tether-{}", server.pid)))?;
    let session = Session::connect(SESSION, Link::socket(), &config).await?;
    let spec = JobSpec::sh(SCRIPT).env("TETHER", &tether.path).grace(PATIENCE);
    let mut files = Vec::new();
    for spec in [spec.clone(), spec.split()] {
        let cleaned = dir.join(format!("cleaned-{}-{}", server.pid, files.len()));
        session.run(spec.env("CLEANED", &cleaned), Wait::secs(60).until("up")).await?;
        files.push(cleaned);
    }

    let tag_prefix = tag_prefix_in(&config.home)?.context("the server has no claim")?;
    let watchdog = Process::watchdog(tag_prefix)?.context("the server has no watchdog")?;
    if unwatched {
        watchdog.signal(Signal::STOP)?;
    }
    server.signal(Signal::KILL)?;
    server.await_end()?;
    if unwatched {
        watchdog.signal(Signal::KILL)?;
    }
    watchdog.await_end()?;
    JobSystem::open(config).await?.shutdown().await;
    until("the jobs of a killed server are gone", || Ok(!tether.is_held()?))?;
    ensure!(files.iter().all(|file| file.exists()), "a handler that prints did not finish");
    Ok(())
}

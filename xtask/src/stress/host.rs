//! A host under stress: rounds of sessions side by side, with a look at itself after each.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use jobwarden::{Config, EventKind, Events, JobId, JobInfo, JobSystem};
use jobwarden_store::Store;
use tokio::task::JoinSet;

use super::memory::Memory;
use super::scenario::{Stage, untagged_escapes};
use super::tether::Tether;
use super::{PATIENCE, audit, orphans, store_in, until};

const SESSIONS: u64 = 8;
const JOBS_PER_SESSION: u64 = 40;

/// What a host tells the driver.
pub enum Line {
    End(JobId, String),
    Done(String),
}

impl Line {
    pub fn parse(line: &str) -> Result<Self> {
        let (first, rest) = line.split_once(' ').unwrap_or_default();
        match (first, first.parse()) {
            ("done", _) => Ok(Self::Done(rest.into())),
            (_, Ok(number)) => Ok(Self::End(JobId::new(number), rest.into())),
            _ => bail!("a host says: {line}"),
        }
    }
}

/// Fails once the driver is gone, which ends a host whose run was interrupted.
fn tell(line: &str) -> Result<()> {
    Ok(std::io::stdout().write_all(format!("{}\n", line.replace('\n', " ")).as_bytes())?)
}

fn tell_end(job: &JobInfo) -> Result<()> {
    tell(&format!("{} {}", job.id.number(), audit::end_of(job)))
}

/// With no number of `jobs`, it works until it is killed.
pub fn run(dir: &Path, seed: u64, jobs: Option<u64>) -> Result<()> {
    jobwarden::adopt_orphans();
    std::panic::set_hook(Box::new(|panic| {
        if !panic.payload_as_str().is_some_and(|message| message.contains("injected panic")) {
            let _ = tell(&format!("fault: {panic}"));
        }
    }));
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    match runtime.block_on(work(dir, seed, jobs)) {
        Ok(summary) => tell(&format!("done {summary}")),
        Err(fault) => tell(&format!("fault: {fault:#}")),
    }
}

async fn work(dir: &Path, seed: u64, jobs: Option<u64>) -> Result<String> {
    let (mut rng, tether_dir) = (Rng::with_seed(seed), Tether::dir(dir, seed));
    let system = JobSystem::open(Config::at(dir.join("home"))).await?;
    let store = store_in(&dir.join("home"))?;
    std::fs::create_dir_all(&tether_dir)?;
    let untagged = untagged_escapes(jobs.is_none());
    let tether = |name: String| Tether::create(tether_dir.join(name));
    let tethers = (0..SESSIONS)
        .map(|at| Ok(Arc::new([tether(format!("{at}-job"))?, tether(format!("{at}-session"))?])))
        .collect::<Result<Vec<_>>>()?;

    let (mut left, mut descriptors, mut memory) =
        (jobs.unwrap_or(u64::MAX), usize::MAX, Memory::default());
    while left > 0 {
        let mut sessions = JoinSet::new();
        for tethers in &tethers {
            let share = left.min(JOBS_PER_SESSION);
            left -= share;
            sessions.spawn(use_session(
                system.clone(),
                store.clone(),
                rng.fork(),
                tethers.clone(),
                share,
                untagged.clone(),
            ));
        }
        while let Some(session) = sessions.join_next().await {
            session??;
        }
        until("the host has no child and no zombie", || Ok(orphans::is_childless()))?;
        until(&format!("the host is back to {descriptors} descriptors"), || {
            let open = std::fs::read_dir("/proc/self/fd")?.count();
            descriptors = descriptors.min(open);
            Ok(open == descriptors)
        })?;
        if jobs.is_some() {
            system.clean(Duration::ZERO).await?;
            memory.sample()?;
        }
    }
    system.shutdown().await;

    Ok(format!(
        "{} jobs, {descriptors} descriptors at rest, {}",
        jobs.unwrap_or(0),
        memory.judge()?
    ))
}

async fn use_session(
    system: JobSystem,
    store: Store,
    rng: Rng,
    tethers: Arc<[Tether; 2]>,
    jobs: u64,
    untagged: Vec<&'static str>,
) -> Result<()> {
    let session = system.new_session("stress").await?;
    let observer = tokio::spawn(observe(session.subscribe().await?));
    let [job_tether, session_tether] = &*tethers;
    let mut stage = Stage {
        session: &session,
        store: &store,
        rng,
        untagged: &untagged,
        job_tether,
        session_tether,
        extra_jobs: 0,
    };
    let mut told = HashMap::new();
    for _ in 0..jobs {
        let ended =
            tokio::time::timeout(PATIENCE, stage.play()).await.context("a call hangs")??;
        if let Some(job) = ended {
            tell_end(&job)?;
            told.insert(job.id, audit::end_of(&job));
        }
    }
    tokio::time::timeout(PATIENCE, session.close()).await.context("a close hangs")??;
    ensure!(!session_tether.is_held()?, "a process outlived the close of {}", session.name());

    let mut observed =
        tokio::time::timeout(PATIENCE, observer).await.context("events hang")???;
    let listing = audit::history(&session).await?;
    ensure!(listing.damaged.is_empty(), "{:?}", listing.damaged);
    let jobs = jobs + stage.extra_jobs;
    ensure!(listing.jobs.len() as u64 == jobs, "{jobs} jobs left {} records", listing.jobs.len());
    for job in listing.jobs {
        let (ends, output) = observed.remove(&job.id).unwrap_or_default();
        ensure!(ends == 1 && !job.is_alive(), "an observer saw {ends} ends of {job:?}");
        audit::check_log(&job, &output).context("as an observer saw it")?;
        match told.remove(&job.id) {
            Some(end) => ensure!(end == audit::end_of(&job), "a second end after {end}: {job:?}"),
            None => tell_end(&job)?,
        }
    }
    Ok(())
}

/// How often each job ended, and what it wrote.
async fn observe(mut events: Events) -> Result<HashMap<JobId, (u32, Vec<u8>)>> {
    let mut jobs = HashMap::<_, (_, Vec<_>)>::new();
    while let Some(event) = events.next().await.transpose()? {
        let (ends, output) = jobs.entry(event.job.id).or_default();
        match event.kind {
            EventKind::Output(chunk) => output.extend(chunk.bytes),
            EventKind::Ended(_) => *ends += 1,
            _ => {}
        }
    }
    Ok(jobs)
}

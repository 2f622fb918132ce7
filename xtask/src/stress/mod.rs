//! `cargo xtask stress`: starts hosts, kills some, and looks at what they leave.
//!
//! One steady host runs half of the jobs, which is where leaks of memory and descriptors would
//! show. The other half run in hosts that get SIGKILL in mid-flight. This process is a subreaper,
//! so whatever any of them leaves becomes its child.

mod audit;
mod bystanders;
mod handlers;
mod host;
mod memory;
mod orphans;
mod processes;
mod scenario;
mod scheduled;
mod sharing;
mod tether;
mod unreachable;
mod workers;

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use jobwarden::{Config, JobSystem};
use jobwarden_store::{Limits, Store};
use rustix::process::{Pid, Signal};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use self::bystanders::Bystanders;
use self::processes::Process;
use self::tether::Tether;
use self::unreachable::Fault;

/// How many doomed hosts run side by side. Each spends seconds waiting out its watchdog's grace.
const LANES: u64 = 3;
/// For so many host kills, a server is put out of reach once in each way.
const KILLS_PER_UNREACHABLE: u64 = 15;
/// For so many host kills, a server is shared by two clients and then killed.
const KILLS_PER_SHARED: u64 = 3;
/// Nothing takes this long unless it hangs.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run at least this many jobs
    #[arg(long, default_value_t = 3000)]
    jobs: u64,
    /// Kill this many hosts, and as many workers
    #[arg(long, default_value_t = 9)]
    host_kills: u64,
    /// Decides every choice, though not the timing [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Be a host that works in this directory
    #[arg(long, hide = true)]
    host_in: Option<PathBuf>,
    /// As a host, work on until killed
    #[arg(long, hide = true)]
    doomed: bool,
    /// Be a host that only serves a session on its socket
    #[arg(long, hide = true)]
    serving: bool,
    /// Be a host that only kills its workers, as often as --host-kills says
    #[arg(long, hide = true)]
    sandboxed: bool,
    /// Be a worker
    #[arg(long, hide = true)]
    worker: bool,
}

#[derive(Default)]
struct Progress {
    jobs: AtomicU64,
    kills: AtomicU64,
    watchdog_kills: AtomicU64,
    lost: AtomicU64,
    bystanders: AtomicU64,
    unreachable: AtomicU64,
    worker_kills: AtomicU64,
    shared: AtomicU64,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [jobs, kills, lost] = [&self.jobs, &self.kills, &self.lost].map(|n| n.load(Relaxed));
        let [watchdogs, spared] = [&self.watchdog_kills, &self.bystanders].map(|n| n.load(Relaxed));
        write!(f, "{jobs} jobs, {kills} host kills, {watchdogs} of them with the watchdog, ")?;
        write!(f, "{lost} jobs lost with their host, {spared} bystanders spared, ")?;
        write!(f, "{} worker kills, ", self.worker_kills.load(Relaxed))?;
        write!(f, "{} servers shared and killed, ", self.shared.load(Relaxed))?;
        write!(f, "{} servers out of reach", self.unreachable.load(Relaxed))
    }
}

pub fn run(args: Args) -> Result<()> {
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1_000_000_000));
    if args.worker {
        return runtime()?.block_on(workers::be_worker());
    }
    if let Some(dir) = &args.host_in {
        if args.sandboxed {
            return runtime()?.block_on(workers::kill_workers(dir, seed, args.host_kills));
        }
        if args.serving {
            return runtime()?.block_on(unreachable::serve(dir));
        }
        return host::run(dir, seed, (!args.doomed).then_some(args.jobs));
    }
    println!("seed {seed}");
    if !scenario::can_su() {
        println!("no job runs under su, which takes root with CAP_SYS_PTRACE");
    }
    let dir = tempfile::Builder::new().prefix("jobwarden-stress-").tempdir()?;
    let (progress, start) = (Arc::new(Progress::default()), Instant::now());
    orphans::adopt()?;
    let outcome = drive(&args, seed, dir.path(), &progress).and_then(|()| orphans::await_none());
    if outcome.is_err() {
        orphans::end_all();
        let Args { jobs, host_kills, .. } = args;
        return outcome.context(format!(
            "a fault after {progress}; the files are in {}; repeat with \
             `cargo xtask stress --jobs {jobs} --host-kills {host_kills} --seed {seed}`",
            dir.keep().display()
        ));
    }
    println!("no fault: {progress}, in {} s, seed {seed}", start.elapsed().as_secs());
    Ok(())
}

/// Returns at the first fault, or when all lanes are through.
fn drive(args: &Args, seed: u64, dir: &Path, progress: &Arc<Progress>) -> Result<()> {
    let mut rng = Rng::with_seed(seed);
    let per_life = (args.jobs / 2).checked_div(args.host_kills).unwrap_or(0);
    let lives: Vec<u64> =
        (0..args.host_kills).map(|_| rng.u64(per_life / 2..=per_life * 3 / 2)).collect();
    let steady = args.jobs.saturating_sub(lives.iter().sum());

    let (report, reports) = mpsc::channel();
    for lane in 0..=LANES {
        let lives: Vec<u64> =
            lives.iter().copied().skip(lane as usize).step_by(LANES as usize).collect();
        let mut lane_state =
            Lane { dir: dir.join(lane.to_string()), rng: rng.fork(), progress: progress.clone() };
        let report = report.clone();
        std::thread::spawn(move || {
            let _ = report.send(match lane {
                LANES => lane_state.steady(steady),
                _ => (lane..)
                    .zip(lives)
                    .try_for_each(|(turn, jobs)| lane_state.doomed(jobs, turn % 3 == 0)),
            });
        });
    }
    // These mostly wait, so each kind of fault has a lane.
    let rounds = args.host_kills.div_ceil(KILLS_PER_UNREACHABLE);
    for fault in Fault::ALL {
        let dir = dir.join(format!("{fault:?}"));
        let (lane, report) =
            (Lane { dir, rng: rng.fork(), progress: progress.clone() }, report.clone());
        std::thread::spawn(move || {
            let outcome = (0..rounds).try_for_each(|_| lane.unreachable(fault));
            let _ =
                report.send(outcome.with_context(|| format!("with a server's fault {fault:?}")));
        });
    }
    let lane = Lane { dir: dir.join("shared"), rng: rng.fork(), progress: progress.clone() };
    let (shared_report, kills) = (report.clone(), args.host_kills);
    std::thread::spawn(move || {
        shared_report.send(
            (0..kills.div_ceil(KILLS_PER_SHARED)).try_for_each(|turn| lane.shared(turn % 2 == 1)),
        )
    });
    let mut lane = Lane { dir: dir.join("sandboxed"), rng: rng.fork(), progress: progress.clone() };
    std::thread::spawn(move || report.send(lane.sandboxed(kills)));
    for _ in 0..=LANES + Fault::ALL.len() as u64 + 2 {
        loop {
            match reports.recv_timeout(Duration::from_secs(5)) {
                Err(RecvTimeoutError::Timeout) => eprintln!("{progress}"),
                report => break report??,
            }
        }
    }
    Ok(())
}

/// Hosts that use one home, one after the other.
struct Lane {
    dir: PathBuf,
    rng: Rng,
    progress: Arc<Progress>,
}

impl Lane {
    fn steady(&mut self, jobs: u64) -> Result<()> {
        let seed = self.rng.u64(..);
        let (_, lines) = self.start_host(seed, &["--jobs", &jobs.to_string()])?;
        for line in lines {
            match host::Line::parse(&line)? {
                host::Line::End(..) => _ = self.progress.jobs.fetch_add(1, Relaxed),
                host::Line::Done(summary) => {
                    println!("the steady host: {summary}");
                    return Ok(());
                }
            }
        }
        bail!("the steady host died")
    }

    /// Kills a host, or its process group, once it has seen `jobs` jobs end. If it is to die
    /// `unwatched`, its watchdog is killed too.
    fn doomed(&mut self, jobs: u64, unwatched: bool) -> Result<()> {
        let mut bystanders = Bystanders::start()?;
        let runtime = runtime()?;
        let home = self.dir.join("home");
        let use_home = || {
            runtime.block_on(async {
                JobSystem::open(Config::at(&home)).await?.shutdown().await;
                anyhow::Ok(())
            })
        };
        let seed = self.rng.u64(..);
        let (pid, mut lines) = self.start_host(seed, &["--doomed"])?;
        let host = Process::of(pid.as_raw_pid())?;
        let mut ends = HashMap::new();
        let mut note = |line: String| {
            if let host::Line::End(job, end) = host::Line::parse(&line)? {
                ensure!(ends.insert(job, end).is_none(), "{job} was given out twice");
                self.progress.jobs.fetch_add(1, Relaxed);
            }
            Ok(())
        };
        for _ in 0..jobs {
            note(lines.next().context("a host died before its time")?)?;
        }
        // A reader must leave the jobs of a living host alone, which that host checks.
        use_home()?;
        let mut watchdog = None;
        until("the host has a session and a watchdog", || {
            let Some(tag_prefix) = tag_prefix_in(&home)? else { return Ok(false) };
            bystanders.copy_markers(tag_prefix)?;
            watchdog = Process::watchdog(tag_prefix)?;
            Ok(watchdog.is_some())
        })
        .with_context(|| {
            format!(
                "its last words: {:?}",
                host.is_alive().is_ok_and(|alive| !alive).then(|| lines.by_ref().last())
            )
        })?;
        let watchdog = watchdog.context("no watchdog")?;
        if unwatched {
            watchdog.signal(Signal::STOP)?;
        }
        std::thread::sleep(Duration::from_micros(self.rng.u64(..20_000)));
        if self.rng.bool() {
            host.signal(Signal::STOP)?;
            // Stopped, it cannot exit, so the id of its group is still its own.
            rustix::process::kill_process_group(pid, Signal::KILL)?;
        } else {
            host.signal(Signal::KILL)?;
        }
        lines.try_for_each(note)?;

        let tethers = Tether::open_all(&Tether::dir(&self.dir, seed))?;
        let are_gone = || tethers.iter().try_fold(true, |all, it| Ok(all && !it.is_held()?));
        if unwatched {
            watchdog.signal(Signal::KILL)?;
            watchdog.await_end()?;
            host.await_end()?;
            use_home()?;
            ensure!(
                are_gone()?,
                "a job outlived its host, its watchdog and the next use of its home"
            );
            self.progress.watchdog_kills.fetch_add(1, Relaxed);
        } else {
            // Before the home is opened, so that recovery cannot cover for the watchdog.
            until("the jobs of a killed host are gone", are_gone)?;
            watchdog.await_end()?;
        }
        let lost = runtime.block_on(audit::after_death(&home, ends))?;
        self.progress.bystanders.fetch_add(bystanders.check()?, Relaxed);
        self.progress.lost.fetch_add(lost, Relaxed);
        self.progress.jobs.fetch_add(lost, Relaxed);
        self.progress.kills.fetch_add(1, Relaxed);
        Ok(())
    }

    fn unreachable(&self, fault: Fault) -> Result<()> {
        let server = self.start_server()?;
        let checking =
            async { timeout(PATIENCE, unreachable::check(&self.dir, &server, fault)).await };
        runtime()?.block_on(checking).context("a call hangs")??;
        self.progress.unreachable.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Has two clients use a server, and then kills it, with its watchdog if it is to die `unwatched`.
    fn shared(&self, unwatched: bool) -> Result<()> {
        let server = self.start_server()?;
        let checking = async {
            sharing::check(&self.dir).await?;
            handlers::check(&self.dir, &server, unwatched).await
        };
        runtime()?
            .block_on(async { timeout(2 * PATIENCE, checking).await })
            .context("a call hangs")??;
        self.progress.shared.fetch_add(1, Relaxed);
        Ok(())
    }

    fn start_server(&self) -> Result<Process> {
        let (pid, mut lines) = self.start_host(0, &["--serving"])?;
        lines.next().context("a server died before it listened")?;
        Process::of(pid.as_raw_pid())
    }

    fn sandboxed(&mut self, kills: u64) -> Result<()> {
        let seed = self.rng.u64(..);
        let (_, lines) =
            self.start_host(seed, &["--sandboxed", "--host-kills", &kills.to_string()])?;
        let done = lines.inspect(|_| _ = self.progress.worker_kills.fetch_add(1, Relaxed)).count();
        ensure!(done as u64 == kills, "the host that kills its workers has failed: see above");
        Ok(())
    }

    fn start_host(
        &self,
        seed: u64,
        flags: &[&str],
    ) -> Result<(Pid, impl Iterator<Item = String> + use<>)> {
        #[allow(clippy::zombie_processes, reason = "`orphans` reaps every child")]
        let mut child = Command::new("/proc/self/exe")
            .args(["stress", "--seed", &seed.to_string(), "--host-in"])
            .arg(&self.dir)
            .args(flags)
            // What glibc caches for each thread would count as heap in use.
            .env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        Ok((Pid::from_child(&child), lines.map_while(Result::ok)))
    }
}

fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// A home's files, to be looked at behind its host's back.
fn store_in(home: &Path) -> Result<Store> {
    let limits = Limits { max_log_bytes: u64::MAX, max_store_bytes: u64::MAX, keep: Duration::MAX };
    Ok(Store::open(home, limits)?)
}

/// The prefix of the one host that has sessions open in a home.
fn tag_prefix_in(home: &Path) -> Result<Option<u64>> {
    Ok(store_in(home)?.claims()?.first().map(|claim| claim.tag_prefix))
}

fn until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds()? {
        ensure!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

//! One job, chosen at random: what it does, how it is ended, and what must hold afterwards.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use jobwarden::{
    CancellationToken, Cursor, Input, Job, JobInfo, JobSpec, Kill, Read, Reason, Session, Signal,
    Size, Status, Wait,
};
use jobwarden_actors::faults;
use jobwarden_store::{Record, Store};

use super::audit::{self, MOST_LINES};
use super::tether::Tether;

/// Each leaves at least one process that would run for minutes.
const ESCAPES: [&str; 7] = [
    "sleep 300 &",
    "setsid sleep 300 &",
    "(env -i setsid sleep 300 >/dev/null &);",
    "(trap '' TERM; setsid sleep 300 &);",
    "setsid sh -c 'kill -STOP $$; sleep 300' &",
    "setsid sh -c 'setsid sleep 300 & setsid sleep 300 &' &",
    "(for _ in 1 2 3 4 5 6; do setsid sleep 300 & done) &",
];
/// The same without the tag, so that only the marker leads to them. All but the first take root.
const UNTAGGED_ESCAPES: [&str; 3] = [
    "(prlimit --locks=unlimited: setsid sleep 300 &);",
    "su nobody -s /bin/sh -c 'setsid sleep 300 &';",
    "su nobody -s /bin/sh -c 'sleep 300; true' &",
];

/// The same without the marker too, so that only adoption leads to them. The second takes root.
const UNMARKED_ESCAPES: [&str; 2] = [
    "env -i prlimit --locks=unlimited: setsid -f sleep 300;",
    "su - nobody -s /bin/sh -c 'sleep 300 &';",
];

/// The escapes that shed the tag and that this process can run. A host that `is_doomed` gets none
/// that it must adopt, since it may be killed before it has seen them.
pub fn untagged_escapes(is_doomed: bool) -> Vec<&'static str> {
    let unmarked = if is_doomed { &[] } else { &UNMARKED_ESCAPES[..] };
    let (all, can_su) = (UNTAGGED_ESCAPES.iter().chain(unmarked), can_su());
    all.copied().filter(|escape| can_su || !escape.starts_with("su ")).collect()
}

/// Whether this is root, with the right to trace that a watchdog needs to see through `su`.
pub fn can_su() -> bool {
    const SYS_PTRACE: u64 = 1 << 19;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let rights = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let rights = rights.and_then(|rights| u64::from_str_radix(rights.trim(), 16).ok());
    rustix::process::geteuid().is_root() && rights.is_some_and(|rights| rights & SYS_PTRACE != 0)
}

/// A session, and what shows whether its jobs have left anything.
pub struct Stage<'a> {
    pub session: &'a Session,
    pub store: &'a Store,
    pub rng: Rng,
    pub untagged: &'a [&'static str],
    /// Held by the current job.
    pub job_tether: &'a Tether,
    /// Held by the jobs that are left for the session's close.
    pub session_tether: &'a Tether,
    /// How many jobs have been started beyond one for each play.
    pub extra_jobs: u64,
}

pub(super) fn to_the_end() -> Wait {
    Wait::secs(3600).ignore_input()
}

impl Stage<'_> {
    /// Starts a job. Gives it as it ended, unless it is left for the session's close.
    pub async fn play(&mut self) -> Result<Option<JobInfo>> {
        let word = format!("w{}", self.rng.u64(..));
        let (job, status) = match self.rng.u8(..100) {
            0 => (self.on_stalled_disk(&word).await?, Status::Killed),
            1..5 => self.scheduled(&word).await?,
            5..55 => (self.short(&word).await?, Status::Exited),
            55..60 => (self.conversation(&word).await?, Status::Exited),
            60..62 => (self.flood(&word).await?, Status::Exited),
            62..70 => (self.leftover(&word).await?, Status::Exited),
            70..97 => self.ended_early(&word).await?,
            _ => return self.left_running(&word).await.map(|()| None),
        };
        ensure!(!self.job_tether.is_held()?, "a process outlived the end of {job:?}");
        ensure!(job.status == status && job.leftover == 0, "this should be {status}: {job:?}");
        audit::check_log(&job, &std::fs::read(&job.log_path)?)?;
        Ok(Some(job))
    }

    pub(super) fn spec(
        &mut self,
        tether: &Tether,
        script: &str,
        text: &str,
        lines: usize,
    ) -> JobSpec {
        let script = format!("exec 9>\"$TETHER\"; {script}");
        let spec =
            if self.rng.u8(..20) == 0 { JobSpec::shell(script) } else { JobSpec::sh(script) };
        let grace = Duration::from_millis(self.rng.u64(..30));
        audit::writing(spec.env("TETHER", &tether.path).grace(grace), text, lines)
    }

    fn escape(&mut self) -> &'static str {
        if self.rng.u8(..5) == 0 {
            return self.untagged[self.rng.usize(..self.untagged.len())];
        }
        ESCAPES[self.rng.usize(..ESCAPES.len())]
    }

    /// A job that runs until it is ended, at times in a flood. Its shell's remarks are dropped.
    pub(super) fn endless(&mut self, tether: &Tether, word: &str) -> JobSpec {
        let escape = if self.rng.bool() { self.escape() } else { "" };
        let lines = if self.rng.u8(..20) == 0 { self.rng.usize(1..=MOST_LINES) } else { 0 };
        let flood = if lines > 0 { format!("seq {lines};") } else { String::new() };
        let script = format!("exec 2>/dev/null; {escape} echo {word}; {flood} exec sleep 300");
        self.spec(tether, &script, &format!("{word}\n"), lines)
    }

    async fn short(&mut self, word: &str) -> Result<JobInfo> {
        let code = self.rng.i32(0..4);
        let script = format!("echo {word}; echo {word} >&2; exit {code}");
        let (kind, shown) = (self.rng.u8(..10), format!("{word}\n{word}\n"));
        let written = if kind == 0 { shown.replace('\n', "\r\n") } else { shown.clone() };
        let spec = self.spec(self.job_tether, &script, &written, 0);
        let spec = match kind {
            0 => spec.pty(Size::default()),
            1 => spec.split(),
            _ => spec,
        };
        let report = self.session.run(spec, to_the_end()).await?;
        ensure!(report.output() == shown && report.job.exit_code() == Some(code), "{report:?}");
        Ok(report.job)
    }

    async fn conversation(&mut self, word: &str) -> Result<JobInfo> {
        let line = format!("{word}\n");
        let spec = self.spec(self.job_tether, "exec cat", &line, 0).stdin();
        let job = self.session.start(spec).await?;
        let report = job.send(Input::text(&*line).eof(), to_the_end()).await?;
        ensure!(report.output() == line, "{report:?}");
        Ok(report.job)
    }

    async fn flood(&mut self, word: &str) -> Result<JobInfo> {
        let (lines, text) = (self.rng.usize(1..=MOST_LINES), format!("{word}\n"));
        let spec =
            self.spec(self.job_tether, &format!("echo {word}; exec seq {lines}"), &text, lines);
        let job = self.session.start(spec).await?;
        self.meddle(&job).await?;
        Ok(job.wait(to_the_end()).await?.job)
    }

    async fn leftover(&mut self, word: &str) -> Result<JobInfo> {
        let script = format!("exec 2>/dev/null; {} echo {word}", self.escape());
        let spec = self.spec(self.job_tether, &script, &format!("{word}\n"), 0);
        let job = self.session.run(spec, to_the_end()).await?.job;
        ensure!(job.leftover > 0 && self.job_tether.is_held()?, "its leftover is missed: {job:?}");
        Ok(self.session.kill(job.id, Kill::default()).await?.job)
    }

    async fn ended_early(&mut self, word: &str) -> Result<(JobInfo, Status)> {
        let (mut spec, ending) = (self.endless(self.job_tether, word), self.rng.u8(..9));
        if ending < 2 {
            spec = spec.timeout(Duration::from_millis(self.rng.u64(1..30)));
        }
        let job = self.session.start(spec).await?;
        // The others are ended while they are still forking.
        let mut has_written = false;
        if self.rng.bool() {
            let reason = job.wait(to_the_end().until(word).peek()).await?.reason;
            has_written = reason == Some(Reason::Pattern);
            self.meddle(&job).await?;
        }
        let (ended, status) = match ending {
            0 | 1 => (await_gone(&job).await?, Status::TimedOut),
            2 | 3 => (job.kill(Kill::default()).await?.job, Status::Killed),
            4 => (job.kill(Kill::default().signal(Signal::Kill)).await?.job, Status::Killed),
            5 => {
                let (killed, cancelled) = tokio::join!(job.kill(Kill::default()), job.cancel());
                ensure!(
                    audit::end_of(&killed?.job)
                        == audit::end_of(cancelled.as_ref().map_err(Clone::clone)?)
                );
                (cancelled?, Status::Killed)
            }
            6 => {
                let token = CancellationToken::new();
                job.cancel_on(token.clone());
                token.cancel();
                (await_gone(&job).await?, Status::Killed)
            }
            _ => {
                job.inject_panic();
                (await_gone(&job).await?, Status::Failed)
            }
        };
        ensure!(!has_written || ended.bytes > word.len() as u64, "its output is gone: {ended:?}");
        Ok((ended, status))
    }

    /// Kills a job while its record cannot be opened: mostly for a moment, and at times for longer
    /// than the kill may wait.
    async fn on_stalled_disk(&mut self, word: &str) -> Result<JobInfo> {
        let spec = self.endless(self.job_tether, word);
        let job = self.session.run(spec, to_the_end().until(word)).await?.job;
        let files = self.store.files(job.id);
        let record = files.record();
        let size = || record.metadata().map_or(0, |file| file.len());
        let lease = eventually(|| faults::lease(&record).ok().filter(|_| size() > 0)).await;
        let size_before = size();

        let moment = Duration::from_millis(self.rng.u64(..30));
        let stall = if self.rng.u8(..25) == 0 { Duration::MAX } else { moment };
        let mut kill = std::pin::pin!(self.session.kill(job.id, Kill::default()));
        let ended = match tokio::time::timeout(stall, &mut kill).await {
            Ok(report) => {
                ensure!(size() == size_before, "the kill waited for the stalled record: {job:?}");
                ensure!(
                    !self.job_tether.is_held()?,
                    "a stalled disk kept a process alive: {job:?}"
                );
                drop(lease);
                report?
            }
            Err(_) => {
                drop(lease);
                kill.await?
            }
        };
        // A record from before the end, such as that of its readiness, may have been held up too.
        eventually(|| Record::load(&files).ok()?.filter(|saved| saved.info.status.has_ended()))
            .await;

        Ok(ended.job)
    }

    /// A job that only its session's close, a later job of its name, or a dropped call will end.
    async fn left_running(&mut self, word: &str) -> Result<()> {
        let spec = self.endless(self.session_tether, word);
        match self.rng.u8(..3) {
            0 => drop(self.session.start(spec).await?),
            1 => drop(self.session.start(spec.name("server").replace()).await?),
            _ => {
                let limit = Duration::from_millis(self.rng.u64(..5));
                let run = tokio::time::timeout(limit, self.session.run(spec, to_the_end())).await;
                ensure!(run.is_err(), "an endless job ended: {run:?}");
            }
        }
        Ok(())
    }

    /// Makes a few calls that must change nothing about a job.
    async fn meddle(&mut self, job: &Job) -> Result<()> {
        for _ in 0..self.rng.u8(..4) {
            let moment = Duration::from_millis(self.rng.u64(..3));
            match self.rng.u8(..6) {
                0 => job.read(Read::new_output()).await.map(drop),
                1 => job.read(Read::tail(3)).await.map(drop),
                2 => job.read_raw(Cursor::new(self.rng.u64(..100_000)), 4096).await.map(drop),
                3 => job.inspect().await.map(drop),
                4 => job.wait(Wait::up_to(moment)).await.map(drop),
                _ => tokio::time::timeout(moment, job.wait(to_the_end()))
                    .await
                    .map_or(Ok(()), |r| r.map(drop)),
            }
            .with_context(|| format!("a call on {}", job.id()))?;
        }
        Ok(())
    }
}

/// Waits until a job has no process left, without asking for its end.
async fn await_gone(job: &Job) -> Result<JobInfo> {
    let (mut pages, mut last) = (job.follow(Cursor::START), None);
    while let Some(page) = pages.next().await? {
        last = Some(page.job);
    }
    last.context("a follower got no last page")
}

/// The caller's own time limit ends this if the condition never holds.
async fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    loop {
        match look() {
            Some(found) => return found,
            None => tokio::time::sleep(Duration::from_millis(1)).await,
        }
    }
}

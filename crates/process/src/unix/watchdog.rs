//! The small shell that ends a system's jobs when its host dies without a word.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use jobwarden_core::{Containment, Exit, Signal};
use tokio::io::unix::AsyncFd;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::detach::{check_for_shell, double_fork};
use super::spare_readers::SpareReaders;
use super::watchdog_facts::{Facts, Journal, Socket};
use crate::Fingerprint;
use crate::pool::{blocking, locked};
use crate::unix::{self, Ancestor, Identity, tag};

/// The least time between two starts of the shell, so that one that cannot live does not spin.
const RESTART_EVERY: Duration = Duration::from_millis(250);
/// How many processes of a job the shell is told of. It finds the younger ones by their parents.
const MOST_NAMED: usize = 64;
/// The longest grace that the shell is asked to give.
const LONGEST_GRACE: Duration = Duration::from_secs(24 * 3600);

/// Dropping it without [`Watchdog::dismiss`] looks to the shell like the host's death.
#[derive(Debug)]
pub(super) struct Watchdog {
    prefix: u64,
    containment: Containment,
    guards: TaskTracker,
    /// Held while the shell starts, so that a burst of first jobs starts only one.
    starting: Mutex<()>,
    state: Mutex<State>,
    /// Made with the first shell, and only on Linux, where a shell can take the reading over.
    spare_readers: Mutex<Option<SpareReaders>>,
}

#[derive(Debug, Default)]
struct State {
    facts: Facts,
    keeper: Option<AbortOnDropHandle<()>>,
}

impl Watchdog {
    pub fn new(prefix: u64, containment: Containment) -> Arc<Self> {
        let (guards, starting, state, spare_readers) = Default::default();
        Arc::new(Self { prefix, containment, guards, starting, state, spare_readers })
    }

    /// Covers the job that is about to start with this tag. This blocks.
    pub fn guard(self: &Arc<Self>, tag: u64, grace: Duration) -> io::Result<JobGuard> {
        let guard = self.guard_unchecked(tag, grace);
        self.ensure()?;
        guard.tell('J', format!("{}:{}", unix::start_if_born_now().start(), guard.grace));
        self.state().facts.send();
        Ok(guard)
    }

    /// A guard for processes that run already. It does not start the shell, and so does not block.
    pub fn guard_unchecked(self: &Arc<Self>, tag: u64, grace: Duration) -> JobGuard {
        JobGuard {
            watchdog: self.clone(),
            job: tag::count_in(tag),
            grace: grace.min(LONGEST_GRACE).as_millis().div_ceil(10),
            command: None,
            is_released: false,
            ancestor: None,
            readers: Vec::new(),
            has_spare_readers: false,
            _token: self.guards.token(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Starts the shell unless it runs. This blocks, on a pool thread of the runtime.
    fn ensure(self: &Arc<Self>) -> io::Result<()> {
        let _alone = locked(&self.starting);
        if self.state().facts.has_shell() {
            return Ok(());
        }
        let journal = Journal::new()?;
        let socket = Arc::new(self.spawn(&journal)?);
        let mut state = self.state();
        state.facts.connect(socket.clone(), journal);
        let keeper = tokio::spawn(keep_alive(Arc::downgrade(self), socket));
        state.keeper = Some(AbortOnDropHandle::new(keeper));
        Ok(())
    }

    /// Lets the shell go without a sweep, unless a job that lost its actor may still have a process.
    pub fn dismiss(&self) {
        if self.guards.is_empty() {
            let state = std::mem::take(&mut *self.state());
            state.facts.say_done();
        }
    }

    /// Resolves when no job has a process left, whether it still has an actor or not.
    pub async fn guards_dropped(&self) {
        self.guards.close();
        self.guards.wait().await;
    }

    fn stderr_of_shell(&self) -> io::Result<OwnedFd> {
        if !cfg!(target_os = "linux") {
            return Ok(std::fs::OpenOptions::new().write(true).open("/dev/null")?.into());
        }
        let mut spare = locked(&self.spare_readers);
        let readers = spare.take().map_or_else(SpareReaders::new, Ok)?;
        spare.insert(readers).socket().try_clone_to_owned()
    }

    fn spawn(&self, journal: &Journal) -> io::Result<Socket> {
        check_for_shell()?;
        let (ours, theirs) = UnixStream::pair()?;
        let stderr = self.stderr_of_shell()?;
        let (prefix, mode) = (self.prefix.to_string(), self.containment.as_str());
        let inherited = std::env::var("PATH").unwrap_or_default();
        // The script travels in the environment, which keeps it out of `ps`.
        let env = [
            format!("PATH=/usr/bin:/bin:{inherited}"),
            "LC_ALL=C".into(),
            format!("SCRIPT={}{}", unix::WATCHDOG_SCRIPT, include_str!("watchdog.sh")),
        ];
        let argv = ["sh", "-c", "eval \"$SCRIPT\"", unix::WATCHDOG_NAME, &prefix, mode];
        let stdio = [theirs.as_fd(), journal.read_end(), stderr.as_fd()];
        let mark = (self.containment == Containment::Tag).then_some(tag::WATCHDOG);
        let shell = double_fork(&argv, &env, stdio, mark, None)?;
        if shell.exit().is_ok_and(|exit| exit != Some(Exit::Code(0))) {
            // All that can fail in the script's first lines is its fork.
            return Err(io::Error::from_raw_os_error(libc::EAGAIN));
        }
        Socket::new(ours)
    }
}

/// Held until a job's last process is gone. While any guard exists, the watchdog stays armed.
#[derive(Debug)]
pub(super) struct JobGuard {
    watchdog: Arc<Watchdog>,
    job: u64,
    /// In hundredths of a second.
    grace: u128,
    /// The shell's name for the job's command, until that is reaped.
    command: Option<String>,
    is_released: bool,
    pub ancestor: Option<Ancestor>,
    /// The reading ends of its output pipes.
    pub readers: Vec<Weak<AsyncFd<OwnedFd>>>,
    has_spare_readers: bool,
    _token: TaskTrackerToken,
}

impl JobGuard {
    /// Lets the shell find the job by its session, should it shed its tag and its marker, and
    /// read the `pipes` with these inodes in the host's stead.
    pub fn note_command(&mut self, job: &Fingerprint, pipes: &[u64]) {
        if !pipes.is_empty() {
            self.tell('P', pipes.iter().map(u64::to_string).collect::<Vec<_>>().join(":"));
        }
        self.is_released = job.containment == Containment::Group;
        let kind = if self.is_released { 'G' } else { 'S' };
        let name = self.command.insert(format!("{kind}{}", job.pid));
        self.watchdog.state().facts.set(name.clone(), format!("{}:{}", job.born.1, self.job));
        self.watchdog.state().facts.send();
    }

    /// Call it before the job is asked to end, so that it can still print if the host dies meanwhile.
    pub fn keep_pipes_open(&mut self) {
        let readers: Vec<_> = self.readers.drain(..).filter_map(|it| it.upgrade()).collect();
        if let Some(spare) = locked(&self.watchdog.spare_readers).as_mut()
            && !readers.is_empty()
        {
            spare.keep(&readers.iter().map(AsFd::as_fd).collect::<Vec<_>>());
            self.has_spare_readers = true;
        }
    }

    /// Passes on what a scan found, oldest first, and that it `sent` them a signal to end them.
    pub fn note_scan(&mut self, found: &[Identity], sent: Option<Signal>) {
        if let Some(signal) = sent {
            self.tell('E', if signal == Signal::Kill { 0 } else { self.grace }.to_string());
        }
        // The shell must not follow a released job beyond its group.
        if !self.is_released {
            self.tell('K', named(found));
        }
        self.watchdog.state().facts.send();
    }

    /// Passes on the orphans that scans could not tell to be any one job's, as those of job zero.
    pub fn note_orphans(&self) {
        let orphans = unix::orphans_of_system(self.watchdog.prefix);
        if !orphans.is_empty() {
            self.watchdog.state().facts.set("K0".into(), named(&orphans));
            self.watchdog.state().facts.send();
        }
    }

    /// Call it before the job's command is reaped, after which its pid could be a stranger's.
    pub fn forget_pid(&mut self) {
        if let Some(name) = self.command.take() {
            self.watchdog.state().facts.unset(&name);
            self.watchdog.state().facts.send();
        }
    }

    fn tell(&self, kind: char, value: String) {
        self.watchdog.state().facts.set(format!("{kind}{}", self.job), value);
    }
}

impl Drop for JobGuard {
    fn drop(&mut self) {
        self.forget_pid();
        if self.has_spare_readers {
            locked(&self.watchdog.spare_readers).iter_mut().for_each(SpareReaders::release);
        }
        // These lead to no process any more, and can wait for the next job's lines.
        for kind in ['J', 'K', 'E', 'P'] {
            self.watchdog.state().facts.unset(&format!("{kind}{}", self.job));
        }
    }
}

fn named(processes: &[Identity]) -> String {
    let named = processes.iter().take(MOST_NAMED).map(|id| format!("{}:{}", id.pid, id.start));
    named.collect::<Vec<_>>().join(":")
}

/// Replaces the shell when it dies.
async fn keep_alive(watchdog: Weak<Watchdog>, socket: Arc<Socket>) {
    let mut next = Instant::now() + RESTART_EVERY;
    socket.serve().await;
    drop(socket);
    tracing::warn!("the watchdog died, and is being replaced");
    if let Some(watchdog) = watchdog.upgrade() {
        watchdog.state().facts.disconnect();
    }
    loop {
        tokio::time::sleep_until(next).await;
        next = Instant::now() + RESTART_EVERY;
        let Some(watchdog) = watchdog.upgrade() else { return };
        if let Ok(Ok(())) = blocking(move || watchdog.ensure()).await {
            return;
        }
    }
}

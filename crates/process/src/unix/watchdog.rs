//! The small shell that ends a system's jobs when its host dies without a word.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use jobwarden_core::{Containment, Exit};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::pool::blocking;
use crate::unix::{self, Query, Spawn, SpawnError};

/// The least time between two starts of the shell, so that one that cannot live does not spin.
const RESTART_EVERY: Duration = Duration::from_millis(250);

/// Dropping it without [`Watchdog::dismiss`] looks to the shell like the host's death.
#[derive(Debug)]
pub struct Watchdog {
    prefix: u64,
    containment: Containment,
    wards: TaskTracker,
    /// Held while the shell starts, so that a burst of first jobs starts only one.
    starting: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    line: Option<Arc<Line>>,
    /// The shell's name for each job that no tag would find, and its command's latest start time.
    named: HashMap<String, u64>,
    minder: Option<AbortOnDropHandle<()>>,
}

impl Watchdog {
    pub fn new(prefix: u64, containment: Containment) -> Arc<Self> {
        let (wards, starting, state) = Default::default();
        Arc::new(Self { prefix, containment, wards, starting, state })
    }

    /// Starts the shell unless it runs. This blocks, on a pool thread of the runtime.
    pub fn ensure(self: &Arc<Self>) -> io::Result<()> {
        let _alone = locked(&self.starting);
        if locked(&self.state).line.is_some() {
            return Ok(());
        }
        let line = Arc::new(self.spawn()?);
        let mut state = locked(&self.state);
        state.named.iter().for_each(|(name, born)| line.tell(&format!("{name}={born}")));
        state.line = Some(line.clone());
        state.minder = Some(AbortOnDropHandle::new(tokio::spawn(mind(Arc::downgrade(self), line))));
        Ok(())
    }

    /// Takes a job into its care. The shell finds a tagged job by itself, and hears nothing of it.
    pub fn ward(self: &Arc<Self>, job: &Query) -> Ward {
        let name = match job.containment {
            Containment::Tag => None,
            Containment::Group => Some(format!("G{}", job.pid)),
            _ => Some(format!("S{}", job.pid)),
        };
        if let Some(name) = &name {
            let mut state = locked(&self.state);
            state.named.insert(name.clone(), job.born.1);
            state.line.iter().for_each(|line| line.tell(&format!("{name}={}", job.born.1)));
        }
        Ward { watchdog: self.clone(), name, _token: self.wards.token() }
    }

    /// Lets the shell go without a sweep, unless a job that lost its actor is still being ended.
    pub fn dismiss(&self) {
        if self.wards.is_empty() {
            std::mem::take(&mut *locked(&self.state))
                .line
                .iter()
                .for_each(|line| line.tell("done"));
        }
    }

    /// Resolves when no job has a process left, whether an actor stands behind it or not.
    pub async fn wards_gone(&self) {
        self.wards.close();
        self.wards.wait().await;
    }

    fn spawn(&self) -> io::Result<Line> {
        let (ours, theirs) = UnixStream::pair()?;
        let null = std::fs::OpenOptions::new().write(true).open("/dev/null")?;
        let (prefix, mode) = (self.prefix.to_string(), self.containment.as_str());
        let inherited = std::env::var("PATH").unwrap_or_default();
        // The script travels in the environment, which keeps it out of `ps`.
        let env = [
            format!("PATH=/usr/bin:/bin:{inherited}"),
            "LC_ALL=C".into(),
            format!("SCRIPT={}", unix::WATCHDOG_SCRIPT),
        ];
        let argv = ["sh", "-c", "eval \"$SCRIPT\"", "jobwarden-watchdog", &prefix, mode];
        let shell = unix::spawn(&Spawn {
            programs: vec![c"/bin/sh".into()],
            argv: argv.into_iter().map(CString::new).collect::<Result<_, _>>()?,
            env: env.into_iter().map(CString::new).collect::<Result<_, _>>()?,
            cwd: Some(c"/".into()),
            stdio: [theirs.as_fd(), null.as_fd(), null.as_fd()],
            terminal: false,
            tag: None,
            umask: None,
        })
        .map_err(
            |(SpawnError::Process(e) | SpawnError::Directory(e) | SpawnError::Program(e))| e,
        )?;
        shell.block_until_exit();
        if shell.exit().is_ok_and(|exit| exit != Some(Exit::Code(0))) {
            // All that can fail in the script's first lines is its fork.
            return Err(io::Error::from_raw_os_error(libc::EAGAIN));
        }
        ours.set_nonblocking(true)?;
        let socket = unix::watch(ours.into(), Interest::READABLE | Interest::WRITABLE)?;
        Ok(Line { socket, unsent: Mutex::default(), blocked: Notify::new() })
    }
}

/// A job that may have processes. While it lives, the shell is neither dismissed nor set off.
#[derive(Debug)]
pub struct Ward {
    watchdog: Arc<Watchdog>,
    name: Option<String>,
    _token: TaskTrackerToken,
}

impl Ward {
    /// Call it before the job's command is reaped, after which its pid could be a stranger's.
    pub fn forget_pid(&mut self) {
        if let Some(name) = self.name.take() {
            let mut state = locked(&self.watchdog.state);
            state.named.remove(&name);
            state.line.iter().for_each(|line| line.tell(&format!("-{name}")));
        }
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        self.forget_pid();
    }
}

/// The host's end of the socket that the shell reads.
#[derive(Debug)]
struct Line {
    socket: AsyncFd<OwnedFd>,
    /// A socket holds only a few hundred writes, and a burst of jobs can outrun the shell.
    unsent: Mutex<Vec<u8>>,
    blocked: Notify,
}

impl Line {
    fn tell(&self, word: &str) {
        locked(&self.unsent).extend_from_slice(format!("{word}\n").as_bytes());
        if self.flush().is_err() {
            self.blocked.notify_one();
        }
    }

    fn flush(&self) -> io::Result<()> {
        let mut unsent = locked(&self.unsent);
        while !unsent.is_empty() {
            let count = unix::write_quietly(&self.socket, &unsent)?;
            unsent.drain(..count);
        }
        Ok(())
    }

    /// Sends what was held up, until the shell dies. It never writes, so anything readable is its end.
    async fn serve(&self) {
        let read = |socket: &OwnedFd| unix::read_into(socket, &mut Vec::with_capacity(1));
        let catch_up = async {
            loop {
                self.blocked.notified().await;
                let _ = self.socket.async_io(Interest::WRITABLE, |_| self.flush()).await;
            }
        };
        tokio::select! {
            _ = self.socket.async_io(Interest::READABLE, read) => {}
            () = catch_up => {}
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Replaces the shell when it dies.
async fn mind(watchdog: Weak<Watchdog>, line: Arc<Line>) {
    let mut next = Instant::now() + RESTART_EVERY;
    line.serve().await;
    drop(line);
    tracing::warn!("the watchdog died, and is being replaced");
    if let Some(watchdog) = watchdog.upgrade() {
        locked(&watchdog.state).line = None;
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

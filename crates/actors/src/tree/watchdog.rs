//! The small shell that ends a system's jobs when its host dies without a word.

use std::collections::HashSet;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use jobwarden_core::{Containment, Exit};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio_util::task::AbortOnDropHandle;

use crate::os::{self, Spawn, SpawnError};

/// The host's end of the socket that the shell reads.
type Line = AsyncFd<OwnedFd>;

/// Dropping it without [`Watchdog::dismiss`] looks to the shell like the host's death.
#[derive(Debug)]
pub(crate) struct Watchdog {
    prefix: u64,
    containment: Containment,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    line: Option<Arc<Line>>,
    groups: HashSet<u32>,
    minder: Option<AbortOnDropHandle<()>>,
}

impl Watchdog {
    pub fn new(prefix: u64, containment: Containment) -> Arc<Self> {
        Arc::new(Self { prefix, containment, state: Mutex::default() })
    }

    /// Starts the shell unless it runs. This blocks, on a pool thread of the runtime.
    pub fn ensure(self: &Arc<Self>) -> io::Result<()> {
        if self.lock().line.is_some() {
            return Ok(());
        }
        let line = Arc::new(self.spawn()?);
        let mut state = self.lock();
        if state.line.is_some() {
            tell(&line, "done");
            return Ok(());
        }
        state.groups.iter().for_each(|group| tell(&line, &format!("+{group}")));
        state.line = Some(line.clone());
        state.minder = Some(AbortOnDropHandle::new(tokio::spawn(mind(Arc::downgrade(self), line))));
        Ok(())
    }

    /// Names a process group that the shell could not find by a tag, until the guard is dropped.
    pub fn guard_group(self: &Arc<Self>, group: u32) -> GroupGuard {
        let mut state = self.lock();
        state.groups.insert(group);
        state.line.iter().for_each(|line| tell(line, &format!("+{group}")));
        GroupGuard(self.clone(), group)
    }

    /// Lets the shell go without a sweep.
    pub fn dismiss(&self) {
        std::mem::take(&mut *self.lock()).line.iter().for_each(|line| tell(line, "done"));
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
            format!("SCRIPT={}", os::WATCHDOG_SCRIPT),
        ];
        let argv = ["sh", "-c", "eval \"$SCRIPT\"", "jobwarden-watchdog", &prefix, mode];
        let shell = os::spawn(&Spawn {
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
        os::watch(ours.into(), Interest::READABLE)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Drop it before the group's leader is reaped, after which the id could be a stranger's.
#[derive(Debug)]
pub(crate) struct GroupGuard(Arc<Watchdog>, u32);

impl Drop for GroupGuard {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.groups.remove(&self.1);
        state.line.iter().for_each(|line| tell(line, &format!("-{}", self.1)));
    }
}

fn tell(line: &Line, word: &str) {
    let _ = os::write_quietly(line, format!("{word}\n").as_bytes());
}

/// Replaces the shell when it dies. It never writes, so anything readable is its end.
async fn mind(watchdog: Weak<Watchdog>, line: Arc<Line>) {
    let _ = line
        .async_io(Interest::READABLE, |line| os::read_into(line, &mut Vec::with_capacity(1)))
        .await;
    drop(line);
    tracing::warn!("the watchdog died, and is being replaced");
    if let Some(watchdog) = watchdog.upgrade() {
        watchdog.lock().line = None;
    }
    while let Some(watchdog) = watchdog.upgrade() {
        if let Ok(Ok(())) = tokio::task::spawn_blocking(move || watchdog.ensure()).await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

//! A system in a temporary home, and the ways in which tests look at its processes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jobwarden::*;
use tempfile::TempDir;
use tokio::runtime::Builder;

pub use crate::state::state;

/// Longer than anything takes. Only a failing test waits this long.
pub const LONG: Duration = Duration::from_secs(60);

/// The way from a test's calls to its jobs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Embedded,
    Socket,
    /// Its sandbox shares the test's pids and network, so that the test can look at them.
    #[cfg(target_os = "linux")]
    Worker,
}

pub struct Case {
    pub settings: fn(&mut Config),
    pub test: fn(&Rig) -> futures_util::future::LocalBoxFuture<'_, ()>,
}

impl Case {
    /// The transports also cover the two kinds of runtime.
    pub fn run(self, transport: Transport) {
        let socket = transport == Transport::Socket;
        let mut runtime =
            if socket { Builder::new_multi_thread() } else { Builder::new_current_thread() };
        runtime.worker_threads(2).enable_all().build().unwrap().block_on(async {
            let rig = Rig::new(transport, self.settings).await;
            tokio::time::timeout(2 * LONG, (self.test)(&rig)).await.expect("the test hangs");
            rig.system.shutdown().await;
        });
    }
}

pub struct Rig {
    pub system: JobSystem,
    pub session: Session,
    pub config: Config,
    _listener: Option<Listener>,
    dir: TempDir,
}

impl std::ops::Deref for Rig {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Rig {
    pub async fn new(transport: Transport, settings: fn(&mut Config)) -> Self {
        let dir = crate::scratch::tempdir().unwrap();
        let mut config = Config::at(dir.path().join("home"));
        settings(&mut config);
        let system = JobSystem::open(config.clone()).await.unwrap();
        let (mut session, mut _listener) = (system.session("test").await.unwrap(), None);
        #[cfg(target_os = "linux")]
        if transport == Transport::Worker {
            session = session.with_sandbox(crate::bubblewrap::sandbox(&config.home, &[]));
        }
        if transport == Transport::Socket {
            _listener = Some(session.listen().await.unwrap());
            // The policy is the server's, and must not be applied twice.
            let mut client = Config::at(&config.home);
            (client.default_timeout, client.max_wait) = (config.default_timeout, config.max_wait);
            client.no_redact = config.no_redact;
            session = Session::connect("test", Link::socket(), &client).await.unwrap();
        }
        Self { system, session, config, _listener, dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A shell job in the rig's directory, in which `gate NAME` blocks until [`Self::open`].
    pub fn gated(&self, script: &str) -> JobSpec {
        let gate = "gate() { until [ -e \"$1\" ]; do sleep 0.01; done; }";
        JobSpec::shell(format!("{gate}; {script}")).cwd(self.dir.path())
    }

    pub fn open(&self, gate: &str) {
        std::fs::write(self.path(gate), "").unwrap();
    }

    /// Runs a job to the end of its command, or to its first prompt.
    pub async fn finish(&self, spec: impl Into<JobSpec>) -> Report {
        self.run(spec, long()).await.unwrap()
    }

    /// Runs a job until it reads its input without a prompt. macOS cannot see that on a terminal.
    pub async fn reading(&self, spec: impl Into<JobSpec>) -> Report {
        self.run(spec, until_it_reads()).await.unwrap()
    }

    /// Runs a job until it prints `ready`.
    pub async fn ready(&self, spec: impl Into<JobSpec>) -> Report {
        let report = self.run(spec, long().until("ready")).await.unwrap();
        assert_eq!(report.reason, Some(Reason::Pattern), "{report:?}");
        report
    }

    /// The pid that a job or its leftover prints as its only line.
    pub async fn printed_pid(&self, job: JobId) -> u32 {
        let line = async || self.read(job, Read::tail(1)).await.unwrap().text.output;
        eventually(async || line().await.ends_with('\n')).await;
        pids(&line().await)[0]
    }

    pub async fn has_written(&self, job: JobId, bytes: u64) {
        eventually(async || self.status(job).await.unwrap().bytes >= bytes).await;
    }

    /// All of a job's cleaned text from `from`, page by page.
    pub async fn pages(&self, job: JobId, mut from: Cursor, max_bytes: usize) -> String {
        let mut all = String::new();
        loop {
            let page = self.read(job, Read::page(from).max_bytes(max_bytes)).await.unwrap().text;
            assert!(page.output.len() <= max_bytes && page.omitted.is_none());
            all.push_str(&page.output);
            from = page.cursor;
            if !page.more {
                return all;
            }
        }
    }
}

pub fn long() -> Wait {
    Wait::up_to(LONG)
}

/// A wait for a job that will read without a prompt.
pub fn until_it_reads() -> Wait {
    if cfg!(target_os = "macos") { long().until_quiet(ms(1000)) } else { long() }
}

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A job in which the fixture program takes these steps.
pub fn steps(steps: &[&str]) -> JobSpec {
    // A cross build gives a path without a drive.
    let program = std::path::absolute(env!("CARGO_BIN_EXE_misbehave")).unwrap();
    JobSpec::argv([program].into_iter().chain(steps.iter().map(PathBuf::from)))
}

pub fn pty(spec: impl Into<JobSpec>) -> JobSpec {
    spec.into().pty(Size::default())
}

pub fn key(name: &str) -> Input {
    Input::default().key(name.parse().unwrap())
}

/// What `seq` prints.
pub fn seq(last: u64) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(ms(5)).await;
    }
}

/// The numbers that a job printed.
pub fn pids(output: &str) -> Vec<u32> {
    let pids: Vec<u32> = output.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(!pids.is_empty(), "no pid in {output:?}");
    pids
}

pub fn is_alive(pid: &u32) -> bool {
    state(*pid).is_some()
}

pub fn bytes_under(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

#[track_caller]
pub fn assert_error<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind, kind, "{error}");
    assert!(words.iter().all(|word| error.message.contains(word)), "{error}");
}

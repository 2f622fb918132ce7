//! A temporary home, and the processes that a test starts around it.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::{Command, Output, Stdio};
use std::task::Poll;
use std::time::Duration;

use jobwarden::{Config, JobInfo, Link, List, Session, Wait};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_jobwarden");
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Site {
    pub dir: TempDir,
    pub config: Config,
}

impl Site {
    pub fn new() -> Self {
        Self::with_home("home")
    }

    pub fn with_home(home: impl AsRef<Path>) -> Self {
        let dir = crate::scratch::tempdir().unwrap();
        Self { config: Config::at(dir.path().join(home)), dir }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn socket(&self, session: &str) -> PathBuf {
        self.config.home.join("sessions").join(session).join("socket")
    }

    pub async fn connect(&self, link: Link) -> Session {
        Session::connect("s", link, &self.config).await.unwrap()
    }

    pub async fn launch(&self) -> Session {
        self.connect(Link::launching(PROGRAM)).await
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(PROGRAM);
        command.arg("--home").arg(&self.config.home).args(args).env("PATH", path());
        command.stdin(Stdio::null());
        command
    }

    /// A link to this machine, whose command notes its pid, runs `script`, and then the far end.
    pub fn via(&self, script: &str) -> Link {
        let script = format!("echo $$ >> \"$0\"; {script}\nexec \"$@\"");
        let (path, links) = (format!("PATH={}", path()), self.path("links"));
        Link::via(["env", &path, "sh", "-c", &script, links.to_str().unwrap()])
    }

    /// The pids of the commands of [`Self::via`], oldest first.
    pub fn links(&self) -> Vec<i32> {
        let noted = std::fs::read_to_string(self.path("links")).unwrap_or_default();
        noted.lines().map(|line| line.parse().unwrap()).collect()
    }

    /// A shell command that waits until the test [opens](Self::open) this gate, or is over.
    pub fn gate(&self, name: &str) -> String {
        let (gate, dir) = (self.path(name), self.dir.path());
        format!("while [ ! -e {gate:?} ] && [ -e {dir:?} ]; do sleep 0.05; done")
    }

    pub fn open(&self, gate: &str) {
        std::fs::write(self.path(gate), "").unwrap();
    }
}

impl Drop for Site {
    /// Stops the detached server, also after a failure.
    fn drop(&mut self) {
        let find = async {
            let socket = tokio::net::UnixStream::connect(self.socket("s")).await.ok()?;
            socket.peer_cred().ok()?.pid().filter(|pid| *pid as u32 != std::process::id())
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        let server =
            std::thread::scope(|scope| scope.spawn(|| runtime().ok()?.block_on(find)).join());
        if let Ok(Some(pid)) = server {
            let _ = Pid::from_raw(pid).map(|pid| rustix::process::kill_process(pid, Signal::TERM));
            let began = std::time::Instant::now();
            while is_alive(pid) && began.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

/// A `PATH` that finds the program under test first.
pub fn path() -> String {
    let dir = Path::new(PROGRAM).parent().unwrap();
    format!("{}:{}", dir.display(), std::env::var("PATH").unwrap())
}

pub fn long() -> Wait {
    Wait::up_to(PATIENCE).ignore_input()
}

pub async fn output_of(session: &Session, command: &str) -> String {
    session.run(command, long()).await.unwrap().output().trim_end().into()
}

pub async fn server_pid(session: &Session) -> i32 {
    output_of(session, "echo $PPID").await.parse().unwrap()
}

pub async fn jobs(session: &Session) -> Vec<JobInfo> {
    session.list(List::default()).await.unwrap().jobs
}

/// Runs a command to its end without blocking the runtime, which may be serving it.
pub async fn finish(mut command: Command) -> Output {
    tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap()
}

/// Polls a call once, which sends its request.
pub async fn in_flight<F: Future>(call: F) -> Pin<Box<F>> {
    let mut call = Box::pin(call);
    let first = std::future::poll_fn(|cx| Poll::Ready(call.as_mut().poll(cx))).await;
    assert!(first.is_pending());
    call
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap_or_else(|_| panic!("never: {what}"));
}

pub fn signal(pid: i32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// Until one thread has acted on STOP, the others run on and may answer a call.
pub async fn suspend(pid: i32) {
    signal(pid, Signal::STOP);
    until("it has stopped", async || crate::state::state(pid as u32) == Some('T')).await;
}

/// A zombie counts as gone, since an orphan's reaper is not the test's to hurry.
pub fn is_alive(pid: i32) -> bool {
    crate::state::state(pid as u32).is_some()
}

pub async fn gone(pid: i32) {
    until("the process ends", async || !is_alive(pid)).await;
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in {text:?}");
}

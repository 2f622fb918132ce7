//! The two kinds of host: a process of its own that a test can kill, and the test's own process.

use std::io::{BufRead, BufReader, Write};
#[cfg(unix)]
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use jobwarden::{
    Config, Containment, Input, JobId, JobInfo, JobSpec, JobSystem, Report, Result, Session, Wait,
};
#[cfg(target_os = "linux")]
use rustix::process::{Pid, Signal};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

#[cfg(target_os = "linux")]
use crate::processes::Process;

pub const MISBEHAVE: &str = env!("CARGO_BIN_EXE_misbehave");

/// The session that a [`Host`] serves.
pub const SESSION: &str = "hosted";

/// Waits for a condition, and fails the test if a minute is not enough.
#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn temp() -> TempDir {
    tempfile::tempdir().unwrap()
}

pub fn to_the_end() -> Wait {
    Wait::secs(60).ignore_input()
}

pub fn at_once() -> Wait {
    Wait::up_to(Duration::ZERO).peek()
}

#[cfg(target_os = "linux")]
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Opens the home in this process.
pub async fn open(home: impl AsRef<Path>) -> (JobSystem, Session) {
    let system = JobSystem::open(Config::at(home.as_ref())).await.unwrap();
    let session = system.session(SESSION).await.unwrap();
    (system, session)
}

pub async fn start(session: &Session, spec: JobSpec) -> JobInfo {
    session.run(spec, at_once()).await.unwrap().job
}

/// `misbehave host`, in a process group of its own.
pub struct Host {
    pub containment: Containment,
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Host {
    pub fn at(home: impl AsRef<Path>) -> Self {
        Self::after("", home)
    }

    /// A host that first takes these steps.
    pub fn after(steps: &str, home: impl AsRef<Path>) -> Self {
        let mut command = Command::new(MISBEHAVE);
        command.args(steps.split_whitespace()).arg("host").arg(home.as_ref());
        #[cfg(unix)]
        if !steps.contains("setsid") {
            command.process_group(0);
        }
        Self::spawn(&mut command)
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut host = Self { containment: Containment::Tag, child, answers };
        host.containment = host.answer().unwrap();
        host
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn run(&mut self, spec: impl Into<JobSpec>, wait: Wait) -> Result<Report> {
        self.call("run", json!([spec.into(), wait]))
    }

    #[track_caller]
    pub fn start(&mut self, spec: impl Into<JobSpec>) -> JobInfo {
        self.run(spec, at_once()).unwrap().job
    }

    /// What a command prints.
    #[track_caller]
    pub fn output(&mut self, spec: impl Into<JobSpec>) -> String {
        self.run(spec, to_the_end()).unwrap().text.output
    }

    pub fn wait(&mut self, job: JobId, wait: Wait) -> Report {
        self.call("wait", json!([job, wait])).unwrap()
    }

    pub fn send(&mut self, job: JobId, input: Input, wait: Wait) -> Report {
        self.call("send", json!([job, input, wait])).unwrap()
    }

    pub fn try_send(&mut self, job: JobId, input: Input) -> Result<Report> {
        self.call("send", json!([job, input, at_once()]))
    }

    pub fn kill(&mut self, job: JobId) -> Report {
        self.call("kill", json!(job)).unwrap()
    }

    /// Has the running host take steps, such as lowering a limit.
    pub fn perform(&mut self, steps: &str) {
        self.call("steps", steps.split_whitespace().collect()).unwrap()
    }

    pub fn tag(&mut self) -> String {
        self.output(JobSpec::shell("echo $JOBWARDEN_JOB").cwd("/"))
    }

    #[cfg(target_os = "linux")]
    pub fn watchdog(&mut self) -> Process {
        Process::watchdog(&self.tag())
    }

    /// Signals the host, and returns when it has died of that.
    #[cfg(target_os = "linux")]
    pub fn die_of(&mut self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.await_death(signal);
    }

    #[cfg(target_os = "linux")]
    pub fn die_with_group(&mut self, signal: Signal) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), signal).unwrap();
        self.await_death(signal);
    }

    /// Kills the host where its watchdog can do nothing about it.
    #[cfg(target_os = "linux")]
    pub fn die_unwatched(&mut self) {
        let watchdog = self.watchdog();
        watchdog.signal(Signal::STOP);
        self.die_of(Signal::KILL);
        watchdog.kill();
    }

    /// Has the host shut its system down and exit.
    pub fn finish(mut self) {
        self.child.stdin.take();
        assert!(until("the host has exited", || self.child.try_wait().unwrap()).success());
    }

    #[cfg(target_os = "linux")]
    fn await_death(&mut self, signal: Signal) {
        use std::os::unix::process::ExitStatusExt;
        let status = until("the host has died", || self.child.try_wait().unwrap());
        assert_eq!(status.signal(), Some(signal.as_raw()));
    }

    pub fn call<T: DeserializeOwned>(&mut self, verb: &str, argument: Value) -> Result<T> {
        let line = format!("{}\n", json!([verb, argument]));
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        self.answer()
    }

    fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        assert_ne!(self.answers.read_line(&mut line).unwrap(), 0, "the host has died");
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

//! A home of a test's own, and the program run against it.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_jobwarden");
pub const MISBEHAVE: &str = env!("CARGO_BIN_EXE_misbehave");
/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it stops every session in it.
pub struct Home(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The program while it runs. Dropping it kills it.
pub struct Running {
    pub child: Child,
    pub stdout: Option<BufReader<ChildStdout>>,
}

impl Home {
    pub fn new() -> Self {
        Self(crate::scratch::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Any program, in this home's directory and with none of the developer's settings.
    pub fn other(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path()).stdin(Stdio::null()).env_clear();
        command
            .envs(["PATH", "HOME"].map(|name| (name, std::env::var_os(name).unwrap_or_default())));
        command.env("JOBWARDEN_HOME", self.path().join("home"));
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.other(PROGRAM, args)
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{args:?}: {ran:?}");
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&args[..1], &["--json"], &args[1..]].concat())).unwrap()
    }

    /// Starts a job, and gives its id.
    #[track_caller]
    pub fn start(&self, args: &[&str]) -> String {
        self.ok(&[&["start"], args].concat()).trim_end().into()
    }

    /// Starts a job, and gives its id once it has ended.
    pub fn finish(&self, args: &[&str]) -> String {
        let job = self.start(args);
        self.run(&["wait", &job]);
        job
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::of(self.command(args).stdin(Stdio::piped()))
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.run(&["stop", "--all"]);
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Running {
    pub fn of(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stdout: child.stdout.take().map(BufReader::new), child }
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn line(&mut self) -> String {
        self.stdout.as_mut().unwrap().lines().next().expect("stdout has ended").unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its exit code and stderr. Stdin stays open, and stdout unread.
    pub fn end(&mut self) -> (i32, String) {
        eventually("the program exits", || self.child.try_wait().unwrap().is_some());
        let stderr = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        (self.child.wait().unwrap().code().unwrap(), stderr)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "this never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A zombie that nobody has reaped yet is not alive.
pub fn is_alive(pid: impl ToString) -> bool {
    crate::state::state(pid.to_string().trim().parse().unwrap()).is_some()
}

//! A scripted session, for a host's own tests. It needs the feature `testing`.
//!
//! Only the processes are faked. Waits, cursors, timeouts, events, the policy and the tools are the
//! real ones, and under tokio's paused clock an hour's timeout takes no time.
//!
//! ```
//! # use jobwarden_actors::testing::{Script, Steps};
//! # use jobwarden_actors::Config;
//! # use jobwarden_core::Wait;
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> jobwarden_core::Result<()> {
//! let script = Script::new()
//!     .on("npm test", Steps::new().stderr("1 failed\n").exit(1))
//!     .on("npm test", Steps::new().stdout("3 passed\n").exit(0));
//! let scripted = script.open(Config::default()).await?;
//! let session = scripted.system().session("agent").await?;
//! assert!(!session.run("npm test", Wait::secs(60)).await?.success());
//! assert_eq!(session.run("npm test -- --watch=false", Wait::secs(60)).await?.output(), "3 passed\n");
//! assert_eq!(scripted.runs()[1].command, "npm test -- --watch=false");
//! # Ok(()) }
//! ```

mod steps;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jobwarden_core::{ErrorKind, Result, Signal};
use jobwarden_process::fake::{Director, FakePlatform, FakeProcess};
use jobwarden_process::pool::locked;
use jobwarden_process::{Platform, Program};
pub use steps::Steps;
use tempfile::TempDir;

use crate::{Config, JobSystem, blocking};

/// What each command does. A command that it does not know fails to start, and nothing ever runs.
#[derive(Debug, Clone, Default)]
pub struct Script {
    rules: Vec<(String, Steps)>,
}

impl Script {
    /// A script that knows no command.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has a command that begins with `prefix` take these steps. The first prefix that fits counts.
    /// Steps for the same prefix are used in turn, and the last of them from then on.
    pub fn on(mut self, prefix: impl Into<String>, steps: Steps) -> Self {
        self.rules.push((prefix.into(), steps));
        self
    }

    /// Opens a system that follows this script. It has a temporary home in place of `config`'s.
    ///
    /// # Errors
    ///
    /// Those of [`JobSystem::open`].
    pub async fn open(self, config: Config) -> Result<Scripted<JobSystem>> {
        let Scripted { system, runs, home } = self.prepare(config)?;
        Ok(Scripted { system: system.await?, runs, home })
    }

    /// Like [`open`](Self::open), for a host of the [`blocking`] handles.
    pub fn open_blocking(self, config: Config) -> Result<Scripted<blocking::JobSystem>> {
        let Scripted { system, runs, home } = self.prepare(config)?;
        Ok(Scripted { system: blocking::JobSystem::open_with(system)?, runs, home })
    }

    fn prepare(
        self,
        mut config: Config,
    ) -> Result<Scripted<impl Future<Output = Result<JobSystem>> + Send>> {
        let home = tempfile::tempdir().map_err(|error| {
            let message = format!("a temporary home cannot be made: {error}; set TMPDIR");
            ErrorKind::Storage.error(message).caused_by(&error)
        })?;
        config.home = home.path().into();
        let runs = Arc::<Mutex<Vec<Run>>>::default();
        let player = Player { rules: Mutex::new(self.rules), runs: runs.clone() };
        let platform: Arc<dyn Platform> = Arc::new(FakePlatform::directed_by(player));
        Ok(Scripted { system: JobSystem::open_on(config, || Ok(platform)), runs, home })
    }
}

/// A system whose jobs follow a [`Script`]. Dropping it removes its home.
#[derive(Debug)]
pub struct Scripted<System> {
    system: System,
    runs: Arc<Mutex<Vec<Run>>>,
    home: TempDir,
}

impl<System> Scripted<System> {
    /// The system, to hand to the code under test or to take a session from.
    pub fn system(&self) -> &System {
        &self.system
    }

    /// The commands that have started, in order.
    pub fn runs(&self) -> Vec<Run> {
        locked(&self.runs).clone()
    }
}

/// A command that a scripted system has started.
#[derive(Clone)]
#[non_exhaustive]
pub struct Run {
    /// Its command line, after the policy.
    pub command: String,
    /// Its directory, which need not exist.
    pub cwd: PathBuf,
    /// Its whole environment.
    pub env: BTreeMap<OsString, OsString>,
    process: FakeProcess,
}

impl Run {
    /// All that it has been sent so far.
    pub fn input(&self) -> Vec<u8> {
        self.process.input()
    }

    /// The signals that it has got so far.
    pub fn signals(&self) -> Vec<Signal> {
        self.process.signals()
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, cwd, .. } = self;
        f.debug_struct("Run").field("command", command).field("cwd", cwd).finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct Player {
    rules: Mutex<Vec<(String, Steps)>>,
    runs: Arc<Mutex<Vec<Run>>>,
}

impl Player {
    fn steps_for(&self, command: &str) -> Option<Steps> {
        let mut rules = locked(&self.rules);
        let at = rules.iter().position(|(prefix, _)| command.starts_with(prefix.as_str()))?;
        let has_successor = rules[at + 1..].iter().any(|(prefix, _)| *prefix == rules[at].0);
        Some(if has_successor { rules.remove(at).1 } else { rules[at].1.clone() })
    }
}

impl Director for Player {
    fn start(&self, program: &Program, process: FakeProcess) -> Result<()> {
        let command = program.command.line();
        let steps = self.steps_for(&command).ok_or_else(|| {
            ErrorKind::SpawnFailed
                .error(format!("the script has no steps for {command:?}: add them with Script::on"))
        })?;
        steps.play(process.clone(), program.stdio);
        let (cwd, env) = (program.cwd.clone(), program.env.iter().cloned().collect());
        locked(&self.runs).push(Run { command, cwd, env, process });
        Ok(())
    }
}

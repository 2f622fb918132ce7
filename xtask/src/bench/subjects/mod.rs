//! The things that are measured, behind one interface. All run their scripts with `/bin/sh`.

mod codex;
mod commander;
mod floor;
mod library;
mod mcp;
mod pueue;
mod rpc;
mod tmux;

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};
pub use library::Library;
pub use mcp::Mcp;
pub use pueue::Pueue;

use super::Bench;

pub const PATH: &str = "/usr/bin:/bin";

pub trait Subject {
    /// Starts a script, waits for it, checks that it exited with 0, and fetches its output.
    fn run(&mut self, script: &str) -> Result<String>;

    /// Starts a script and gives its id.
    fn start(&mut self, script: &str) -> Result<String>;

    /// Waits for output of that job that has a whole line, and gives what is new.
    fn next_output(&mut self, job: &str) -> Result<String>;

    /// Kills a job, and returns when the subject says that it has ended.
    fn kill(&mut self, job: &str) -> Result<()>;

    /// Runs a script that prints much, and returns when the subject knows that it has ended.
    fn flood(&mut self, script: &str) -> Result<String>;

    /// All that can be read back of a flood.
    fn readable(&mut self, job: &str) -> Result<Vec<u8>>;

    /// The process that manages the jobs, if that is not this one.
    fn manager(&mut self) -> Option<&mut Child> {
        None
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Floor,
    Library,
    Threaded,
    Sandboxed,
    Mcp,
    Codex,
    Commander,
    Pueue,
    Tmux,
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::Floor,
        Self::Library,
        Self::Threaded,
        Self::Sandboxed,
        Self::Mcp,
        Self::Codex,
        Self::Commander,
        Self::Pueue,
        Self::Tmux,
    ];
    pub const PEERS: [Self; 4] = [Self::Codex, Self::Commander, Self::Pueue, Self::Tmux];

    pub fn program(self, bench: &Bench) -> Option<PathBuf> {
        let path = match self {
            Self::Floor | Self::Library | Self::Threaded | Self::Mcp => {
                return Some(bench.program.clone());
            }
            Self::Sandboxed => {
                return Path::new("/usr/bin/bwrap").exists().then(|| bench.program.clone());
            }
            Self::Codex => {
                "node_modules/@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex"
            }
            Self::Commander => "node_modules/@wonderwhy-er/desktop-commander/dist/index.js",
            Self::Pueue => "conda/bin/pueue",
            Self::Tmux => "conda/bin/tmux",
        };
        Some(bench.peers.as_ref()?.join(path)).filter(|path| path.exists())
    }

    pub fn is_installed(self, bench: &Bench) -> bool {
        self.program(bench).is_some()
    }

    /// Launches it in a new home, and returns when it takes work.
    pub fn open(self, bench: &Bench) -> Result<Box<dyn Subject>> {
        let (program, home) = (self.program(bench).context("not installed")?, bench.home()?);
        Ok(match self {
            Self::Floor => Box::new(floor::Floor::new(home)),
            Self::Library | Self::Threaded => {
                Box::new(Library::open(&home, self == Self::Threaded)?)
            }
            Self::Sandboxed => Box::new(Library::open(&home, false)?.sandboxed(&program, &home)),
            Self::Mcp => Box::new(Mcp::open(&program, &home)?),
            Self::Codex => Box::new(codex::Codex::open(&program, home)?),
            Self::Commander => {
                let node = bench.peers.clone().unwrap_or_default().join("conda/bin/node");
                Box::new(commander::Commander::open(&node, &program, &home)?)
            }
            Self::Pueue => Box::new(pueue::Pueue::open(program, &home)?),
            Self::Tmux => Box::new(tmux::Tmux::open(program, &home)?),
        })
    }
}

impl Bench {
    pub fn home(&self) -> Result<PathBuf> {
        Ok(tempfile::tempdir_in(self.scratch.path())?.keep())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Floor => "floor",
            Self::Library => "library",
            Self::Threaded => "library, multi-thread runtime",
            Self::Sandboxed => "library, through a worker",
            Self::Mcp => "jobwarden mcp",
            Self::Codex => "Codex exec server",
            Self::Commander => "Desktop Commander",
            Self::Pueue => "pueue",
            Self::Tmux => "tmux",
        })
    }
}

/// A manager's command, with a scratch home and the same small environment for all.
pub fn managed(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).env("HOME", home).current_dir(home);
    command
}

/// Ends its process when it is dropped.
struct Manager(Child);

impl Drop for Manager {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn stdout_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Tries again every 5 ms, for peers that have no event to wait on.
pub fn poll<T>(mut ready: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = std::time::Instant::now();
    loop {
        if let Some(value) = ready()? {
            return Ok(value);
        }
        ensure!(began.elapsed().as_secs() < 300, "nothing happened for five minutes");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

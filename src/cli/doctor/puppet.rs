//! The other side of `doctor`'s trials. jobwarden plays their jobs itself, so they need no shell
//! and no other program, and are the same on every system.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::Subcommand;
use jobwarden::{Config, Containment, JobSpec, JobSystem, Wait};

use crate::cli::exit::{Failure, Outcome, SUCCESS};

/// The hidden command that plays a [`Part`].
pub const COMMAND: &str = "doctor-puppet";
pub const QUESTION: &str = "name: ";
pub const GREETING: &str = "hello, ";
/// What a daemon's starter prints once the daemon holds its lock.
pub const READY: &str = "ready";
/// No part stays longer, so that a trial that fails leaves nothing for long.
const LIFETIME: Duration = Duration::from_secs(120);

#[derive(Debug, Subcommand)]
pub enum Part {
    /// Ask a question on a terminal, and greet the answer
    Ask,
    /// Listen on a port of the loopback address
    Listen { port: u16 },
    /// Start a daemon, and exit
    Leave {
        lock: PathBuf,
        /// Give it no environment
        #[arg(long)]
        bare: bool,
    },
    /// Hold a lock on a file, which shows from outside whether this process lives
    Daemon { lock: PathBuf },
    /// Run a job that leaves a daemon, and wait to be killed
    Host { store: PathBuf, lock: PathBuf },
}

impl Part {
    pub async fn execute(self) -> Outcome {
        let played = match self {
            Self::Ask => ask(),
            Self::Listen { port } => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(stay_with),
            Self::Leave { lock, bare } => leave(&lock, bare),
            Self::Daemon { lock } => daemon(&lock),
            Self::Host { store, lock } => return host(&store, &lock).await,
        };
        played.map(|()| SUCCESS).map_err(Failure::of("the trial cannot be played"))
    }
}

/// A job in which this program plays the part of this name.
pub fn job(program: &Path, part: &str, arguments: &[&std::ffi::OsStr]) -> JobSpec {
    JobSpec::argv([&[program.as_os_str(), COMMAND.as_ref(), part.as_ref()], arguments].concat())
}

/// A job that leaves a daemon, which sheds all that `containment` does not need to find it.
pub fn leaving_job(program: &Path, lock: &Path, containment: Containment) -> JobSpec {
    match containment {
        Containment::Tag => job(program, "leave", &["--bare".as_ref(), lock.as_os_str()]),
        _ => job(program, "leave", &[lock.as_os_str()]),
    }
}

/// How this system contains jobs, which any job of it tells.
pub async fn containment(
    session: &jobwarden::Session,
    program: &Path,
) -> jobwarden::Result<Containment> {
    let version = JobSpec::argv([program.as_os_str(), "--version".as_ref()]);
    Ok(session.run(version, Wait::up_to(LIFETIME)).await?.job.containment)
}

fn stay_with<T>(_held: T) {
    std::thread::sleep(LIFETIME);
}

fn ask() -> io::Result<()> {
    if !io::stdin().is_terminal() {
        return Err(io::Error::other("stdin is not a terminal"));
    }
    write!(io::stdout(), "{QUESTION}")?;
    io::stdout().flush()?;
    let mut name = String::new();
    io::stdin().read_line(&mut name)?;
    writeln!(io::stdout(), "{GREETING}{}", name.trim())
}

fn leave(lock: &Path, is_bare: bool) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([COMMAND, "daemon"]).arg(lock);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    if is_bare {
        // Windows loads no program properly without this one.
        command.env_clear().envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
    }
    #[cfg(windows)]
    {
        const DETACHED_PROCESS: u32 = 0x8;
        std::os::windows::process::CommandExt::creation_flags(&mut command, DETACHED_PROCESS);
    }
    let mut said = String::new();
    if let Some(output) = command.spawn()?.stdout {
        BufReader::new(output).read_line(&mut said)?;
    }
    write!(io::stdout(), "{said}")
}

fn daemon(lock: &Path) -> io::Result<()> {
    #[cfg(unix)]
    jobwarden::start_session()?;
    let file = File::create(lock)?;
    file.lock()?;
    writeln!(io::stdout(), "{READY}")?;
    stay_with(file);
    Ok(())
}

async fn host(store: &Path, lock: &Path) -> Outcome {
    let program = std::env::current_exe().map_err(Failure::of("this program cannot be found"))?;
    let system = JobSystem::open(Config::at(store)).await?;
    let session = system.new_session("doomed").await?;
    let spec = leaving_job(&program, lock, containment(&session, &program).await?);
    let report = session.run(spec, Wait::up_to(LIFETIME)).await?;
    writeln!(io::stdout(), "{}", report.output().trim()).map_err(Failure::of("stdout"))?;
    tokio::time::sleep(LIFETIME).await;
    system.shutdown().await;
    Ok(SUCCESS)
}

//! Trials of a terminal, a port, a daemon and a killed host, on this machine.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use jobwarden::{
    Config, Containment, Error, ErrorKind, Input, JobSystem, Kill, Reason, Report, Result, Session,
    Size, Wait,
};

use super::puppet::{self, COMMAND, GREETING, READY};
use super::{Finding, PATIENCE, Verdict};
use crate::cli::describe;

/// A job system of its own, in a scratch directory, with none of the person's settings.
pub struct Trials {
    system: JobSystem,
    session: Session,
    program: PathBuf,
    scratch: PathBuf,
}

impl Trials {
    pub async fn open(scratch: &Path) -> Result<Self> {
        let program = std::env::current_exe().map_err(cannot("find this program"))?;
        let scratch = std::path::absolute(scratch).map_err(cannot("find the scratch home"))?;
        let system = JobSystem::open(Config::at(&scratch)).await?;
        let session = system.new_session("trials").await?;
        Ok(Self { system, session, program, scratch })
    }

    pub async fn close(self) {
        self.system.shutdown().await;
    }

    pub async fn terminal(&self) -> Result<Finding> {
        let spec = puppet::job(&self.program, "ask", &[]).pty(Size::default());
        let asked = self.session.run(spec, Wait::up_to(PATIENCE)).await?;
        if asked.reason == Some(Reason::Exit) {
            return Ok(failed("a job could not use its terminal", &asked));
        }
        let (typed, to_the_end) =
            (Input::text("doctor").key("enter".parse()?), Wait::up_to(PATIENCE));
        let answered = self.session.send(asked.job.id, typed, to_the_end.ignore_input()).await?;
        Ok(if !answered.output().contains(&format!("{GREETING}doctor")) {
            failed("a job did not get what was typed", &answered)
        } else if asked.reason == Some(Reason::Input) {
            (Verdict::Ok, "a prompt was noticed and answered".into())
        } else {
            (Verdict::Warn, super::UNNOTICED_PROMPT.into())
        })
    }

    pub async fn port(&self) -> Result<Finding> {
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
        let Ok(address) = free else {
            return Ok((Verdict::Warn, "not tried, since nothing may listen on loopback".into()));
        };
        let port = address.port();
        let spec = puppet::job(&self.program, "listen", &[port.to_string().as_ref()]);
        let report = self.session.run(spec, Wait::up_to(PATIENCE).until_port(port)).await?;
        let answers = TcpStream::connect_timeout(&address, PATIENCE).is_ok();
        self.session.kill(report.job.id, Kill::default()).await?;
        Ok(match (report.reason, answers) {
            (Some(Reason::Port), true) => (Verdict::Ok, "a job's open port was noticed".into()),
            (_, true) => (Verdict::Fail, "a job's open port was not noticed".into()),
            (_, false) => {
                (Verdict::Warn, format!("a job's port {port} cannot be reached on loopback"))
            }
        })
    }

    /// Leaves an orphan in a session of its own, and kills its job.
    pub async fn containment(&self) -> Result<Finding> {
        let lock = self.scratch.join("killed-job.lock");
        let way = puppet::containment(&self.session, &self.program).await?;
        let spec = puppet::leaving_job(&self.program, &lock, way);
        let left = self.session.run(spec, Wait::up_to(PATIENCE)).await?;
        if !left.output().contains(READY) || !is_locked(&lock)? {
            return Ok(failed("a job could not start a daemon", &left));
        }
        self.session.kill(left.job.id, Kill::default()).await?;
        Ok(match (is_freed(&lock).await?, way) {
            (false, _) => {
                (Verdict::Fail, format!("by {}: a daemon outlived its job's kill", way.as_str()))
            }
            (true, Containment::Tag) => {
                (Verdict::Ok, "by tag: a daemon was found and ended".into())
            }
            (true, _) => (
                Verdict::Warn,
                format!(
                    "by {}: a daemon was found and ended, but one that clears its environment can escape",
                    way.as_str()
                ),
            ),
        })
    }

    /// Kills a host whose job has left such an orphan, and gives the host no time to act.
    pub async fn killed_host(&self) -> Result<Finding> {
        let (store, lock) = (self.scratch.join("doomed"), self.scratch.join("killed-host.lock"));
        let mut command = Command::new(&self.program);
        command.args([COMMAND, "host"]).args([&store, &lock]);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut host = command.spawn().map_err(cannot("start a host"))?;
        let output = host.stdout.take();
        let first_line =
            tokio::task::spawn_blocking(|| BufReader::new(output?).lines().next()?.ok());
        let said = tokio::time::timeout(3 * PATIENCE, first_line).await;
        let said = said.ok().and_then(|read| read.ok()?).unwrap_or_default();
        let had_daemon = said == READY && is_locked(&lock) == Ok(true);
        host.kill().and_then(|()| host.wait()).map_err(cannot("kill the host"))?;
        Ok(if !had_daemon {
            (Verdict::Fail, format!("a trial host could not start a daemon: {said}"))
        } else if is_freed(&lock).await? {
            (Verdict::Ok, "a job's daemon ended with its host".into())
        } else {
            let cause = "a sandbox may keep the watchdog from seeing processes";
            (Verdict::Fail, format!("a job's daemon outlived its host: {cause}"))
        })
    }
}

fn failed(what: &str, report: &Report) -> Finding {
    (
        Verdict::Fail,
        format!("{what}, and gave {}: {}", describe::state(&report.job), report.output().trim()),
    )
}

fn cannot(what: &str) -> impl FnOnce(io::Error) -> Error {
    move |error| ErrorKind::SpawnFailed.error(format!("the trial cannot {what}: {error}"))
}

fn is_locked(path: &Path) -> Result<bool> {
    match File::options().write(true).open(path).map_err(cannot("open its lock"))?.try_lock() {
        Ok(()) => Ok(false),
        Err(std::fs::TryLockError::WouldBlock) => Ok(true),
        Err(std::fs::TryLockError::Error(error)) => Err(cannot("test its lock")(error)),
    }
}

/// Whether the daemon that holds this lock ends soon. The kernel says so, and not jobwarden.
async fn is_freed(lock: &Path) -> Result<bool> {
    let began = Instant::now();
    while is_locked(lock)? {
        if began.elapsed() > PATIENCE {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(true)
}

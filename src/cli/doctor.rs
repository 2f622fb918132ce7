//! `jobwarden doctor`: tries on this machine what jobwarden promises.

use std::os::unix::fs::PermissionsExt;

use anstyle::AnsiColor;
use clap::Args;
use jobwarden::{Containment, JobSpec, JobSystem, Kill, Reason, Result, Session, Size, Wait};
use jobwarden_core::text::inert;
use rustix::process::{Resource, getrlimit};
use serde_json::json;

use super::exit::{FAILED, Outcome, SUCCESS};
use super::settings::Settings;
use super::table::{self, Cell};
use super::{describe, json, reach, setup, spinner};

/// A job holds its pipes, its log and the notice of its exit.
const FILES_PER_JOB: u64 = 6;
const PATIENCE_SECS: u64 = 10;

/// Check that jobs can be run, contained and reached here, and how clients start jobwarden
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  jobwarden doctor\n  jobwarden doctor --host build-box\n\nThe exit code is 125 if a check fails."
)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Ok,
    Warn,
    Fail,
}

type Finding = (Verdict, String);

#[derive(Default)]
struct Checks(Vec<(&'static str, Verdict, String)>);

impl Doctor {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let mut checks = Checks::default();
        spinner::during("checking", checks.run(settings)).await;
        checks.registrations(settings);
        let is_well = checks.0.iter().all(|(_, verdict, _)| *verdict != Verdict::Fail);
        let worded = checks.0.into_iter().map(|(check, verdict, detail)| match verdict {
            Verdict::Ok => (check, "ok", AnsiColor::Green, detail),
            Verdict::Warn => (check, "warn", AnsiColor::Yellow, detail),
            Verdict::Fail => (check, "fail", AnsiColor::Red, detail),
        });
        if self.json {
            let checks = worded.map(|(check, status, _, detail)| json!({ "check": check, "status": status, "detail": detail }));
            json::print(json!({ "ok": is_well, "checks": checks.collect::<Vec<_>>() }))?;
        } else {
            let rows = worded.map(|(check, status, colour, detail)| {
                vec![
                    Cell(status.into(), colour.on_default()),
                    table::heading(check),
                    inert(&detail).into(),
                ]
            });
            table::print_whole(&rows.collect::<Vec<_>>())?;
        }
        Ok(if is_well { SUCCESS } else { FAILED })
    }
}

impl Checks {
    /// Says whether the check did not fail.
    fn add(&mut self, check: &'static str, finding: Result<Finding>) -> bool {
        let (verdict, detail) = finding.unwrap_or_else(|error| (Verdict::Fail, error.message));
        self.0.push((check, verdict, detail));
        verdict != Verdict::Fail
    }

    async fn run(&mut self, settings: &Settings) {
        let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
        self.add(
            "version",
            Ok((Verdict::Ok, format!("{} on {os} {arch}", env!("CARGO_PKG_VERSION")))),
        );
        let (mut trial, mut scratch) = (settings.clone(), None);
        trial.session = None;
        if !settings.is_far() {
            if !self.add("home", home(settings).await) {
                return;
            }
            self.add("open files", Ok(open_files(settings)));
            // The trial jobs stay out of the person's history, but on the same file system.
            scratch =
                tempfile::Builder::new().prefix("doctor-").tempdir_in(settings.config().home).ok();
            trial.home = scratch.as_ref().map(|dir| dir.path().into()).or(trial.home);
        }
        match reach::hold(&trial, "doctor").await {
            Ok(held) => {
                if !settings.is_far() {
                    trial.session = Some(held.session.name().clone());
                    let reached = reach::served(&trial).await;
                    self.add(
                        "socket",
                        reached.map(|_| (Verdict::Ok, "a session can be reached".into())),
                    );
                }
                if self.add("shell", shell(&held.session).await) {
                    self.add("terminal", prompt(&held.session).await);
                    self.add("containment", containment(&held.session).await);
                }
                held.release().await;
            }
            Err(error) => _ = self.add("session", Err(error)),
        }
        drop(scratch);
    }

    /// A fault here is only a warning, since jobs run without any client.
    fn registrations(&mut self, settings: &Settings) {
        for (client, finding) in setup::check_registrations(settings) {
            match finding {
                Ok(detail) => self.0.push((client, Verdict::Ok, detail)),
                Err(detail) => self.0.push((client, Verdict::Warn, detail)),
            }
        }
    }
}

async fn home(settings: &Settings) -> Result<Finding> {
    let system = JobSystem::open(settings.config()).await?;
    system.check_home().await?;
    let (home, shown) = (system.home(), system.home().display());
    let free = rustix::fs::statvfs(home)
        .map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let mode = std::fs::metadata(home).map_or(0, |home| home.permissions().mode());
    Ok(if mode & 0o022 != 0 {
        (Verdict::Warn, format!("other users can write to {shown}: chmod 700 it"))
    } else if free < settings.config().max_store_bytes {
        (
            Verdict::Warn,
            format!("{shown} has {} free, less than --max-store-bytes", describe::size(free)),
        )
    } else {
        (Verdict::Ok, format!("{shown}, with {} free", describe::size(free)))
    })
}

fn open_files(settings: &Settings) -> Finding {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    match limit / FILES_PER_JOB {
        jobs if jobs >= settings.config().max_jobs as u64 => {
            (Verdict::Ok, format!("the limit is {limit}"))
        }
        jobs => (
            Verdict::Warn,
            format!(
                "the limit of {limit} is enough for about {jobs} jobs: raise `ulimit -Hn` for more"
            ),
        ),
    }
}

async fn shell(session: &Session) -> Result<Finding> {
    let report = session.run("echo $0 $BASH_VERSION", Wait::secs(PATIENCE_SECS)).await?;
    Ok(match (report.job.exit_code(), report.output().trim()) {
        (Some(0), "sh") => (Verdict::Warn, "there is no bash, so commands run with sh".into()),
        (Some(0), shell) => (Verdict::Ok, format!("commands run with {shell}")),
        (_, output) => {
            (Verdict::Fail, format!("a trial job gave {}: {output}", describe::state(&report.job)))
        }
    })
}

async fn prompt(session: &Session) -> Result<Finding> {
    let spec = JobSpec::sh("printf 'name: '; read name").pty(Size::default());
    let report = session.run(spec, Wait::secs(PATIENCE_SECS)).await?;
    session.kill(report.job.id, Kill::default()).await?;
    Ok(match report.reason {
        Some(Reason::Input) => (Verdict::Ok, "a terminal opens, and its prompt is noticed".into()),
        _ => {
            (Verdict::Warn, "a prompt is not noticed: waits need an --until flag or a limit".into())
        }
    })
}

/// Leaves an orphan with no environment, in a session of its own where there is `setsid`.
async fn containment(session: &Session) -> Result<Finding> {
    let script = "set -m; env -i $(command -v setsid) $(command -v sleep) 20 >/dev/null 2>&1 &";
    let job = session.start(script).await?;
    job.wait(Wait::secs(PATIENCE_SECS)).await?;
    let found = job.inspect().await?;
    let left = job.kill(Kill::default()).await?.job.leftover;
    let way = found.containment.as_str();
    Ok(match (found.containment, found.leftover, left) {
        (_, _, 1..) => (Verdict::Fail, format!("by {way}: a process outlived its kill")),
        (Containment::Tag, 1.., _) => (Verdict::Ok, "by tag: a daemon was found and ended".into()),
        _ => (Verdict::Warn, format!("by {way}: a daemon that clears its environment can escape")),
    })
}

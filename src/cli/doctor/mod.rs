//! `jobwarden doctor`: tries on this machine what jobwarden promises.

mod far;
mod finding;
pub mod puppet;
mod trials;

use std::path::Path;

use anstyle::AnsiColor;
use clap::Args;
use jobwarden::{JobSystem, Result, Session, Wait};
use jobwarden_core::text::inert;
use serde_json::json;

use self::finding::{Finding, PATIENCE, Verdict};
use self::trials::Trials;
use super::exit::{FAILED, Outcome, SUCCESS};
use super::settings::Settings;
use super::table::{self, Cell};
use super::{describe, json, reach, setup, spinner};

const UNNOTICED_PROMPT: &str = "a prompt is not noticed: waits need an --until flag or a limit";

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
            #[cfg(unix)]
            self.add("open files", Ok(open_files(settings)));
            // The trial jobs stay out of the person's history, but on the same file system.
            match tempfile::Builder::new().prefix("doctor-").tempdir_in(settings.config().home) {
                Ok(directory) => trial.home = Some(scratch.insert(directory).path().into()),
                Err(error) => {
                    let detail = format!("no scratch home can be made for them: {error}");
                    self.add("trials", Ok((Verdict::Fail, detail)));
                }
            }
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
                if self.add("shell", shell(&held.session).await) && settings.is_far() {
                    self.add("terminal", far::terminal(&held.session).await);
                    self.add("containment", far::containment(&held.session).await);
                }
                held.release().await;
            }
            Err(error) => _ = self.add("session", Err(error)),
        }
        if let Some(scratch) = scratch {
            self.try_jobs(scratch.path()).await;
        }
    }

    async fn try_jobs(&mut self, scratch: &Path) {
        match Trials::open(scratch).await {
            Ok(trials) => {
                self.add("terminal", trials.terminal().await);
                self.add("port", trials.port().await);
                self.add("containment", trials.containment().await);
                self.add("killed host", trials.killed_host().await);
                trials.close().await;
            }
            Err(error) => _ = self.add("trials", Err(error)),
        }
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
    let home = system.home();
    let shown = home.display();
    // Windows has access lists and no modes, and the standard library does not ask it for free space.
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if home.metadata().is_ok_and(|home| home.permissions().mode() & 0o022 != 0) {
            return Ok((Verdict::Warn, format!("other users can write to {shown}: chmod 700 it")));
        }
        if let Ok(disk) = rustix::fs::statvfs(home) {
            let bytes = disk.f_bavail.saturating_mul(disk.f_frsize);
            let free = describe::size(bytes);
            return Ok(if bytes < settings.config().max_store_bytes {
                (Verdict::Warn, format!("{shown} has {free} free, less than --max-store-bytes"))
            } else {
                (Verdict::Ok, format!("{shown}, with {free} free"))
            });
        }
    }
    Ok((Verdict::Ok, shown.to_string()))
}

#[cfg(unix)]
fn open_files(settings: &Settings) -> Finding {
    use rustix::process::{Resource, getrlimit};

    /// A job holds its pipes, its log and the notice of its exit.
    const FILES_PER_JOB: u64 = 6;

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
    // Both kinds of shell take this, and each has only its own of these variables.
    let script = r#"echo "$0 $BASH_VERSION$ShellId""#;
    let report = session.run(script, Wait::up_to(PATIENCE)).await?;
    Ok(match (report.job.exit_code(), report.output().trim()) {
        (Some(0), "sh") => (Verdict::Warn, "there is no bash, so commands run with sh".into()),
        (Some(0), "") => (Verdict::Fail, "a trial job's shell printed nothing".into()),
        (Some(0), shell) => (Verdict::Ok, format!("commands run with {shell}")),
        (_, output) => {
            (Verdict::Fail, format!("a trial job gave {}: {output}", describe::state(&report.job)))
        }
    })
}

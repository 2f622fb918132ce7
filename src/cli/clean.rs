//! `jobwarden clean`: frees the disk.

use std::time::Duration;

use clap::Args;
use jobwarden::JobSystem;
use serde_json::json;

use super::exit::{Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::{describe, json, output};

/// Remove the logs and records of jobs that ended more than --keep ago
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  jobwarden clean --keep 1d\n  jobwarden clean --all")]
pub struct Clean {
    /// Remove every ended job; live ones are never touched
    #[arg(short, long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Clean {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        if settings.is_far() {
            return Err(Failure::usage(
                "clean works on this machine's home only: run it on the other one, without --host or --via",
            ));
        }
        let config = settings.config();
        let keep = if self.all { Duration::ZERO } else { config.keep };
        let cleaned = JobSystem::open(config).await?.clean(keep).await?;
        let (jobs, freed, kept) = (cleaned.jobs, cleaned.freed_bytes, cleaned.kept_bytes);
        if self.json {
            json::print(json!({ "jobs": jobs, "freed_bytes": freed, "kept_bytes": kept }))?;
        } else {
            let (jobs, freed, kept) = (
                describe::count(jobs as usize, "job"),
                describe::size(freed),
                describe::size(kept),
            );
            output::print(format!("removed {jobs} and freed {freed}; {kept} is kept\n"))?;
        }
        Ok(SUCCESS)
    }
}

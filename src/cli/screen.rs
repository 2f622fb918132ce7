//! `jobwarden screen`: what a terminal job shows.

use clap::Args;
use jobwarden::Read;

use super::exit::{Outcome, SUCCESS};
use super::settings::Settings;
use super::{json, lookup, output};

/// Print the screen of a job that runs on a terminal
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  jobwarden screen \"$(jobwarden start --pty --until-quiet 1s top)\""
)]
pub struct Screen {
    /// An id, a name or a uuid
    job: String,
    /// Print the fields of job_read
    #[arg(long)]
    json: bool,
}

impl Screen {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let report = lookup::job(settings, &self.job).await?.read(Read::screen().peek()).await?;
        match &report.screen {
            _ if self.json => json::print(json::report(&report))?,
            Some(screen) => output::print(output::as_lines(&screen.text))?,
            None => output::note(format!(
                "the screen of {0} was not kept: try `jobwarden logs {0}`",
                report.job.id
            )),
        }
        Ok(SUCCESS)
    }
}

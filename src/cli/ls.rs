//! `jobwarden ls`: the jobs of every live session.

use clap::Args;
use jobwarden::{JobInfo, List, Listing, Result, Session};
use serde_json::json;

use super::exit::{FAILED, Failure, Outcome, SUCCESS};
use super::settings::Settings;
use super::table::{self, Cell};
use super::{describe, json, lookup, output, reach};

const HISTORY_PAGE: usize = 1000;

const EXAMPLES: &str = "\
Examples:
  jobwarden ls
  jobwarden ls --session agent --all
  jobwarden ls --json | jq -r '.jobs[] | select(.waiting_for_input) | .job'";

/// List live jobs and the last ended ones, of every live session
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct Ls {
    /// The whole history, ended sessions included
    #[arg(short, long)]
    all: bool,
    /// Print only the ids
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,
    /// Print the fields of job_list
    #[arg(long)]
    json: bool,
}

impl Ls {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let (mut jobs, mut code) = (Vec::new(), SUCCESS);
        for listing in self.listings(settings).await? {
            match listing {
                Ok(listing) => {
                    listing.damaged.iter().for_each(output::note);
                    jobs.extend(listing.jobs);
                }
                Err(error) if settings.session.is_some() => code = Failure::from(error).report(),
                // One session that is just ending does not fail a view of all.
                Err(error) => output::note(error.message),
            }
        }
        jobs.sort_by_key(|job| job.id);
        if self.json {
            json::print(json!({ "jobs": jobs.iter().map(json::row).collect::<Vec<_>>() }))?;
        } else if self.quiet {
            output::print(jobs.iter().map(|job| format!("{}\n", job.id)).collect::<String>())?;
        } else if jobs.is_empty() && reach::is_any_left_out() {
            code = FAILED;
        } else if jobs.is_empty() {
            output::note(if self.all {
                "no jobs"
            } else {
                "no jobs; --all shows those of ended sessions too"
            });
        } else {
            let headings =
                ["JOB", "NAME", "SESSION", "STATUS", "AGE", "RUNTIME", "PORTS", "COMMAND"];
            table::print(headings, jobs.iter().map(row).collect())?;
        }
        Ok(code)
    }

    async fn listings(&self, settings: &Settings) -> Result<Vec<Result<Listing>>> {
        let sessions = lookup::in_view(settings).await?;
        if !self.all {
            return Ok(lookup::listings(&sessions).await);
        }
        let mut listings = Vec::new();
        for session in &sessions {
            listings.push(history(session).await);
        }
        if settings.session.is_none() {
            // One at a time: there may be more of them than open files.
            for name in lookup::others(settings, &sessions).await? {
                listings.push(
                    async { history(&reach::existing(settings, name.as_str()).await?).await }.await,
                );
            }
        }
        Ok(listings)
    }
}

async fn history(session: &Session) -> Result<Listing> {
    let mut whole = Listing::default();
    loop {
        let page = session.list(List::history(whole.next, HISTORY_PAGE).usage()).await?;
        whole.jobs.extend(page.jobs);
        whole.damaged.extend(page.damaged);
        whole.next = page.next;
        if whole.next.is_none() {
            return Ok(whole);
        }
    }
}

fn row(job: &JobInfo) -> [Cell; 8] {
    [
        job.id.into(),
        describe::name(job).into(),
        (&job.session).into(),
        Cell(describe::state(job), describe::style(job)),
        describe::age(job).into(),
        job.ended_at.map(|_| describe::duration(job.runtime)).unwrap_or_default().into(),
        describe::ports(job).into(),
        describe::command(job).into(),
    ]
}

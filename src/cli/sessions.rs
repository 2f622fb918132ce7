//! `jobwarden sessions`: who owns jobs.

use anstyle::AnsiColor;
use clap::Args;
use jobwarden::{JobInfo, List, SessionName};
use serde_json::{Value, json};

use super::exit::{FAILED, Outcome, SUCCESS};
use super::settings::Settings;
use super::table::{self, Cell};
use super::{describe, json, lookup, output, reach};

/// List the live sessions
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  jobwarden sessions --all\n  jobwarden ls --session mcp-5f0c9a1e"
)]
pub struct Sessions {
    /// Also those that have ended, whose history can still be read
    #[arg(short, long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Summary {
    name: SessionName,
    live: bool,
    running: usize,
    newest: Option<JobInfo>,
}

impl Sessions {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let live = reach::live(settings).await?;
        let ended = lookup::others(settings, &live).await?;
        let mut summaries = Vec::new();
        let mut add = |name: &SessionName, live, listing: jobwarden::Result<jobwarden::Listing>| {
            let mut jobs =
                listing.inspect_err(|error| output::note(&error.message)).unwrap_or_default().jobs;
            let running = jobs.iter().filter(|job| job.is_alive()).count();
            summaries.push(Summary { name: name.clone(), live, running, newest: jobs.pop() });
        };
        for (session, listing) in live.iter().zip(lookup::listings(&live).await) {
            add(session.name(), true, listing);
        }
        for name in ended.iter().filter(|_| self.all) {
            let listing = async {
                reach::existing(settings, name.as_str()).await?.list(List::default()).await
            };
            add(name, false, listing.await);
        }
        summaries.sort_by_key(|session| (session.live, session.newest.as_ref().map(|job| job.id)));

        if self.json {
            json::print(
                json!({ "sessions": summaries.iter().map(Summary::fields).collect::<Vec<_>>() }),
            )?;
        } else if summaries.is_empty() && reach::is_any_left_out() {
            return Ok(FAILED);
        } else if summaries.is_empty() {
            let ended = describe::count(ended.len(), "ended one");
            output::note(if self.all {
                "no sessions".into()
            } else {
                format!("no live sessions; --all shows {ended}")
            });
        } else {
            table::print(
                ["SESSION", "STATE", "RUNNING", "NEWEST JOB"],
                summaries.iter().map(Summary::row).collect(),
            )?;
        }
        Ok(SUCCESS)
    }
}

impl Summary {
    fn fields(&self) -> Value {
        let mut fields =
            json!({ "session": self.name.as_str(), "live": self.live, "running": self.running });
        if let Some(job) = &self.newest {
            fields["newest_job"] = job.id.to_string().into();
        }
        fields
    }

    fn row(&self) -> [Cell; 4] {
        let state = if self.live {
            Cell("live".into(), AnsiColor::Green.on_default())
        } else {
            "ended".into()
        };
        let newest = |job: &JobInfo| {
            format!("{}, {} ago: {}", job.id, describe::age(job), describe::command(job))
        };
        [
            (&self.name).into(),
            state,
            self.running.into(),
            self.newest.as_ref().map(newest).unwrap_or_default().into(),
        ]
    }
}

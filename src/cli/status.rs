//! `jobwarden status`: all that is known about one job.

use chrono::{DateTime, Local, Utc};
use clap::Args;
use jobwarden::JobInfo;
use jobwarden_core::text::inert;

use super::exit::{Outcome, SUCCESS};
use super::settings::Settings;
use super::table::{self, Cell};
use super::{describe, json, lookup};

/// Describe a job: its state, processes, ports and log
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  jobwarden status web\n  jobwarden status j3 --json | jq .ports"
)]
pub struct Status {
    /// An id, a name or a uuid
    job: String,
    /// Print the job's full record
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn execute(self, settings: &Settings) -> Outcome {
        let job = lookup::job(settings, &self.job).await?.inspect().await?;
        if self.json {
            json::print(json::record(&job))?
        } else {
            table::print_whole(&rows(&job))?
        }
        Ok(SUCCESS)
    }
}

fn rows(job: &JobInfo) -> Vec<Vec<Cell>> {
    let time = |at: DateTime<Utc>| at.with_timezone(&Local).format("%F %T %:z").to_string();
    let (bytes, unread) = (describe::size(job.bytes), describe::size(job.unread_bytes()));
    let facts = [
        ("job", Some(describe::label(job))),
        ("status", Some(describe::state(job))),
        ("was ready", (job.ready && job.status.has_ended()).then(|| "yes".into())),
        ("signal", job.signal().map(|signal| signal.to_string())),
        ("detail", job.detail.clone()),
        ("command", Some(job.command.clone())),
        ("cwd", Some(job.cwd.display().to_string())),
        ("stack", job.stack.as_ref().map(|file| file.display().to_string())),
        ("session", Some(job.session.to_string())),
        ("started", Some(format!("{} ({} ago)", time(job.started_at), describe::age(job)))),
        ("ended", job.ended_at.map(time)),
        ("runtime", job.known_runtime().map(describe::duration)),
        ("cpu", Some(describe::duration(job.cpu))),
        ("memory", job.usage.as_ref().map(|usage| describe::size(usage.memory_bytes))),
        ("given port", job.port.map(|port| port.to_string())),
        ("ports", Some(describe::ports(job)).filter(|ports| !ports.is_empty())),
        ("input", job.interactive.then(|| if job.pty { "terminal" } else { "pipe" }.into())),
        ("output", Some(format!("{bytes} ({unread} unread by the agent)"))),
        ("log", Some(job.log_path.display().to_string())),
        ("log error", job.log_error.clone()),
        ("containment", Some(job.containment.as_str().into())),
        ("sandbox", job.sandboxed.then(|| "its client's; pids are those inside it".into())),
        ("uuid", Some(job.uuid.to_string())),
    ];
    let labels = job.labels.iter().map(|(key, value)| ("label", format!("{key}={value}")));
    let processes = job.usage.iter().flat_map(|usage| &usage.processes);
    let processes =
        processes.map(|process| ("process", format!("{} {}", process.pid, process.command)));
    let more = job.usage.iter().map(|usage| usage.more_processes).filter(|more| *more > 0);
    let processes = processes.chain(more.map(|more| ("process", format!("and {more} more"))));
    let known = facts.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let row = |(key, value): (&str, String)| {
        let style = if key == "status" { describe::style(job) } else { Default::default() };
        vec![table::heading(key), Cell(inert(&value), style)]
    };
    known.chain(labels).chain(processes).map(row).collect()
}
